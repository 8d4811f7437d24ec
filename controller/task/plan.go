package task

import (
	"encoding/json"
	"net/netip"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/plan"
	"kipper/controller/common/seccomp"
	"kipper/controller/common/serverhost"
	"kipper/controller/task/container"
	"kipper/controller/task/layer"
	"kipper/controller/task/production"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
	"kipper/patches"
)

func makePlan(all *config.Config) (planned plan.Plan, err error) {
	planned = plan.Plan{
		Node: all.NodeName(), Mode: all.Mode, Socket: all.Socket, AdminSocket: all.AdminSocket(), StateDir: all.StateDir,
		Admission: all.Admission.Planned(), LeasesDir: all.LeasesDir(), Patches: map[string]plan.Patch{},
		Decoys: plan.Decoys{
			Warm: all.Decoys.Warm, Max: all.Decoys.Max, MemoryMB: all.Decoys.MemoryMB, RememberMB: all.Decoys.RememberMB, BaseImage: all.Decoys.BaseImage,
			Handoff: all.Decoys.Handoff, Lifetime: all.Decoys.Lifetime.Duration, IdleTimeout: all.Decoys.IdleTimeout.Duration, Remember: all.Decoys.Remember.Duration,
			Lease: all.Decoys.Lease.Duration,
		},
		Deadlines:   plan.Deadlines{Stage: all.Deadlines.Stage.Duration, ContainerStart: all.Deadlines.ContainerStart.Duration, Answer: all.Deadlines.Answer.Duration},
		DecoyFilter: seccomp.Decoy(), DecoyLimits: decoyLimits(),
		IncidentBytes: int64(all.Evidence.IncidentMB) << 20, SnapshotRefresh: all.Snapshot.Refresh.Duration,
	}
	planned.HasTraps = all.Traps.Enabled
	planned.AdmitsLink, _ = admitsLink(all)
	for _, patch := range patches.All() {
		planned.Patches[patch.ID] = plan.Patch{PathIsProbe: patch.PathIsProbe, CannotReplay: !patch.Replayable}
	}
	for _, configured := range all.Servers {
		server, err := planServer(all, configured)
		if err != nil {
			return planned, err
		}
		planned.Servers = append(planned.Servers, server)
	}
	return planned, nil
}

func planServer(all *config.Config, configured config.Server) (plan.Server, error) {
	resolved, err := production.Resolve(configured)
	if err != nil {
		return plan.Server{}, err
	}
	server := resolved.Running.Server
	server.DisabledPatches, server.SnapshotIndex = all.DisabledPatches(server.Name), snapshot.Index(all, server.Name)
	recipe := container.Recipe{
		Limits: container.Limits{
			MemoryBytes: int64(all.Decoys.MemoryMB) << 20, DiskBytes: int64(all.Decoys.DiskMB) << 20,
			Processes: all.Decoys.Processes, CPUPercent: all.Decoys.CPUPercent,
		},
		UID: server.UID, GID: server.GID, Home: serverhost.Host(server.Container), Patience: all.Deadlines.Stage.Duration,
		StandIns: layer.Listeners(all, configured), PagesDir: honey.PagesDir, RunsPHP: all.Traps.Enabled && all.Admission.Lend,
	}
	for _, backend := range configured.Backends {
		if backend.Program == "" {
			continue
		}
		recipe.Programs = append(recipe.Programs, backend.Program)
		if address, err := netip.ParseAddrPort(backend.Address); err == nil {
			recipe.ProgramAddresses = append(recipe.ProgramAddresses, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		}
	}
	server.ContainerRecipe, err = json.Marshal(recipe)
	return server, err
}

// decoyLimits starts from the controller's own, since nothing in a container can raise a hard limit.
func decoyLimits() [][2]uint64 {
	const resourceCount = 16
	lowered := map[int]uint64{unix.RLIMIT_CORE: 0, unix.RLIMIT_MSGQUEUE: 0, unix.RLIMIT_SIGPENDING: 1024}
	limits := make([][2]uint64, resourceCount)
	for resource := range limits {
		var own unix.Rlimit
		_ = unix.Getrlimit(resource, &own)
		if low, found := lowered[resource]; found {
			own.Max = min(own.Max, low)
		}
		limits[resource] = [2]uint64{min(own.Cur, own.Max), own.Max}
	}
	return limits
}
