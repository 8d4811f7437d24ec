package monitor

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/problem"
	"kipper/controller/recorder/store"
	"kipper/decoy-images/honey"
)

const keepInterval = time.Second

// kept is a file that the controller can make again.
type kept interface {
	mend() (mended bool, err error)
}

// keeper puts back the files that somebody deletes under a running controller, and says so. It
// also posts the store's lasting problems.
type keeper struct {
	service *handoff.Service
	files   []keptFile
}

type keptFile struct {
	path string
	kept
}

func newKeeper(service *handoff.Service, seed honey.Seed, workers *socket, admits admitsLink, commands *socket) keeper {
	// The sockets come first, as they make their folders.
	files := []keptFile{{workers.path, workers}, {commands.path, commands}, {admits.path, admits}}
	for _, name := range []string{seedName, spareSeedName} {
		path := filepath.Join(service.Config.StateDir, name)
		files = append(files, keptFile{path, seedFile{path, seed}})
	}
	return keeper{service, files}
}

func (k keeper) run(ctx context.Context) {
	for {
		select {
		case <-time.After(keepInterval):
			k.check()
		case <-ctx.Done():
			return
		}
	}
}

func (k keeper) check() {
	var problems []problem.Problem
	for _, file := range k.files {
		if mended, err := file.mend(); err != nil {
			err = fmt.Errorf("it is gone, and cannot be made again: %w", err)
			problems = append(problems, problem.Of(file.path, err, "remove what is in its place, or make room on the disk"))
		} else if mended {
			k.service.Recorder.Alert(file.path + " was deleted or changed; the controller has put it back")
		}
	}
	if cause := k.service.Recorder.Health().Error; cause != "" {
		problems = append(problems, problem.Problem{
			Subject: "the store", Cause: "it cannot be written: " + cause, Cure: "make room on the disk of state_dir, or check that disk",
		})
	}
	if err := k.service.Recorder.Displaced(); err != nil {
		problems = append(problems, problem.Of("the store", err, "make room for a copy; stopping the controller first loses all incidents"))
	}
	for _, folder := range store.SetAside(k.service.Config.Database()) {
		problems = append(problems, problem.Problem{
			Subject: "the store", Cause: "one that was damaged, or not the controller's own, is set aside in " + folder,
			Cure: "read what is left with sqlite3's .recover, then move that folder away",
		})
	}
	k.service.Problems.Set("files", problems...)
}
