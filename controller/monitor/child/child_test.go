package child

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
)

// The test's own program is the helper.
func TestMain(m *testing.M) {
	if os.Args[0] == Helper.name {
		jail.Main(func(start jail.Start) ([]ipc.Handler, error) {
			return testMethods(start), start.Enter(jail.Terms{SystemCalls: []uint32{unix.SYS_SOCKETPAIR}, MemoryMB: 256})
		})
	}
	Helper.open = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/self/exe") })
	os.Exit(m.Run())
}

const (
	// obedient writes a byte to its file, and returns once it has read one.
	obedient  ipc.Method[struct{}, ipc.None] = "obedient"
	pidMethod ipc.Method[struct{}, int]      = "pid"
	// ask makes the request of that name.
	ask   ipc.Method[string, ipc.None]   = "ask"
	open  ipc.Method[string, ipc.None]   = "open"
	hoard ipc.Method[int, ipc.None]      = "hoard"
	grant ipc.Method[ipc.None, ipc.None] = "granted"
)

var hoarded [][]byte

func testMethods(start jail.Start) []ipc.Handler {
	return []ipc.Handler{
		obedient.Handle(func(call ipc.Call, _ struct{}) (ipc.None, error) {
			_, _ = call.Files[0].Write([]byte{0})
			_, err := call.Files[0].Read([]byte{0})
			return ipc.None{}, err
		}),
		pidMethod.Handle(func(ipc.Call, struct{}) (int, error) { return os.Getpid(), nil }),
		ask.Handle(func(call ipc.Call, name string) (ipc.None, error) {
			return ipc.Method[ipc.None, ipc.None](name).Call(call.Context, start.Monitor, ipc.None{})
		}),
		open.Handle(func(_ ipc.Call, path string) (ipc.None, error) {
			_, err := os.Open(path)
			return ipc.None{}, err
		}),
		hoard.Handle(func(_ ipc.Call, megabytes int) (ipc.None, error) {
			// In pieces, since the kernel refuses only the growth after the one that passed the limit.
			for range megabytes {
				hoarded = append(hoarded, make([]byte, 1<<20))
			}
			return ipc.None{}, nil
		}),
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func started(t *testing.T) (*Child, *linux.Process) {
	helper := New(Spec{Program: Helper, Role: "test", UID: jail.Nobody, GID: jail.Nobody, Requests: []ipc.Handler{
		grant.Handle(func(ipc.Call, ipc.None) (ipc.None, error) { return ipc.None{}, nil }),
	}})
	t.Cleanup(helper.Close)
	return helper, must(linux.OpenProcess(must(pidMethod.Call(t.Context(), helper, struct{}{}))))
}

// underWay returns once the method is running. Writing to cue lets it return.
func underWay(ctx context.Context, helper *Child) (cue *net.UnixConn, ended chan error) {
	cue, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	defer must(theirs, err).Close()
	ended = make(chan error, 1)
	go func() {
		_, err := obedient.Call(ctx, helper, struct{}{}, theirs)
		ended <- err
	}()
	must(cue.Read([]byte{0}))
	return cue, ended
}

func TestAMissedDeadlineCostsOnlyThatCall(t *testing.T) {
	helper, first := started(t)
	deadline, miss := context.WithCancel(t.Context())
	lateCue, late := underWay(deadline, helper)
	cue, punctual := underWay(t.Context(), helper)

	miss()
	if err := <-late; !errors.Is(err, context.Canceled) {
		t.Errorf("the late call: got %v", err)
	}
	if pid := must(pidMethod.Call(t.Context(), helper, struct{}{})); pid == first.PID {
		t.Error("a new call went to the process that is still busy with the late one")
	}
	_, _ = cue.Write([]byte{0})
	if err := <-punctual; err != nil {
		t.Errorf("the other call: got %v", err)
	}
	if _, err := lateCue.Read([]byte{0}); err != io.EOF || first.Alive() {
		t.Errorf("the late call's file is still held: got %v", err)
	}
}

func TestAStuckHelperIsStartedAgain(t *testing.T) {
	defer func(usual time.Duration) { pingInterval = usual }(pingInterval)
	pingInterval = 100 * time.Millisecond
	helper, stuck := started(t)
	_, waiting := underWay(t.Context(), helper)
	must(0, syscall.Kill(stuck.PID, syscall.SIGSTOP))

	if err := <-waiting; err == nil {
		t.Error("a call without a deadline did not fail")
	}
	if pid := must(pidMethod.Call(t.Context(), helper, struct{}{})); pid == stuck.PID {
		t.Error("the stuck process is still there")
	}
}

// isFull reports whether a sender would have to wait.
func isFull(conn *net.UnixConn) (full bool) {
	must(0, linux.Control(conn, func(socket int) error {
		full = must(unix.IoctlGetInt(socket, unix.SIOCOUTQ)) >= must(unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUF))
		return nil
	}))
	return full
}

func TestCloseDoesNotWaitForAStuckHelper(t *testing.T) {
	defer func(usual time.Duration) { pingInterval = usual }(pingInterval)
	pingInterval = time.Hour
	helper, stuck := started(t)
	must(0, syscall.Kill(stuck.PID, syscall.SIGSTOP))
	control := helper.current.line.UnixConn
	must(0, control.SetWriteBuffer(1))
	failed := make(chan struct{})
	go func() {
		defer close(failed)
		for err := error(nil); err == nil; {
			_, err = pidMethod.Open(t.Context(), helper, struct{}{})
		}
	}()
	for !isFull(control) {
		time.Sleep(time.Millisecond)
	}

	helper.Close()
	<-failed
	if _, err := pidMethod.Call(t.Context(), helper, struct{}{}); err == nil || stuck.Alive() {
		t.Errorf("a process runs after Close: got %v", err)
	}
}

func TestAProcessThatAsksForWhatIsNotInItsTableIsEnded(t *testing.T) {
	helper, process := started(t)
	if _, err := ask.Call(t.Context(), helper, string(grant)); err != nil || !process.Alive() {
		t.Fatalf("a request in the table: got %v", err)
	}
	if _, err := ask.Call(t.Context(), helper, string(calls.Rearm)); err == nil || !process.Wait(time.Now().Add(time.Minute)) {
		t.Errorf("another request: got %v", err)
	}
}

func TestAHelperHasOnlyItsOwnMethodsAndSystemCalls(t *testing.T) {
	helper, _ := started(t)
	if _, err := open.Call(t.Context(), helper, "/"); err == nil || !strings.Contains(err.Error(), "not permitted") {
		t.Errorf("opening its root: got %v", err)
	}
	if _, err := calls.IndexKeys.Call(t.Context(), helper, ipc.None{}); err == nil {
		t.Error("it has answered another role's method")
	}
}

func TestAHelperThatPassesItsMemoryLimitIsReplaced(t *testing.T) {
	helper, first := started(t)
	if _, err := hoard.Call(t.Context(), helper, 64); err != nil {
		t.Fatal(err)
	}
	if _, err := hoard.Call(t.Context(), helper, 512); err == nil {
		t.Error("it has got twice its limit")
	}
	if pid := must(pidMethod.Call(t.Context(), helper, struct{}{})); pid == first.PID {
		t.Error("it is still there")
	}
}
