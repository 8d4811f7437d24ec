// Package audit shows an admin, on their own configuration, what a decoy would receive.
package audit

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"kipper/controller/admin"
	"kipper/controller/config"
	"kipper/controller/daemon"
	"kipper/controller/handoff"
	"kipper/controller/linux"
	"kipper/controller/probe"
	"kipper/controller/sandbox"
	"kipper/controller/secrets"
	"kipper/controller/serverconf"
	"kipper/controller/worker"
	"kipper/patches"
)

const (
	wantedHandoffs = 4
	maxAttempts    = 200
	// A hand-off waits while the decoy's whole file system is searched.
	searchTimeout = 2 * time.Minute
)

type audit struct {
	server      *worker.Server
	launch      launch
	statements  []serverconf.Statement
	credentials []secrets.Credential
	// settings are those of the audit's own controller.
	settings  config.Config
	inspector *inspector
	// stopped holds why that controller has ended, once it has.
	stopped context.Context
}

// Run audits one server. Production, and the controller that serves it, are not touched.
func Run(ctx context.Context, settings *config.Config, configured config.Server) (Report, error) {
	if os.Geteuid() != 0 {
		return Report{}, errors.New("the audit must run as root")
	}
	if configured.Container != "" {
		return Report{}, fmt.Errorf("%s runs in a container, and the audit can only copy a server of the host's\n"+
			"hint: audit a copy of its configuration on a host", configured.Name)
	}
	a, err := prepare(settings, configured)
	if err != nil {
		return Report{}, err
	}
	scratch, err := os.MkdirTemp("/var/tmp", "audit-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(scratch)
	shared := filepath.Join(scratch, "run")
	if err := errors.Join(os.Chmod(scratch, 0o755), os.Mkdir(shared, 0o755), os.Chmod(shared, 0o755)); err != nil {
		return Report{}, err
	}
	box, err := sandbox.New(shared)
	if err != nil {
		return Report{}, err
	}
	defer box.Close()
	defer box.KillAll()

	a.settings = scratchSettings(*settings, configured, scratch, box)
	defer a.startController(ctx)()
	return a.examine(ctx, box)
}

func prepare(settings *config.Config, configured config.Server) (a *audit, err error) {
	a = &audit{}
	if a.server, err = worker.Resolve(configured); err != nil {
		return nil, err
	}
	if a.statements, err = serverconf.Read(configured.Name, configured.ConfigFile); err != nil {
		return nil, err
	}
	a.launch = launchOf(a.server)
	var environment [][]byte
	for _, variable := range a.launch.environment {
		environment = append(environment, []byte(variable))
	}
	if a.credentials, err = secrets.NewFinder(configured, settings.Secrets, [32]byte{}).Scan(environment); err != nil {
		return nil, err
	}
	a.inspector = newInspector(a.statements)
	a.inspector.addCredentials(a.credentials)
	return a, nil
}

// scratchSettings keeps all that decides what a decoy holds, and lifts all that limits who gets one.
// Its probes are reported to nobody.
func scratchSettings(settings config.Config, server config.Server, scratch string, box *sandbox.Sandbox) config.Config {
	// An absolute link on the way, such as /var/run, would lead out of the sandbox to production's file.
	if dir, err := filepath.EvalSymlinks(filepath.Dir(server.PIDFile)); err == nil {
		server.PIDFile = filepath.Join(dir, filepath.Base(server.PIDFile))
	}
	server.PIDFile, server.ReexecCommand = linux.PathOf(box.Root)+server.PIDFile, ""
	settings.Servers, settings.Mode, settings.Patches = []config.Server{server}, config.Decoy, config.Patches{}
	settings.Socket, settings.StateDir = filepath.Join(scratch, "run/workers.sock"), filepath.Join(scratch, "state")
	settings.Admission = config.Admission{AddressPerMinute: 1000, PrefixPerMinute: 1000, TotalPerMinute: 1000, AddressAtOnce: 8, PrefixAtOnce: 8}
	settings.Console, settings.Metrics, settings.Outputs = config.Listener{}, config.Listener{}, nil
	settings.Decoys.Warm, settings.Decoys.Max = 1, 8
	settings.Deadlines.Stage.Duration = searchTimeout
	return settings
}

func (a *audit) startController(ctx context.Context) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	stopped, ended := context.WithCancelCause(context.Background())
	a.stopped = stopped
	go func() {
		ended(daemon.Run(running, &a.settings, handoff.Options{Inspect: a.inspector.inspect}))
	}()
	return func() {
		cancel()
		<-stopped.Done()
	}
}

func (a *audit) admin() admin.Client { return admin.Client(a.settings.AdminSocket()) }

func (a *audit) await(ctx context.Context, timeout time.Duration, ready func() bool) error {
	for deadline := time.Now().Add(timeout); !ready(); time.Sleep(20 * time.Millisecond) {
		if err := errors.Join(context.Cause(ctx), context.Cause(a.stopped)); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("nothing happened in %s", timeout)
		}
	}
	return nil
}

func (a *audit) awaitDecoy(ctx context.Context) error {
	return a.await(ctx, 10*time.Minute, func() bool {
		status, err := a.admin().Status()
		return err == nil && status.Pools[0].Warm > 0
	})
}

func (a *audit) examine(ctx context.Context, box *sandbox.Sandbox) (report Report, err error) {
	if err := a.awaitDecoy(ctx); err != nil {
		return report, err
	}
	addresses, err := a.start(ctx, box)
	if err != nil {
		return report, err
	}
	report.Server = a.server.Name
	if err := a.listModules(&report); err != nil {
		return report, err
	}

	marks := plantMarkers(a.inspector)
	var backends []net.Listener
	_ = box.Inside(func() error {
		backends = startBackends(a.statements, marks.response)
		return nil
	})
	for _, backend := range backends {
		defer backend.Close()
	}
	targets, paths := findTargets(box, addresses, siteNames(a.statements)), sitePaths(a.statements)
	var leave func()
	report.Requests, leave = browse(ctx, box, targets, paths, marks)
	defer leave()

	if err := errors.Join(a.attack(ctx, targets, paths), a.inspector.fill(&report)); err != nil {
		return report, err
	}
	if report.Handoffs == 0 || report.Requests == 0 {
		return report, fmt.Errorf("the audit proves nothing: %d marked requests were answered and none of its probes was handed off%s",
			report.Requests, a.reasons())
	}
	return report, nil
}

func (a *audit) listModules(report *Report) error {
	copied, err := worker.Resolve(a.settings.Servers[0])
	if err != nil {
		return err
	}
	master, err := copied.Master()
	if err != nil {
		return err
	}
	defer master.Close()
	maps, err := os.ReadFile(master.Path("maps"))
	report.Uncovered = append([]string{}, worker.UncoveredModules(a.server.Name, maps, a.server.AcceptModules)...)
	report.Accepted = append([]string{}, a.server.AcceptModules...)
	return err
}

// attack tries the trigger on each target and path until enough hand-offs have been searched.
func (a *audit) attack(ctx context.Context, targets []probe.Target, paths []string) error {
	for attempt := 0; len(targets) > 0 && attempt < maxAttempts && a.inspector.count() < wantedHandoffs; attempt++ {
		if err := a.awaitDecoy(ctx); err != nil {
			return err
		}
		target, path := targets[attempt%len(targets)], paths[attempt/len(targets)%len(paths)]
		target.Timeout = searchTimeout
		// What counts is whether the inspector is called, not what is answered.
		_, _ = target.Send(patches.Probe{Request: strings.Replace(recipes[a.server.Name].trigger, "PATH", path, 1)})
	}
	return nil
}

func (a *audit) reasons() (text string) {
	status, _ := a.admin().Status()
	for _, count := range status.Counts {
		text += fmt.Sprintf("\n%d %s: %s", count.Count, count.Outcome, count.Reason)
	}
	return text
}
