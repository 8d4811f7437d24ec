package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/task/production"
	"kipper/controller/tool/sandbox"
)

const startTimeout = time.Minute

// launchOf copies the running master's command line and environment. A server that has overwritten both,
// or is not running, gets this command's environment instead.
func launchOf(server *production.Server) (arguments, environment []string) {
	arguments, environment = []string{server.Kind().ConfigFlag, server.ConfigFile}, append(production.PlainEnvironment(), os.Environ()...)
	master, err := server.Master()
	if err != nil {
		return arguments, environment
	}
	defer master.Close()
	launch := server.LaunchOf(master)
	if server.Kind().OverwritesArguments || len(launch.Arguments) == 0 {
		return arguments, append(environment, launch.Environment...)
	}
	return launch.Arguments[1:], launch.Environment
}

// start runs the copy, and returns its listening addresses once a worker has introduced itself.
func (a *audit) start(ctx context.Context, box *sandbox.Sandbox) (addresses []netip.AddrPort, err error) {
	err = box.Inside(func() error {
		// Production's pid file would make the copy think that it is already running.
		os.Remove(a.server.PIDFile)
		if err := resolveNames(a.layout.Statements); err != nil {
			return err
		}
		return appendTo(a.server.ConfigFile, a.server.Kind().Audit.Addition)
	})
	if err != nil {
		return nil, err
	}
	log, err := linux.Memfd("server-log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(a.server.Executable, a.arguments...)
	command.Env = append(slices.Clone(a.environment), "HP_SOCKET="+a.settings.Socket, "HP_TIMEOUT_MS=10000")
	command.Dir, command.Stdout, command.Stderr = "/", log, log
	if err := box.Start(command); err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		// One that turns into a daemon ends here without an error.
		if err := command.Wait(); err != nil {
			fail(err)
		}
	}()

	if err := a.await(ctx, max(startTimeout, a.settings.Deadlines.ContainerStart.Duration), func() bool {
		status, _ := a.admin().Status()
		for _, each := range status.Problems {
			if !each.Warning {
				fail(errors.New(each.String()))
			}
		}
		return status.Workers > 0
	}); err != nil {
		return nil, fmt.Errorf("no honey-patched worker came up in the scratch copy of %s: %w%s", a.server.Name, err, a.lastWords(log))
	}
	master, err := a.copied.Master()
	if err != nil {
		return nil, err
	}
	defer master.Close()
	addresses, err = production.Listeners(master)
	return production.OverLoopback(addresses[:min(len(addresses), maxTargets)]), err
}

// lastWords returns the end of the copy's output. An error can quote the configuration.
func (a *audit) lastWords(log *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<20))
	for _, credential := range a.finder.Credentials() {
		text = bytes.ReplaceAll(text, []byte(credential.Real), []byte("(a credential)"))
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return "\n" + strings.Join(lines[max(0, len(lines)-5):], "\n")
}
