package task

import (
	"fmt"
	"os"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/ipc"
	"kipper/controller/common/plan"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/decoy"
	"kipper/controller/recorder/settings"
	"kipper/controller/task/claim"
	"kipper/controller/task/seed"
	"kipper/decoy-images/honey"
)

// claimAndPlan changes nothing in the state folder before it has the lock.
func claimAndPlan(call ipc.Call, claiming calls.Claiming) (planned plan.Plan, err error) {
	all, err := config.Parse(claiming.Settings)
	if err != nil {
		return planned, err
	}
	if planned, err = makePlan(all); err != nil {
		return planned, err
	}
	if claiming.NeedsDecoys && all.Mode == config.Decoy {
		if err := checkPublic(all.Servers); err != nil {
			return planned, err
		}
	}
	state, err := claim.State(all.StateDir)
	if err != nil {
		return planned, err
	}
	defer state.Close()
	seedFiles := seed.Paths(all.StateDir)
	found := settings.SeedFiles{HadFile: seed.Exists(seedFiles[0]), HadSpare: seed.Exists(seedFiles[1])}
	if planned.Seed, err = seed.LoadWithSpare(all.StateDir); err != nil {
		return planned, err
	}
	if planned.Recorder, err = settings.Plan(all, found, honey.Seed(planned.Seed).TokenKey()); err != nil {
		return planned, err
	}
	if err := makeFolders(all); err != nil {
		return planned, err
	}
	// A full disk must not keep the controller from starting, and an earlier note must not pass for this one.
	if all.NoteInEffect() != nil {
		os.Remove(all.EffectFile())
	}
	var block *os.File
	if planned.Block, block, err = claim.Block(os.Getppid()); err != nil {
		return planned, err
	}
	defer block.Close()
	return planned, call.Give(state, block)
}

// makeFolders also clears away the layers of a controller that was killed.
func makeFolders(all *config.Config) error {
	if all.Mode != config.Decoy {
		return nil
	}
	for _, server := range all.Servers {
		layers, archives := decoy.Folders(all.StateDir, server.Name)
		if err := os.RemoveAll(layers); err != nil {
			return err
		}
		if err := os.MkdirAll(layers, 0o700); err != nil {
			return err
		}
		if err := os.MkdirAll(archives, 0o700); err != nil {
			return err
		}
		pruneArchives(archives, all.Decoys.Remember.Duration)
	}
	return nil
}

// checkPublic catches a mistyped folder when the settings change, and not at the next snapshot.
func checkPublic(servers []config.Server) error {
	for _, server := range servers {
		if err := serverhost.Host(server.Container).Within(func() error {
			for _, dir := range server.Public {
				if _, err := os.Stat(dir); err != nil {
					return fmt.Errorf("public: %w", err)
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func release(_ ipc.Call, block int) (ipc.None, error) {
	claim.Release(block)
	return ipc.None{}, nil
}
