package privsep

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

func TestMain(m *testing.M) {
	RunIfHelper()
	os.Exit(m.Run())
}

// obedient writes a byte to its file, and returns its process id once it has read one.
var obedient = Declare("obedient", func(call Call, _ struct{}) (int, error) {
	_, _ = call.Files[0].Write([]byte{0})
	_, err := call.Files[0].Read([]byte{0})
	return os.Getpid(), err
})

var pidMethod = Declare("pid", func(Call, struct{}) (int, error) { return os.Getpid(), nil })

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func started(t *testing.T) (*Helper, *linux.Process) {
	helper := must(Start("test", Nobody))
	t.Cleanup(helper.Close)
	return helper, must(linux.OpenProcess(must(pidMethod.Call(t.Context(), helper, struct{}{}))))
}

// underWay returns once the method is running. Writing to cue lets it return.
func underWay(ctx context.Context, helper *Helper) (cue *net.UnixConn, ended chan error) {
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
	control := helper.current.control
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
