// Package audit shows an admin, on their own configuration, what a decoy would receive.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"kipper/controller/common/config"
	"kipper/controller/common/serverconf"
	"kipper/controller/monitor"
	"kipper/controller/monitor/handoff"
	"kipper/controller/task"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
	"kipper/controller/task/snapshot"
	"kipper/controller/tool/adminclient"
	"kipper/controller/tool/probe"
	"kipper/controller/tool/sandbox"
	"kipper/patches"
)

const (
	wantedHandoffs, maxHandoffs = 4, 16
	maxAttempts                 = 200
	// A hand-off waits while the decoy's whole file system is searched.
	searchTimeout = 2 * time.Minute
)

// Options are the command's flags.
type Options struct {
	// ShowValues puts the disclosed values into the report whole.
	ShowValues bool
}

type audit struct {
	Options
	// server is production, and copied its scratch copy.
	server, copied         *production.Server
	arguments, environment []string
	layout                 *serverconf.Layout
	finder                 *secrets.Finder
	// settings are those of the audit's own controller.
	settings  config.Config
	inspector *inspector
	// stopped holds why that controller has ended, once it has.
	stopped context.Context
}

// Run audits one server. Production gets only a visitor's requests, and its controller is not touched.
func Run(ctx context.Context, settings *config.Config, configured config.Server, options Options) (Report, error) {
	if os.Geteuid() != 0 {
		return Report{}, errors.New("the audit must run as root")
	}
	if configured.Container != "" {
		return Report{}, fmt.Errorf("%s runs in a container, and the audit can only copy a server of the host's\n"+
			"hint: audit a copy of its configuration on a host", configured.Name)
	}
	if production.IsStock(configured.Executable) {
		return Report{}, fmt.Errorf("%s is a stock build, so none of its memory can reach a decoy, and there is no hand-off to audit\n"+
			"hint: run the audit once it is honey-patched", configured.Name)
	}
	a, err := prepare(settings, configured, options)
	if err != nil {
		return Report{}, err
	}
	scratch, err := os.MkdirTemp("/var/tmp", "audit-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(scratch)
	shared := filepath.Join(scratch, "run")
	if err := os.Mkdir(shared, 0o755); err != nil {
		return Report{}, err
	}
	// The server's user must get through, whatever the umask is.
	for _, dir := range []string{scratch, shared} {
		if err := os.Chmod(dir, 0o755); err != nil {
			return Report{}, err
		}
	}
	box, err := sandbox.New(shared)
	if err != nil {
		return Report{}, err
	}
	defer box.Close()
	defer box.KillAll()

	a.settings = scratchSettings(*settings, configured, scratch, box)
	if a.copied, err = production.Resolve(a.settings.Servers[0]); err != nil {
		return Report{}, err
	}
	if err := a.borrowSnapshot(settings.SnapshotDir(configured.Name)); err != nil {
		return Report{}, err
	}
	defer a.startController(ctx)()
	return a.examine(ctx, box)
}

func prepare(settings *config.Config, configured config.Server, options Options) (a *audit, err error) {
	subject, err := task.NewSubject(settings, configured)
	if err != nil {
		return nil, err
	}
	a = &audit{Options: options, server: subject.Server, finder: subject.Secrets}
	if a.layout, err = a.finder.Read(); err != nil {
		return nil, err
	}
	a.arguments, a.environment = launchOf(a.server)
	a.inspector = newInspector(a.layout.Config)
	a.inspector.addCredentials(a.finder.Credentials(a.environment...), harvestValues(a.layout, settings.Secrets.Files))
	return a, nil
}

// borrowSnapshot has the audit's decoys built from the snapshot that real ones are, if there is one.
func (a *audit) borrowSnapshot(real string) error {
	if err := os.MkdirAll(a.settings.StateDir, 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(real); err != nil {
		return nil
	}
	return os.Symlink(filepath.Dir(real), filepath.Dir(a.settings.SnapshotDir(a.server.Name)))
}

// visited is the server that says what is public: production, unless it is stopped.
func (a *audit) visited() *production.Server {
	if _, isRunning := a.server.Generation(); isRunning {
		return a.server
	}
	return a.copied
}

// ensureSnapshot takes one for the audit alone if there is none yet, as the controller would at its start.
func (a *audit) ensureSnapshot(ctx context.Context) error {
	if _, err := os.Stat(a.settings.SnapshotDir(a.server.Name)); err == nil {
		return nil
	}
	job := snapshot.Job{Settings: &a.settings, Server: a.visited(), Secrets: a.finder, Progress: io.Discard}
	if err := job.Take(ctx); err != nil {
		return err
	}
	return a.admin().Rebuild()
}

// scratchSettings keeps all that decides what a decoy holds, and lifts all that limits who gets one.
// Its probes are reported to nobody.
func scratchSettings(settings config.Config, server config.Server, scratch string, box *sandbox.Sandbox) config.Config {
	// An absolute link on the way, such as /var/run, would lead out of the sandbox to production's file.
	if dir, err := filepath.EvalSymlinks(filepath.Dir(server.PIDFile)); err == nil {
		server.PIDFile = filepath.Join(dir, filepath.Base(server.PIDFile))
	}
	server.PIDFile, server.ReexecCommand = fmt.Sprintf("/proc/%d/fd/%d%s", os.Getpid(), box.Root.Fd(), server.PIDFile), ""
	settings.Servers, settings.Mode, settings.Patches = []config.Server{server}, config.Decoy, config.Patches{}
	settings.Socket, settings.StateDir = filepath.Join(scratch, "run/workers.sock"), filepath.Join(scratch, "state")
	settings.Admission = config.Admission{
		Browsers: config.Observe, AddressPerMinute: 1000, PrefixPerMinute: 1000, TotalPerMinute: 1000, AddressAtOnce: 8, PrefixAtOnce: 8,
	}
	settings.Snapshot.Refresh.Duration, settings.Traps.Enabled = 0, false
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
		settings, err := toml.Marshal(a.settings)
		if err == nil {
			err = monitor.Run(running, settings, monitor.Options{Options: handoff.Options{Inspect: a.inspector.inspect}, NeedsDecoys: true})
		}
		ended(err)
	}()
	return func() {
		cancel()
		<-stopped.Done()
	}
}

func (a *audit) admin() adminclient.Client { return adminclient.Client(a.settings.AdminSocket()) }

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
	if err := a.ensureSnapshot(ctx); err != nil {
		return report, err
	}
	report.Server = a.server.Name
	if err := a.listModules(&report); err != nil {
		return report, err
	}

	marks := plantMarkers(a.inspector)
	var backends []net.Listener
	_ = box.Inside(func() error {
		backends = startBackends(a.layout.Statements, marks.response)
		return nil
	})
	for _, backend := range backends {
		defer backend.Close()
	}
	targets, paths := findTargets(box, addresses, siteNames(a.layout)), sitePaths(a.layout)
	var leave func()
	report.Requests, leave = browse(ctx, box, targets, paths, marks)
	defer leave()
	if err := a.attack(ctx, targets, paths); err != nil {
		return report, err
	}
	files, err := a.inspector.fill(&report, a.ShowValues)
	if err != nil {
		return report, err
	}
	if report.Handoffs == 0 || report.Requests == 0 {
		return report, fmt.Errorf("the audit proves nothing: %d marked requests were answered and none of its probes was handed off%s",
			report.Requests, a.reasons())
	}
	if err := a.checkFiles(ctx, files, &report); err != nil {
		return report, err
	}
	report.Leak = slices.ContainsFunc(report.Findings, Finding.leaks)
	if _, hasMetMarker := a.inspector.progress(); !hasMetMarker && !report.Leak {
		return report, fmt.Errorf("the audit proves nothing: none of %d raw dumps held a marked user's data, so the search has not shown that it can find any", report.Handoffs)
	}
	return report, nil
}

func (a *audit) checkFiles(ctx context.Context, files siteFiles, report *Report) error {
	if report.Files = len(files.claims); report.Files == 0 {
		return errors.New("the audit proves nothing of a decoy's files: its snapshot gives it none to check\nhint: run `kipper decoy build`")
	}
	visitor, err := snapshot.NewVisitor(a.visited(), a.layout, a.settings.Snapshot)
	if err != nil {
		return fmt.Errorf("visiting %s: %w", a.server.Name, err)
	}
	defer visitor.Close()
	faults, err := files.check(ctx, visitor, a.finder.ContentFilter())
	report.Findings = append(report.Findings, faults...)
	return err
}

func (a *audit) listModules(report *Report) error {
	master, err := a.copied.Master()
	if err != nil {
		return err
	}
	defer master.Close()
	maps, err := os.ReadFile(master.Path("maps"))
	report.Uncovered = append([]string{}, a.server.Running.UnacceptedIn(maps)...)
	report.Accepted = append([]string{}, a.server.AcceptModules...)
	return err
}

// attack tries the trigger on each target and path until enough hand-offs have been searched.
func (a *audit) attack(ctx context.Context, targets []probe.Target, paths []string) error {
	for attempt := 0; len(targets) > 0 && attempt < maxAttempts; attempt++ {
		if handoffs, hasMetMarker := a.inspector.progress(); handoffs >= maxHandoffs || (handoffs >= wantedHandoffs && hasMetMarker) {
			break
		}
		if err := a.awaitDecoy(ctx); err != nil {
			return err
		}
		target, path := targets[attempt%len(targets)], paths[attempt/len(targets)%len(paths)]
		target.Timeout = searchTimeout
		// What counts is whether the inspector is called, not what is answered.
		_, _ = target.Send(patches.Probe{Request: strings.Replace(a.server.Kind().Audit.Trigger, "PATH", path, 1)})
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
