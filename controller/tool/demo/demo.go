package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/pelletier/go-toml/v2"

	"kipper/controller/common/config"
	"kipper/controller/task"
	"kipper/controller/task/claim"
	"kipper/controller/tool/adminclient"
	"kipper/controller/tool/probe"
	"kipper/patches"
)

const (
	startTimeout = 5 * time.Minute
	stopTimeout  = 20 * time.Second
	// A worker's clock, and a file's time, can each be behind by up to half of this.
	clockTick = 20 * time.Millisecond
	// More than libhp's default, as a demo's clients compete with its controller for the CPU.
	admissionTimeoutMS = "50"
)

// Demo is a running site.
type Demo struct {
	*Scratch
	Config             *config.Config
	server, controller *process
	backends           []net.Listener
}

// Summary is what `kipper demo --serve` prints.
type Summary struct {
	HTTPPort      uint16 `json:"http_port"`
	HTTPSPort     uint16 `json:"https_port"`
	Config        string `json:"config"`
	TLSKey        string `json:"tls_key"`
	ServerPID     int    `json:"server_pid"`
	ControllerPID int    `json:"controller_pid"`
	Site          string `json:"site"`
}

// Start returns once the site answers and its decoys are warm. A stock site has no controller.
func Start(ctx context.Context, options Options) (_ *Demo, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the demo must run as root")
	}
	syscall.Umask(0o022)
	site, err := newScratch(options)
	if err != nil {
		return nil, err
	}
	demo := &Demo{Scratch: site}
	defer func() {
		if err != nil {
			demo.Close()
		}
	}()
	if demo.backends, err = site.startBackends(); err != nil {
		return nil, err
	}
	if err := site.write(); err != nil {
		return nil, err
	}
	if err := demo.configure(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("the demo did not start in 5 minutes"))
	defer cancel()
	if err := demo.startServer(ctx); err != nil {
		return nil, err
	}
	if options.Stock {
		return demo, nil
	}
	subject, err := task.NewSubject(demo.Config, demo.Config.Servers[0])
	if err != nil {
		return nil, err
	}
	if err := subject.Snapshot(io.Discard).Take(ctx); err != nil {
		return nil, err
	}
	if err := demo.startController(ctx); err != nil {
		return nil, err
	}
	if err := demo.AwaitWarm(ctx); err != nil {
		return nil, err
	}
	// A worker that has served the crawl looks for the traps again in the next second.
	if table, err := os.Stat(demo.Config.TrapTable(demo.Server)); err == nil {
		time.Sleep(time.Until(table.ModTime().Truncate(time.Second).Add(time.Second + clockTick)))
	}
	return demo, nil
}

// configure lays the caller's settings over the site's.
func (d *Demo) configure() (err error) {
	if d.Config, err = config.Load(d.ConfigPath()); err != nil || len(d.Settings) == 0 {
		return err
	}
	for _, text := range d.Settings {
		if err := d.Config.Override([]byte(text)); err != nil {
			return fmt.Errorf("--settings: %w", err)
		}
	}
	text, err := toml.Marshal(d.Config)
	return errors.Join(err, os.WriteFile(d.ConfigPath(), text, 0o600))
}

func (d *Demo) startController(ctx context.Context) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(self, "--config", d.ConfigPath(), "run", "--keep-images", d.KeepImages)
	if d.Unredacted {
		command.Args = append(command.Args, "--no-redaction")
	}
	if d.controller, err = startProcess("the controller", command, d.Path("logs/controller.log")); err != nil {
		return err
	}
	return d.await(ctx, func() (bool, error) {
		_, err := d.Admin().Status()
		return err == nil, nil
	})
}

func (d *Demo) startServer(ctx context.Context) (err error) {
	line := d.serverCommand()
	command := exec.Command(line[0], line[1:]...)
	command.Dir = "/"
	command.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH=" + d.Path("lib"),
		"HP_SOCKET=" + d.Config.Socket, "DATABASE_PASSWORD=" + d.Secret + "-environment",
		"HP_TIMEOUT_MS=" + cmp.Or(os.Getenv("HP_TIMEOUT_MS"), admissionTimeoutMS),
	}
	if d.Persona != "" {
		command.Env = append(command.Env, "HP_BANNER_VERSION="+d.Persona)
	}
	if d.server, err = startProcess(d.Server, command, d.Path("logs/error.log")); err != nil {
		return err
	}
	return d.await(ctx, func() (bool, error) {
		// On nginx this also fills the cache.
		result, err := d.Target(false).Send(patches.Probe{Request: "GET /cached/page"})
		return err == nil && result.Status != 0, nil
	})
}

// AwaitWarm waits until the pool is full of decoys that fit the server's workers.
func (d *Demo) AwaitWarm(ctx context.Context) error {
	if d.Stock || d.Config.Mode != config.Decoy {
		return nil
	}
	return d.await(ctx, func() (bool, error) {
		status, err := d.Admin().Status()
		if err != nil {
			return false, err
		}
		if pool := status.Pools[0]; pool.Error != "" {
			return false, fmt.Errorf("%s\nhint: `kipper doctor` names the cure", pool.Error)
		}
		if status.Workers == 0 && len(status.Problems) > 0 && !status.Problems[0].Warning {
			return false, errors.New(status.Problems[0].String())
		}
		// A stock server has no workers to prepare.
		return (status.Workers > 0 || d.Has(withModule)) && status.Pools[0].Warm >= d.Config.Decoys.Warm, nil
	})
}

func (d *Demo) await(ctx context.Context, ready func() (bool, error)) error {
	for {
		if err := errors.Join(d.server.failure(), d.controller.failure(), context.Cause(ctx)); err != nil {
			return err
		}
		if done, err := ready(); done || err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Admin reaches the controller.
func (d *Demo) Admin() adminclient.Client { return adminclient.Client(d.Config.AdminSocket()) }

// Target is the site, for probes.
func (d *Demo) Target(tls bool) probe.Target {
	port := d.HTTPPort
	if tls {
		port = d.HTTPSPort
	}
	return probe.Target{Address: netip.AddrPortFrom(d.Addresses[0], port), Host: "localhost", TLS: tls}
}

// Summary says where everything is.
func (d *Demo) Summary() Summary {
	return Summary{d.HTTPPort, d.HTTPSPort, d.ConfigPath(), d.KeyPath(), d.server.pid(), d.controller.pid(), d.Dir}
}

// Close stops everything and removes the site.
func (d *Demo) Close() {
	d.controller.stop()
	d.server.stop()
	for _, listener := range d.backends {
		listener.Close()
	}
	// A controller that was killed leaves empty cgroups, which claiming a block removes.
	if d.controller != nil {
		if block, lock, err := claim.Block(os.Getpid()); err == nil {
			claim.Release(block)
			lock.Close()
		}
	}
	os.RemoveAll(d.Dir)
}
