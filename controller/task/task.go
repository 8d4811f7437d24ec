// Package task is the work that needs root and a parser: reading settings, configurations and sites.
// Each task is a process that ends with it, so the monitor links none of this.
package task

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/common/listing"
	"kipper/controller/common/serverhost"
	"kipper/controller/task/layer"
	"kipper/decoy-images/honey"
)

var tasks = []ipc.Handler{
	calls.LoadSettings.Handle(loadSettings),
	calls.MakePlan.Handle(makePlan),
	calls.CheckPublic.Handle(checkPublic),
	calls.FindSecrets.Handle(findSecrets),
	calls.BuildLayer.Handle(buildLayer),
	calls.CopyLibraries.Handle(layer.CopyLibraries),
	calls.RefreshSnapshot.Handle(refreshSnapshot),
	calls.MountStore.Handle(mountStore),
}

// SetUp returns the one method that the process was started for.
func SetUp(start jail.Start) ([]ipc.Handler, error) {
	return slices.DeleteFunc(tasks, func(each ipc.Handler) bool { return each.Name != start.Role }), nil
}

func loadSettings(_ ipc.Call, path string) ([]byte, error) {
	all, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return toml.Marshal(all)
}

func resolve(named calls.Server) (*Subject, error) {
	all, err := config.Parse(named.Settings)
	if err != nil {
		return nil, err
	}
	configured, _ := all.Server(named.Name)
	return newSubject(all, configured, honey.Seed(named.Seed))
}

func checkPublic(_ ipc.Call, named calls.Server) (ipc.None, error) {
	subject, err := resolve(named)
	if err != nil {
		return ipc.None{}, err
	}
	return ipc.None{}, serverhost.Host(subject.Server.Container).Within(func() error {
		for _, dir := range subject.Server.Public {
			if _, err := os.Stat(dir); err != nil {
				return fmt.Errorf("public: %w", err)
			}
		}
		return nil
	})
}

func findSecrets(call ipc.Call, search calls.Search) (calls.Finds, error) {
	subject, err := resolve(search.Server)
	if err != nil {
		return calls.Finds{}, err
	}
	return subject.Secrets.Search(search.ReadConfig, call.Files)
}

func buildLayer(call ipc.Call, asked calls.Layer) (taken time.Time, err error) {
	subject, err := resolve(asked.Server)
	if err != nil {
		return taken, err
	}
	if err := subject.Secrets.Restore(call.Files[0]); err != nil {
		return taken, err
	}
	recipe := subject.recipe()
	standIns, err := recipe.StandIns()
	if err != nil {
		return taken, err
	}
	if err := listing.Write(call.Files[2], standIns); err != nil {
		return taken, err
	}
	built, err := recipe.Build(asked.Dir)
	if err != nil {
		return taken, err
	}
	return built.Snapshot, listing.Write(call.Files[1], built.Layer)
}

func refreshSnapshot(call ipc.Call, named calls.Server) (calls.Refreshed, error) {
	subject, err := resolve(named)
	if err != nil {
		return calls.Refreshed{}, err
	}
	return subject.Snapshot(io.Discard).Refresh(call.Context)
}
