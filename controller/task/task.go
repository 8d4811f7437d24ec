// Package task is the work that needs root, but only for a moment: reading settings, configurations and
// sites, and setting things up. Each task is a process that ends with it, so the monitor links none of this.
package task

import (
	"io"
	"os"
	"slices"
	"time"

	"github.com/BurntSushi/toml"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
	"kipper/controller/common/listing"
	"kipper/controller/task/baseline"
	"kipper/controller/task/claim"
	"kipper/controller/task/container"
	"kipper/controller/task/layer"
	"kipper/controller/task/production"
	"kipper/controller/task/trace"
	"kipper/controller/task/traps"
	"kipper/decoy-images/honey"
)

var tasks = []ipc.Handler{
	calls.LoadSettings.Handle(loadSettings),
	calls.Claim.Handle(claimAndPlan),
	calls.Release.Handle(release),
	calls.Listen.Handle(claim.Listen),
	calls.ReserveSocket.Handle(claim.ReserveSocket),
	calls.FindMaster.Handle(production.FindMaster),
	calls.KeepFiles.Handle(keepFiles),
	calls.SetTraps.Handle(traps.Publish),
	calls.ProbeCRIU.Handle(probeCRIU),
	calls.LoadTracer.Handle(trace.Give),
	calls.TryFileWatch.Handle(container.TryFileWatch),
	calls.KeepImages.Handle(keepImages),
	calls.KeepArchive.Handle(keepArchive),
	calls.ReadBaseline.Handle(baseline.Read),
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

// memfds makes files for a task to fill. They are closed when it ends.
func memfds(names ...string) (files []*os.File, err error) {
	for _, name := range names {
		file, err := linux.Memfd(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// giveSealed makes them read-only first, since helpers share them.
func giveSealed(call ipc.Call, files []*os.File) error {
	for _, file := range files {
		if err := linux.Seal(file); err != nil {
			return err
		}
	}
	return call.Give(files...)
}

func findSecrets(call ipc.Call, search calls.Search) (calls.Finds, error) {
	subject, err := resolve(search.Server)
	if err != nil {
		return calls.Finds{}, err
	}
	made, err := memfds("secrets", "texts", "honeytokens")
	if err != nil {
		return calls.Finds{}, err
	}
	files := []*os.File{call.Files[0], made[0]}
	if forWorker := len(call.Files) > 2; forWorker {
		files = append(files, call.Files[1], made[1], made[2])
	}
	var generation uint64
	if search.ReadIfRunning {
		generation, search.ReadConfig = subject.Server.Generation()
	}
	finds, err := subject.Secrets.Search(search.ReadConfig, files)
	if err != nil {
		finds.Error = err.Error()
	}
	finds.HasRead, finds.Generation = search.ReadConfig, generation
	return finds, giveSealed(call, made)
}

func buildLayer(call ipc.Call, asked calls.Layer) (taken time.Time, err error) {
	subject, err := resolve(asked.Server)
	if err != nil {
		return taken, err
	}
	if err := subject.Secrets.Restore(call.Files[0]); err != nil {
		return taken, err
	}
	made, err := memfds("listing", "stand-ins")
	if err != nil {
		return taken, err
	}
	recipe := subject.recipe()
	standIns, err := recipe.StandIns()
	if err != nil {
		return taken, err
	}
	if err := listing.Write(made[1], standIns); err != nil {
		return taken, err
	}
	built, err := recipe.Build(asked.Dir)
	if err != nil {
		return taken, err
	}
	if err := listing.Write(made[0], built.Layer); err != nil {
		return taken, err
	}
	return built.Snapshot, giveSealed(call, made)
}

func refreshSnapshot(call ipc.Call, named calls.Server) (calls.Refreshed, error) {
	subject, err := resolve(named)
	if err != nil {
		return calls.Refreshed{}, err
	}
	return subject.Snapshot(io.Discard).Refresh(call.Context)
}
