package privsep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// Call is what a method gets beside its arguments.
type Call struct {
	// Context ends when the controller hangs up.
	Context context.Context
	// Files are closed when the method returns.
	Files []*os.File
	// Stream reaches the caller of Open.
	Stream io.Writer
}

var methods = map[string]func(conn *net.UnixConn, files []*os.File){}

// Declare makes run callable in helpers.
func Declare[Arguments, Result any](
	name string, run func(Call, Arguments) (Result, error),
) Method[Arguments, Result] {
	methods[name] = func(conn *net.UnixConn, files []*os.File) {
		var arguments Arguments
		if json.NewDecoder(conn).Decode(&arguments) != nil {
			linux.CloseAll(files...)
			return
		}
		ctx, hungUp := context.WithCancel(context.Background())
		go func() {
			_, _ = io.Copy(io.Discard, conn)
			hungUp()
		}()
		result, err := run(Call{ctx, files, conn}, arguments)
		linux.CloseAll(files...)
		answer := reply[Result]{Result: result}
		if err != nil {
			answer.Error = err.Error()
		}
		_ = json.NewEncoder(conn).Encode(answer)
	}
	return Method[Arguments, Result]{name}
}

// RunIfHelper does not return in a process that Start started. Call it first in main.
func RunIfHelper() {
	if len(os.Args) != 4 || os.Args[1] != helperArgument {
		return
	}
	if err := serve(os.Args[3]); !errors.Is(err, io.EOF) {
		fmt.Fprintf(os.Stderr, "kipper: the %s helper: %v\n", os.Args[2], err)
		os.Exit(1)
	}
	os.Exit(0)
}

func dropPrivileges(uid int, emptyRoot *os.File) error {
	defer emptyRoot.Close()
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0); errno != 0 {
		return errno
	}
	return errors.Join(
		unix.Fchdir(int(emptyRoot.Fd())),
		unix.Chroot("."),
		syscall.Setgroups(nil),
		syscall.Setresgid(uid, uid, uid),
		syscall.Setresuid(uid, uid, uid),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
	)
}

func serve(uidText string) error {
	uid, err := strconv.Atoi(uidText)
	if err != nil {
		return err
	}
	control, err := linux.Conn[*net.UnixConn](os.NewFile(3, "control"))
	if err != nil {
		return err
	}
	if err := dropPrivileges(uid, os.NewFile(4, "empty")); err != nil {
		return fmt.Errorf("dropping privileges: %w", err)
	}
	unix.Umask(0o022)
	// Freed memory can hold pieces of a dump; do not let it pile up.
	debug.SetMemoryLimit(256 << 20)
	// A collection takes longer than a redaction, however small the heap is.
	debug.SetGCPercent(400)

	for {
		call, err := linux.Receive(control, 64)
		if err != nil {
			return err
		}
		method := methods[string(call.Data)]
		if method == nil || len(call.Files) == 0 {
			return fmt.Errorf("unknown method %q", call.Data)
		}
		conn, err := linux.Conn[*net.UnixConn](call.Files[0])
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			method(conn, call.Files[1:])
		}()
	}
}
