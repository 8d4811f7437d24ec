package privsep

import (
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

const (
	helperArgument = "internal-helper"
	// A process that is stuck in the kernel outlasts SIGKILL. It is left behind after this long.
	killWait = 2 * time.Second
)

// process is one run of a helper.
type process struct {
	control *net.UnixConn
	child   *os.Process
	exited  chan struct{}
}

func startProcess(role string, uid int) (*process, error) {
	empty, err := linux.Tmpfs("empty", 4096, 0o555)
	if err != nil {
		return nil, err
	}
	defer empty.Close()
	control, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	command := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{"kipper", helperArgument, role, strconv.Itoa(uid)},
		Env:         []string{},
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs, empty},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWIPC},
	}
	if err := command.Start(); err != nil {
		control.Close()
		return nil, err
	}
	started := &process{control, command.Process, make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(started.exited)
	}()
	return started, nil
}

// send names a method and hands over its files. It returns the call's own connection.
func (p *process) send(method string, files []*os.File) (*net.UnixConn, error) {
	conn, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := linux.Send(p.control, []byte(method), append([]*os.File{theirs}, files...)...); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// end also wakes any send that waits for the process to read.
func (p *process) end() {
	p.control.Close()
	_ = p.child.Kill()
	select {
	case <-p.exited:
	case <-time.After(killWait):
	}
}
