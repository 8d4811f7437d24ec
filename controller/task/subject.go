package task

import (
	"io"

	"kipper/controller/common/config"
	"kipper/controller/task/layer"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/controller/task/seed"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
)

// Subject is the server that a task, or a command of the admin's, works on.
type Subject struct {
	Settings *config.Config
	Server   *production.Server
	Seed     honey.Seed
	Secrets  *secrets.Finder
}

// NewSubject is for a command, which takes the seed from the state folder.
func NewSubject(settings *config.Config, configured config.Server) (*Subject, error) {
	loaded, err := seed.Load(settings.StateDir)
	if err != nil {
		return nil, err
	}
	return newSubject(settings, configured, loaded)
}

func newSubject(settings *config.Config, configured config.Server, seed honey.Seed) (*Subject, error) {
	server, err := production.Resolve(configured)
	if err != nil {
		return nil, err
	}
	return &Subject{settings, server, seed, secrets.NewFinder(server, settings.Secrets, seed)}, nil
}

// Snapshot is the job of crawling its sites.
func (s *Subject) Snapshot(progress io.Writer) snapshot.Job {
	return snapshot.Job{Settings: s.Settings, Server: s.Server, Secrets: s.Secrets, Progress: progress}
}

func (s *Subject) recipe() layer.Recipe {
	return layer.Recipe{Settings: s.Settings, Server: s.Server, Seed: s.Seed, Filter: s.Secrets.ContentFilter()}
}

// TryLayer builds its layer as the controller would, and discards it.
func (s *Subject) TryLayer() error {
	if !s.Secrets.HasRead() {
		if _, err := s.Secrets.Read(); err != nil {
			return err
		}
	}
	return s.recipe().Try()
}
