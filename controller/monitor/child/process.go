package child

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/paths"
)

// A process that is stuck in the kernel outlasts SIGKILL. It is left behind after this long.
const killWait = 2 * time.Second

// Program is one of those that are installed with the monitor.
type Program struct {
	name       string
	namespaces uintptr
	// open keeps the file, so that after an upgrade a running monitor still starts children of its own version.
	open func() (*os.File, error)
}

// The programs. The first two give up root at once. The others are root, and do one job.
var (
	Helper   = program("kipper-helper", unix.CLONE_NEWNET|unix.CLONE_NEWIPC)
	Recorder = program("kipper-recorder", unix.CLONE_NEWNS|unix.CLONE_NEWIPC)
	Task     = program("kipper-task", 0)
	fitter   = program("kipper-fitter", 0)
)

func program(name string, namespaces uintptr) *Program {
	return &Program{name, namespaces, sync.OnceValues(func() (*os.File, error) { return os.Open(paths.Program(name)) })}
}

// process is one run of a child.
type process struct {
	line    ipc.Line
	command *exec.Cmd
	exited  chan struct{}
}

// startProcess passes what package jail expects.
func startProcess(spec Spec, earlierRuns int) (*process, error) {
	binary, err := spec.Program.open()
	if err != nil {
		return nil, err
	}
	line, theirLine, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirLine.Close()
	requests, theirRequests, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		line.Close()
		return nil, err
	}
	defer theirRequests.Close()

	command := &exec.Cmd{
		Path:        "/proc/self/fd/3",
		Args:        []string{spec.Program.name, spec.Role, fmt.Sprint(spec.UID), fmt.Sprint(spec.GID), fmt.Sprint(earlierRuns)},
		Stdin:       bytes.NewReader(spec.Input),
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{binary, theirLine, theirRequests, spec.File},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: spec.Program.namespaces},
	}
	if spec.Program == Helper {
		command.Env = []string{}
	}
	if err := command.Start(); err != nil {
		line.Close()
		requests.Close()
		return nil, err
	}
	started := &process{ipc.Line{UnixConn: line}, command, make(chan struct{})}
	go started.serve(spec, requests)
	go func() {
		_ = command.Wait()
		close(started.exited)
	}()
	return started, nil
}

// serve ends a process that asks for what its role may not.
func (p *process) serve(spec Spec, requests *net.UnixConn) {
	defer requests.Close()
	table := ipc.Table{Handlers: spec.Requests, CallsAtOnce: 128, ArgumentBytes: 64 << 10}
	if err := table.Serve(requests); !errors.Is(err, io.EOF) {
		slog.Error("a process is ended for its request", "role", spec.Role, "error", err)
		p.end()
	}
}

// end also wakes any call that waits for the process to read.
func (p *process) end() {
	_ = p.command.Process.Kill()
	p.line.Close()
	select {
	case <-p.exited:
	case <-time.After(killWait):
	}
}
