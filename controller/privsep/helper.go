// Package privsep runs work on hostile bytes in a copy of kipper that has no privileges: a uid
// that nothing else has, no capabilities, no network and an empty root. It can touch only the
// descriptors that a call hands it.
package privsep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"kipper/controller/linux"
)

const (
	helperArgument = "internal-helper"
	maxReplyBytes  = 16 << 20
)

// Helper is one such process. It is started again if it ends.
type Helper struct {
	role string
	// UID owns what the helper must write.
	UID int

	mutex   sync.Mutex
	control *net.UnixConn
	process *os.Process
}

// Start starts a helper. The role only labels it in process listings.
func Start(role string, uid int) (*Helper, error) {
	helper := &Helper{role: role, UID: uid}
	return helper, helper.start()
}

func (h *Helper) start() error {
	control, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return err
	}
	defer theirs.Close()
	empty, err := linux.Tmpfs("empty", 4096, 0o555)
	if err != nil {
		control.Close()
		return err
	}
	defer empty.Close()

	command := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{"kipper", helperArgument, h.role, strconv.Itoa(h.UID)},
		Env:         []string{},
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs, empty},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWIPC},
	}
	if err := command.Start(); err != nil {
		control.Close()
		return fmt.Errorf("starting the %s helper: %w", h.role, err)
	}
	h.control, h.process = control, command.Process
	return nil
}

func (h *Helper) stop() {
	if h.control != nil {
		h.control.Close()
		_ = h.process.Kill()
		_, _ = h.process.Wait()
		h.control = nil
	}
}

// Close ends the helper.
func (h *Helper) Close() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.stop()
}

func (h *Helper) send(method string, files []*os.File) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.control != nil && linux.Send(h.control, []byte(method), files...) == nil {
		return nil
	}
	h.stop()
	if err := h.start(); err != nil {
		return err
	}
	return linux.Send(h.control, []byte(method), files...)
}

type reply[Result any] struct {
	Result Result
	Error  string
}

// Method is a function that helpers can run. Declare each at package level.
type Method[Arguments, Result any] struct{ name string }

// Open starts the method. It runs until it returns or the connection is closed.
func (m Method[Arguments, Result]) Open(
	ctx context.Context, helper *Helper, arguments Arguments, files ...*os.File,
) (*net.UnixConn, error) {
	conn, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	err = helper.send(m.name, append([]*os.File{theirs}, files...))
	theirs.Close()
	if err == nil {
		deadline, _ := ctx.Deadline()
		_ = conn.SetWriteDeadline(deadline)
		err = json.NewEncoder(conn).Encode(arguments)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("calling the %s helper: %w", helper.role, err)
	}
	return conn, nil
}

// Call runs the method and waits for its result. A helper that misses the deadline is killed, so
// that it does not keep the files.
func (m Method[Arguments, Result]) Call(
	ctx context.Context, helper *Helper, arguments Arguments, files ...*os.File,
) (Result, error) {
	var answer reply[Result]
	conn, err := m.Open(ctx, helper, arguments, files...)
	if err != nil {
		return answer.Result, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	if err := json.NewDecoder(io.LimitReader(conn, maxReplyBytes)).Decode(&answer); err != nil {
		if ctx.Err() != nil {
			helper.Close()
			err = ctx.Err()
		}
		return answer.Result, fmt.Errorf("the %s helper did not answer: %w", helper.role, err)
	}
	if answer.Error != "" {
		return answer.Result, errors.New(answer.Error)
	}
	return answer.Result, nil
}
