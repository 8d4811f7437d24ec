// Package container runs unprivileged LXC containers, which end when the controller does.
package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
)

// WorkDir has a container's configuration and root, on a tmpfs that only its own lxc-start sees. It is
// LXC's run-time folder, so that its lock files go there too.
const WorkDir = "/run/lxc"

const stopTimeout = 10 * time.Second

// Container is a running container. Its fields do not change once Start has returned.
type Container struct {
	calls.Fittings
	Slot plan.Slot
	Init *linux.Process
	// Root is its root directory, and Writable the layer that takes its changes.
	Root, Writable *os.File
	// Files are what calls.FitContainer gave.
	Files []*os.File

	lxcStart *os.Process
	ended    chan struct{} // closed when lxc-start has ended, or could not start
}

// Start starts a container, whose processes the seccomp filter binds. The fitter mounts its files before,
// and afterwards checks its limits and gives it its network, stand-ins and programs.
func Start(ctx context.Context, spec calls.Container, filter []byte, standIns *os.File) (_ *Container, err error) {
	log, err := linux.Memfd("lxc-log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	fitter := child.NewFitter()
	defer fitter.Close()
	_, mounted, err := calls.MountContainer.Fetch(ctx, fitter, spec)
	if err != nil {
		return nil, fmt.Errorf("starting a container: %w", err)
	}
	defer mounted[0].Close()

	c := &Container{Slot: spec.Slot, Writable: mounted[1]}
	toInit, err := c.launch(ctx, mounted[0], log, filter)
	if err == nil {
		defer toInit.Close()
		spec.InitPID = c.Init.PID
		c.Fittings, c.Files, err = calls.FitContainer.Fetch(ctx, fitter, spec, toInit, c.Root, standIns, c.Writable)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("starting a container: %w%s", errors.Join(err, ctx.Err()), firstLine(log))
	}
	return c, nil
}

// launch returns init's socket, once that has said who it is. decoy-images/init/init.c has the other side.
func (c *Container) launch(ctx context.Context, mounts, log *os.File, filter []byte) (*os.File, error) {
	conn, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = linux.PassCredentials(conn); err == nil {
		err = c.runLXC(mounts, theirs, log)
	}
	// While this copy of init's end is open, its death would go unnoticed.
	theirs.Close()
	if err != nil {
		return nil, err
	}
	// If this fails, no answer comes either.
	_ = linux.Send(conn, filter)
	hello, err := linux.Receive(conn, 1)
	if err != nil {
		return nil, errors.New("its init did not start")
	}
	if c.Init, err = linux.OpenProcess(hello.Sender); err != nil {
		return nil, err
	}
	if c.Root, err = os.Open(c.Init.Path("root")); err != nil {
		return nil, err
	}
	return conn.File()
}

// runLXC runs lxc-start from a thread with those mounts. The thread stays until lxc-start ends,
// because that is killed when the thread is gone.
func (c *Container) runLXC(mounts, initSocket, log *os.File) error {
	c.ended = make(chan struct{})
	started := make(chan error, 2)
	go func() {
		defer close(c.ended)
		started <- linux.OnThread(func() error {
			if err := linux.Enter(mounts); err != nil {
				return err
			}
			command := exec.Command("lxc-start", "--foreground", "--lxcpath", WorkDir, "--rcfile", "config", "--name", c.Slot.Name())
			// With no newuidmap on its path, LXC writes the id map itself and /etc/subuid needs no entry.
			command.Env = []string{"PATH=/nonexistent"}
			command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
			command.Dir, command.Stdin, command.Stderr = WorkDir, initSocket, log
			if err := command.Start(); err != nil {
				return err
			}
			c.lxcStart = command.Process
			started <- nil
			return command.Wait()
		})
	}()
	return <-started
}

func firstLine(log *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1024))
	if line, _, _ := strings.Cut(string(text), "\n"); line != "" {
		return " (" + line + ")"
	}
	return ""
}

// Adopt moves a process into the container's cgroups.
func (c *Container) Adopt(pid int) error {
	for _, dir := range c.Cgroups {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0); err != nil {
			return fmt.Errorf("moving a process into the container's cgroup: %w", err)
		}
	}
	return nil
}

// Orphan opens the child of init that has the given id inside the container.
func (c *Container) Orphan(innerPID int) (*linux.Process, error) {
	for _, pid := range linux.Children(c.Init.PID) {
		child, err := linux.OpenProcess(pid)
		if err != nil {
			continue
		}
		status, _ := child.Status()
		if len(status["NSpid"]) > 1 && status.InnerPID() == innerPID {
			return child, nil
		}
		child.Close()
	}
	return nil, errors.New("the restored process is not in the container")
}

// Kill ends every process in the container, without waiting.
func (c *Container) Kill() {
	if c.Init != nil {
		c.Init.Kill()
	} else if c.lxcStart != nil {
		_ = c.lxcStart.Kill()
	}
}

// Close ends the container and removes all that it had.
func (c *Container) Close() {
	c.Kill()
	// Closing the watches waits for every processor, and the slot need not.
	go linux.CloseAll(c.Files...)
	if c.lxcStart != nil {
		defer time.AfterFunc(stopTimeout, func() { _ = c.lxcStart.Kill() }).Stop()
		<-c.ended
	}
	if c.Init != nil {
		c.Init.Close()
	}
	linux.CloseAll(c.Root, c.Writable)
	if len(c.Cgroups) == 0 || slices.ContainsFunc(c.Cgroups, func(dir string) bool { return unix.Access(dir, unix.F_OK) == nil }) {
		fitter := child.NewFitter()
		defer fitter.Close()
		// If this fails, they go when the controller stops.
		_, _ = calls.ClearSlot.Call(context.Background(), fitter, c.Slot)
	}
}
