// Package child starts the controller's other processes, and keeps them running.
package child

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"kipper/controller/common/ipc"
)

// A process that leaves a ping unanswered for this many intervals is stuck. Intervals are counted
// one by one, so that a pause of the whole machine counts as one.
const stuckAfterIntervals = 10

// pingInterval is a variable for the tests.
var pingInterval = time.Second

// Spec says what to start.
type Spec struct {
	Program  *Program
	Role     string
	UID, GID int
	// File, if set, is one that its role needs before it gives up root.
	File *os.File
	// Input is its standard input.
	Input []byte
	// Urgent are the methods that a client waits for. One call of each is kept reserved.
	Urgent []string
	// Requests are all that it may ask of the monitor.
	Requests []ipc.Handler
}

// Child is one role's process. It starts with the first call, and is replaced if it ends or is stuck.
type Child struct {
	Spec
	closing chan struct{}

	mutex sync.Mutex // guards the rest
	// current takes new calls. The others in calls are retired, and end with their last call.
	current *process
	// calls counts each process's calls that wait for a result. It is nil after Close.
	calls map[*process]int
	runs  int
}

// New makes a Child. Close it.
func New(spec Spec) *Child {
	return &Child{Spec: spec, closing: make(chan struct{}), calls: map[*process]int{}}
}

// NewFitter makes the Child for one job on a container.
func NewFitter() *Child { return New(Spec{Program: fitter, Role: "fitter"}) }

// RunTask has a new root process answer one call.
func RunTask[A, R any](ctx context.Context, method ipc.Method[A, R], arguments A, files ...*os.File) (R, error) {
	task := New(Spec{Program: Task, Role: string(method)})
	defer task.Close()
	return method.Call(ctx, task, arguments, files...)
}

// FetchFromTask is RunTask for a method that gives files back.
func FetchFromTask[A, R any](ctx context.Context, method ipc.Method[A, R], arguments A, files ...*os.File) (R, []*os.File, error) {
	task := New(Spec{Program: Task, Role: string(method)})
	defer task.Close()
	return method.Fetch(ctx, task, arguments, files...)
}

func (c *Child) String() string {
	return "the " + c.Role + map[*Program]string{Helper: " helper", Task: " task"}[c.Program]
}

// Start starts the process unless it runs, and returns its id.
func (c *Child) Start() (pid int, err error) {
	running, err := c.acquire(0)
	if err != nil {
		return 0, err
	}
	return running.command.Process.Pid, nil
}

// acquire returns the current process, and adds to the count of its calls.
func (c *Child) acquire(calls int) (_ *process, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.calls == nil {
		return nil, fmt.Errorf("%s has been closed", c)
	}
	if c.current == nil {
		if c.current, err = startProcess(c.Spec, c.runs); err != nil {
			return nil, fmt.Errorf("starting %s: %w", c, err)
		}
		if c.runs++; c.runs == 1 {
			go c.watch(pingInterval)
		}
	}
	c.calls[c.current] += calls
	return c.current, nil
}

// release undoes acquire. A process that is retired gets no new call, but may finish its others.
func (c *Child) release(used *process, calls int, retire bool) {
	c.mutex.Lock()
	if retire && c.current == used {
		c.current = nil
	}
	_, running := c.calls[used]
	if running {
		c.calls[used] -= calls
	}
	finished := running && used != c.current && c.calls[used] == 0
	if finished {
		delete(c.calls, used)
	}
	c.mutex.Unlock()
	if finished {
		used.end()
	}
}

// Begin sends a method to the current process, or to a new one if that has ended. A helper that
// misses a call may still hold its files, and so is retired. There is never a second recorder.
func (c *Child) Begin(method string, files []*os.File) (conn *net.UnixConn, end func(answered bool), err error) {
	for range 2 {
		var used *process
		if used, err = c.acquire(1); err != nil {
			return nil, nil, err
		}
		if conn, err = used.begin(method, files); err == nil {
			return conn, func(answered bool) { c.release(used, 1, !answered && c.Program == Helper) }, nil
		}
		ended := errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed)
		c.release(used, 1, ended)
		if !ended {
			break
		}
	}
	return nil, nil, err
}

// watch replaces a process that has ended or is stuck, even if nobody calls it. Those who wait for
// it without a deadline then see it hang up.
func (c *Child) watch(interval time.Duration) {
	for {
		select {
		case <-time.After(interval):
		case <-c.closing:
			return
		}
		// If none starts, the next call reports why.
		if watched, err := c.acquire(0); err == nil && !c.answersPing(watched, interval) {
			watched.end()
			c.release(watched, 0, true)
		}
	}
}

func (c *Child) answersPing(watched *process, interval time.Duration) bool {
	answered := make(chan bool, 1)
	go func() {
		_, err := ipc.Ping.Call(context.Background(), watched.line, ipc.None{})
		answered <- err == nil
	}()
	for range stuckAfterIntervals {
		select {
		case alive := <-answered:
			return alive
		case <-time.After(interval):
		}
	}
	slog.Error("a process is stuck, and is started again", "role", c.Role)
	return false
}

// Close ends its processes, whatever they are doing.
func (c *Child) Close() {
	c.mutex.Lock()
	running := c.calls
	c.calls, c.current = nil, nil
	c.mutex.Unlock()
	if running != nil {
		close(c.closing)
	}
	for each := range running {
		each.end()
	}
}
