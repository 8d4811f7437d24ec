// Package criu drives CRIU's RPC worker. It does not use go-criu's client, whose calls have no
// deadline and which cannot start CRIU ahead of time or inside other namespaces.
package criu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/checkpoint-restore/go-criu/v8/rpc"
	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/child"
)

// Descriptors that a worker starts with. scripts/build-criu.sh builds cacheFD into CRIU.
const (
	rpcFD = 3 + iota
	cacheFD
	programFD
	imagesFD
	// FirstExtraFD is the number of the first of Launch.Extra.
	FirstExtraFD
)

// NewImagesDir makes a root-only tmpfs, mounted nowhere, with room for one set of images.
func NewImagesDir() (*os.File, error) { return linux.Tmpfs("images", 512<<20, 0o700) }

// Program is CRIU with the results of its kernel probe, which would cost every call tens of
// milliseconds. Load must succeed before any Start.
type Program struct {
	mutex         sync.Mutex // guards the two below, which are nil until Load succeeds
	binary, cache *os.File
}

// Load has CRIU probe the kernel, unless that is done. From then on its file may be removed.
func (p *Program) Load(ctx context.Context) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.binary != nil {
		return nil
	}
	_, given, err := child.FetchFromTask(ctx, calls.ProbeCRIU, ipc.None{})
	if err == nil {
		p.binary, p.cache = given[0], given[1]
	}
	return err
}

func (p *Program) files() (binary, cache *os.File) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.binary, p.cache
}

// Close releases the program. Workers that have started are not affected.
func (p *Program) Close() { linux.CloseAll(p.files()) }

// Launch says where a worker runs.
type Launch struct {
	Namespaces []*os.File
	// Become, if set, changes the credentials of the thread that starts the worker.
	Become func() error
	// Images, if set, is a directory of the caller's to restore from.
	Images *os.File
	Extra  []*os.File
}

// Worker is a CRIU process that waits for its one request. It has one owner at a time, though
// anyone may ask whether it has exited.
type Worker struct {
	// Images is its own image directory, if it was given none.
	Images *os.File

	conn    *net.UnixConn
	log     *os.File
	process *os.Process
	exited  chan struct{}
}

// Start starts a worker.
func (p *Program) Start(launch Launch) (_ *Worker, err error) {
	worker := &Worker{exited: make(chan struct{})}
	defer func() {
		if err != nil {
			worker.Close()
			err = fmt.Errorf("starting CRIU: %w", err)
		}
	}()
	binary, cache := p.files()
	if binary == nil {
		return nil, errors.New("it is not loaded")
	}
	if launch.Images == nil {
		if worker.Images, err = NewImagesDir(); err != nil {
			return nil, err
		}
	}
	if worker.log, err = linux.Memfd("criu-log"); err != nil {
		return nil, err
	}
	var theirs *os.File
	if worker.conn, theirs, err = linux.SocketPair(unix.SOCK_SEQPACKET); err != nil {
		return nil, err
	}
	defer theirs.Close()

	attributes := &os.ProcAttr{
		Env:   []string{"CRIU_UNIX_SOCKETS_ONLY=1"}, // see scripts/criu-unix-sockets.patch
		Files: append([]*os.File{worker.log, worker.log, worker.log, theirs, cache, binary, cmp.Or(launch.Images, worker.Images)}, launch.Extra...),
		Sys:   &syscall.SysProcAttr{Setsid: true},
	}
	err = linux.OnThread(func() (err error) {
		if err := linux.Enter(launch.Namespaces...); err != nil {
			return err
		}
		if launch.Become != nil {
			if err := launch.Become(); err != nil {
				return err
			}
		}
		arguments := []string{"criu", "--no-default-config", "swrk", fmt.Sprint(rpcFD)}
		worker.process, err = os.StartProcess(inherited(programFD), arguments, attributes)
		return err
	})
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = worker.process.Wait()
		close(worker.exited)
	}()
	return worker, nil
}

func inherited(descriptor int) string { return fmt.Sprint("/proc/self/fd/", descriptor) }

// PID is the worker's process id.
func (w *Worker) PID() int { return w.process.Pid }

// Exited is closed once the worker has ended.
func (w *Worker) Exited() <-chan struct{} { return w.exited }

// Waiting reports whether the worker is still there to take a request.
func (w *Worker) Waiting() bool {
	select {
	case <-w.exited:
		return false
	default:
		return true
	}
}

// Do sends the request and waits for the outcome. It adds the options that all calls share.
func (w *Worker) Do(ctx context.Context, kind rpc.CriuReqType, options *rpc.CriuOpts) (*rpc.CriuResp, error) {
	options.ImagesDirFd = new(int32(-1))
	options.ImagesDir = new(inherited(imagesFD))
	options.LogToStderr = new(true)
	options.LogLevel = new(int32(1))
	options.ManageCgroupsMode = new(rpc.CriuCgMode_IGNORE)
	options.NetworkLock = new(rpc.CriuNetworkLockMethod_SKIP)
	defer context.AfterFunc(ctx, func() { w.conn.Close() })()
	response, err := w.exchange(&rpc.CriuReq{Type: &kind, Opts: options})
	if ctx.Err() != nil {
		return nil, fmt.Errorf("CRIU did not finish: %w", context.Cause(ctx))
	}
	if err != nil || !response.GetSuccess() {
		text, _ := io.ReadAll(io.NewSectionReader(w.log, 0, 1<<20))
		return nil, fmt.Errorf("CRIU failed: %s", ErrorLines(string(text)))
	}
	return response, nil
}

func (w *Worker) exchange(request *rpc.CriuReq) (*rpc.CriuResp, error) {
	packed, err := request.MarshalVT()
	if err != nil {
		return nil, err
	}
	if err := linux.Send(w.conn, packed); err != nil {
		return nil, err
	}
	answer, err := linux.Receive(w.conn, 8<<10)
	if err != nil {
		return nil, err
	}
	response := &rpc.CriuResp{}
	return response, response.UnmarshalVT(answer.Data)
}

// Close ends the worker and drops its images.
func (w *Worker) Close() {
	if w.process != nil {
		_ = w.process.Kill()
		<-w.exited
	}
	if w.conn != nil {
		w.conn.Close()
	}
	linux.CloseAll(w.Images, w.log)
}

// ErrorLines picks the first few errors from CRIU's output.
func ErrorLines(output string) string {
	var lines []string
	for line := range strings.Lines(output) {
		if _, message, found := strings.Cut(line, "Error "); found && len(lines) < 3 {
			lines = append(lines, strings.TrimSpace(message))
		}
	}
	if len(lines) == 0 {
		return "it gave no reason"
	}
	return strings.Join(lines, "; ")
}
