package dump

import (
	"math"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/worker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// dumpWith tries to dump a process that holds just these files, with a CRIU that cannot start.
func dumpWith(t *testing.T, files ...*os.File) error {
	// Being traced stops the child before it opens anything. Its tracer is this thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	started := must(os.StartProcess("/bin/true", []string{"true"}, &os.ProcAttr{Files: files, Sys: &syscall.SysProcAttr{Ptrace: true}}))
	must(unix.Wait4(started.Pid, nil, 0, nil))
	child := must(linux.OpenProcess(started.Pid))
	defer func() {
		child.Kill()
		child.Close()
		_, _ = started.Wait()
	}()
	_, err := New(&criu.Program{}).Dump(t.Context(), child, &worker.Server{Server: plan.Server{UID: 33, GID: 33}}, nil)
	return err
}

func TestOnlyAChildWithNothingButItsSocketReachesCRIU(t *testing.T) {
	// The children must not inherit what this process did.
	must(0, unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
	socket := os.NewFile(uintptr(must(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))), "socket")
	file := must(os.Open(os.DevNull))
	defer linux.CloseAll(socket, file)

	if err := dumpWith(t, socket); err == nil || !strings.Contains(err.Error(), "starting CRIU") {
		t.Errorf("only its socket: got %v", err)
	}
	for name, files := range map[string][]*os.File{
		"nothing": nil, "a file": {file}, "a file too": {socket, file}, "two sockets": {socket, socket},
	} {
		if err := dumpWith(t, files...); err == nil || !strings.Contains(err.Error(), "holds other descriptors") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
