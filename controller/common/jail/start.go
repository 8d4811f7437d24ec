// Package jail is the start of each process that the monitor starts, and how one gives up root.
package jail

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

// The descriptors that package child passes.
const (
	programFD = 3 + iota
	lineFD
	monitorFD
	fileFD
)

const (
	maxCalls         = 8192
	maxArgumentBytes = 128 << 20
)

// Start is what the monitor gave this process.
type Start struct {
	Role     string
	UID, GID int
	// EarlierRuns counts the processes of this role that the monitor has started before.
	EarlierRuns int
	// Monitor takes requests.
	Monitor ipc.Line
	// File is nil unless the role needs one before it gives up root.
	File *os.File
}

// Main has setUp say which methods this process has, and serves them until the monitor hangs up.
func Main(setUp func(Start) ([]ipc.Handler, error)) {
	if err := serve(setUp); !errors.Is(err, io.EOF) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", strings.Join(os.Args[:min(len(os.Args), 2)], " "), err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(setUp func(Start) ([]ipc.Handler, error)) error {
	var start Start
	if _, err := fmt.Sscan(strings.Join(os.Args[1:], " "), &start.Role, &start.UID, &start.GID, &start.EarlierRuns); err != nil {
		return errors.New("only Kipper's monitor starts this program; see `kipper run`")
	}
	// The kernel has named the process after the descriptor that it was started from.
	if err := os.WriteFile("/proc/self/comm", []byte(os.Args[0]), 0); err != nil {
		return err
	}
	syscall.Close(programFD)
	// What the Go runtime has opened under that number is closed on exec, and what was passed is not.
	if flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, fileFD, syscall.F_GETFD, 0); errno == 0 && flags == 0 {
		start.File = os.NewFile(fileFD, "file")
	}
	line, err := linux.Conn[*net.UnixConn](os.NewFile(lineFD, "line"))
	if err != nil {
		return err
	}
	if start.Monitor.UnixConn, err = linux.Conn[*net.UnixConn](os.NewFile(monitorFD, "monitor")); err != nil {
		return err
	}
	handlers, err := setUp(start)
	if err != nil {
		return err
	}
	return ipc.Table{Handlers: handlers, CallsAtOnce: maxCalls, ArgumentBytes: maxArgumentBytes}.Serve(line)
}
