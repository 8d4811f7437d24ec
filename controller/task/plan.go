package task

import (
	"net/netip"

	"kipper/controller/common/config"
	"kipper/controller/common/ipc"
	"kipper/controller/common/plan"
	"kipper/controller/common/seccomp"
	"kipper/controller/recorder/settings"
	"kipper/controller/task/layer"
	"kipper/controller/task/production"
	"kipper/controller/task/seed"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
	"kipper/patches"
)

func makePlan(_ ipc.Call, text []byte) (planned plan.Plan, err error) {
	all, err := config.Parse(text)
	if err != nil {
		return planned, err
	}
	planned = plan.Plan{
		Node: all.NodeName(), Mode: all.Mode, Socket: all.Socket, AdminSocket: all.AdminSocket(), StateDir: all.StateDir,
		Admission: all.Admission, Decoys: all.Decoys, Deadlines: all.Deadlines, Warnings: all.PatchWarnings(),
		DecoyFilter: seccomp.Decoy(), IncidentBytes: int64(all.Evidence.IncidentMB) << 20, SnapshotRefresh: all.Snapshot.Refresh.Duration,
	}
	for _, patch := range patches.All() {
		planned.Patches = append(planned.Patches, patch.ID)
	}
	for _, configured := range all.Servers {
		server, err := planServer(all, configured)
		if err != nil {
			return planned, err
		}
		planned.Servers = append(planned.Servers, server)
	}
	if planned.Recorder, err = settings.Plan(all); err != nil {
		return planned, err
	}
	planned.Seed, err = seed.Plan(all.StateDir)
	return planned, err
}

func planServer(all *config.Config, configured config.Server) (plan.Server, error) {
	resolved, err := production.Resolve(configured)
	if err != nil {
		return plan.Server{}, err
	}
	server := resolved.Running.Server
	server.DisabledPatches, server.StandIns = all.DisabledPatches(server.Name), layer.Listeners(all, configured)
	server.PagesDir, server.SnapshotIndex = honey.PagesDir, snapshot.Index(all, server.Name)
	for _, backend := range configured.Backends {
		if backend.Program == "" {
			continue
		}
		server.Programs = append(server.Programs, backend.Program)
		if address, err := netip.ParseAddrPort(backend.Address); err == nil {
			server.ProgramAddresses = append(server.ProgramAddresses, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		}
	}
	return server, nil
}
