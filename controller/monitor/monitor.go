// Package monitor builds the controller from its parts and runs it.
package monitor

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"

	"kipper/controller/common/config"
	"kipper/controller/common/paths"
	"kipper/controller/common/privsep"
	"kipper/controller/helper/admin"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/reexec"
	"kipper/controller/recorder/timeline"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/decoy-images/honey"
)

// The stand-ins' helper has the first uid, and the screen's have the next ones.
const witnessUIDOffset = 8

// ErrStopping is why a decoy ends when the controller does.
var ErrStopping = errors.New("the controller stopped")

// Run serves until ctx ends, and leaves nothing but the state folder.
func Run(ctx context.Context, settings *config.Config, options handoff.Options) error {
	if os.Geteuid() != 0 {
		return errors.New("the controller must run as root")
	}
	state, err := lockState(settings.StateDir)
	if err != nil {
		return err
	}
	defer state.Close()
	service := &handoff.Service{Config: settings, Options: options, Gate: admit.NewGate(settings)}
	if service.Alarm, err = admit.LoadAlarm(settings.StateDir); err != nil {
		return err
	}
	reports, err := openReporting(service)
	if err != nil {
		return err
	}
	defer reports.close()
	seed, err := takeSeed(reports)
	if err != nil {
		return err
	}
	for _, configured := range settings.Servers {
		server, err := production.Resolve(configured)
		if err != nil {
			return err
		}
		service.Targets = append(service.Targets, &handoff.Target{
			Server: server.Running, Secrets: secrets.NewFinder(server, settings.Secrets, seed), Reexec: reexec.New(configured),
		})
	}

	if settings.Mode == config.Observe {
		return serve(ctx, reports, seed)
	}
	return serveWithDecoys(ctx, reports, seed)
}

func serveWithDecoys(ctx context.Context, reports *reporting, seed honey.Seed) (err error) {
	service, settings := reports.Service, reports.Config
	shared := decoy.Shared{Config: settings}
	if shared.Slots, err = container.ClaimBlock(settings.Decoys.Max); err != nil {
		return err
	}
	defer shared.Slots.Close()
	if service.Gatherer, err = timeline.Start(settings, service.Recorder, shared.Slots.HelperUID()+witnessUIDOffset); err != nil {
		return err
	}
	defer service.Gatherer.Close()
	shared.CRIU = criu.New(paths.CRIU())
	defer shared.CRIU.Close()
	if shared.StandInHelper, err = privsep.Start("stand-in", shared.Slots.HelperUID()); err != nil {
		return err
	}
	defer shared.StandInHelper.Close()
	if service.Screen, err = redact.Start(shared.Slots.HelperUID()+1, service.Options.Unredacted); err != nil {
		return err
	}
	defer service.Screen.Close()

	for i, target := range service.Targets {
		server, err := production.Resolve(settings.Servers[i])
		if err != nil {
			return err
		}
		if err := checkPublic(server); err != nil && service.Options.NeedsDecoys {
			return err
		}
		site := decoy.Site{Server: server, Seed: seed, Secrets: target.Secrets}
		if target.Pool, err = decoy.NewPool(shared, site); err != nil {
			return err
		}
		defer target.Pool.Close()
		// Without decoys, attempts are still recorded, and the status names the cause.
		if err := target.Pool.Mend(ctx); err != nil && (service.Options.NeedsDecoys || service.Options.Inspect != nil) {
			return err
		}
		target.Dumper = dump.New(shared.CRIU)
		defer target.Dumper.Close()
	}
	return serve(ctx, reports, seed)
}

func serve(parent context.Context, reports *reporting, seed honey.Seed) error {
	service := reports.Service
	// Anyone may connect, because the kernel says who has.
	workers, err := listen("unixpacket", service.Config.Socket, 0o666)
	if err != nil {
		return err
	}
	defer workers.Close()
	admits := newAdmitsLink(service.Config)
	if _, err := admits.mend(); err != nil {
		return err
	}
	defer admits.remove()
	commands, err := listen("unix", service.Config.AdminSocket(), 0o600)
	if err != nil {
		return err
	}
	defer commands.Close()

	ctx, stop := context.WithCancelCause(context.WithoutCancel(parent))
	defer stop(nil)
	defer context.AfterFunc(parent, func() {
		stop(ErrStopping)
		workers.Close()
	})()
	service.Prepare(ctx)
	var running sync.WaitGroup
	for _, target := range service.Targets {
		if target.Pool != nil {
			running.Go(func() { target.Pool.Run(ctx) })
			running.Go(func() { service.Watch(ctx, target) })
			running.Go(func() { target.Reexec.Run(ctx) })
		}
	}
	files := newKeeper(service, seed, workers, admits, commands)
	files.check()
	running.Go(func() { files.run(ctx) })
	reports.start()
	go admin.Serve(commands, &reports.Controller)
	for _, warning := range service.Config.PatchWarnings() {
		slog.Warn(warning)
	}
	slog.Info("ready", "mode", service.Config.Mode, "socket", service.Config.Socket)
	if service.Options.Ready != nil {
		service.Options.Ready()
	}
	newReception(workers, service, &running).run(ctx)
	running.Wait()
	service.Close()
	return nil
}
