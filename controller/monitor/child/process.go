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

const (
	// A process that is stuck in the kernel outlasts SIGKILL. It is left behind after this long.
	killWait = 2 * time.Second
	// By then the client has its answer.
	reserveAfter = 10 * time.Millisecond
)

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
	// reserved offers one call of each urgent method.
	reserved map[string]chan *net.UnixConn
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
	started := &process{ipc.Line{UnixConn: line}, command, make(chan struct{}), map[string]chan *net.UnixConn{}}
	for _, method := range spec.Urgent {
		started.reserved[method] = make(chan *net.UnixConn)
		go started.keepReserved(method, started.reserved[method])
	}
	go started.serve(spec, requests)
	go func() {
		_ = command.Wait()
		close(started.exited)
	}()
	return started, nil
}

func (p *process) keepReserved(method string, offer chan<- *net.UnixConn) {
	for {
		conn, err := p.line.Reserve(method)
		if err != nil {
			return
		}
		select {
		case offer <- conn:
			time.Sleep(reserveAfter)
		case <-p.exited:
			conn.Close()
			return
		}
	}
}

func (p *process) begin(method string, files []*os.File) (conn *net.UnixConn, err error) {
	select {
	case conn = <-p.reserved[method]:
		return conn, ipc.Proceed(conn, files)
	default:
		conn, _, err = p.line.Begin(method, files)
		return conn, err
	}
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
