// Package container runs unprivileged LXC containers, which end when the controller does.
package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// Each container's files lie on a tmpfs that only its own lxc-start sees. LXC's run-time folder is
// the mount point, so that its lock files go there too.
const workDir = "/run/lxc"

const stopTimeout = 10 * time.Second

// Spec describes a container.
type Spec struct {
	Slot     Slot
	Hostname string
	Limits   Limits
	// MountRoot mounts the root file system on ./root. It may use the working directory, a tmpfs
	// of Limits.DiskBytes.
	MountRoot func() error
	// Seccomp binds init and Programs, which are shell commands to run as UID and GID.
	Seccomp  []byte
	Programs []string
	UID, GID int
	// BeforePrograms runs once Init is known.
	BeforePrograms func(*Container) error
}

// Container is a running container. Its fields do not change once Start has returned.
type Container struct {
	Slot Slot
	Init *linux.Process
	// Root is its root directory.
	Root *os.File

	cgroups  []string
	lxcStart *os.Process
	ended    chan struct{} // closed when lxc-start has ended, or could not start
}

// Start starts a container and checks that its limits are in force.
func Start(ctx context.Context, spec Spec) (_ *Container, err error) {
	conn, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer theirs.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := linux.PassCredentials(conn); err != nil {
		return nil, err
	}
	log, err := linux.Memfd("lxc-log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	container := &Container{Slot: spec.Slot, ended: make(chan struct{})}
	defer func() {
		if err != nil {
			container.Close()
			err = fmt.Errorf("starting a container: %w%s", errors.Join(err, ctx.Err()), firstLine(log))
		}
	}()
	if err := container.launch(spec, theirs, log); err != nil {
		return nil, err
	}
	// While this copy of init's end is open, its death would go unnoticed.
	theirs.Close()
	return container, container.setUp(spec, conn)
}

// launch runs lxc-start from a thread with private mounts. The thread stays until lxc-start ends,
// because that is killed when the thread is gone.
func (c *Container) launch(spec Spec, initSocket, log *os.File) error {
	started := make(chan error, 2)
	go func() {
		defer close(c.ended)
		started <- linux.OnThread(func() error {
			if err := enterWorkDir(spec); err != nil {
				return err
			}
			command := exec.Command("lxc-start", "--foreground", "--lxcpath", workDir, "--rcfile", "config", "--name", spec.Slot.Name())
			// With no newuidmap on its path, LXC writes the id map itself and /etc/subuid needs no entry.
			command.Env = []string{"PATH=/nonexistent"}
			command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
			command.Stdin, command.Stderr = initSocket, log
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

// enterWorkDir moves the calling thread to a new tmpfs with the container's configuration and root.
func enterWorkDir(spec Spec) error {
	unix.Umask(0o022)
	if err := linux.PrivateMounts(); err != nil {
		return err
	}
	if err := os.MkdirAll(workDir, 0o755); err != nil {
		return err
	}
	options := fmt.Sprintf("mode=711,size=%d,nr_inodes=%d", spec.Limits.DiskBytes, spec.Limits.DiskBytes/4096)
	if err := unix.Mount("tmpfs", workDir, "tmpfs", unix.MS_NODEV|unix.MS_NOSUID, options); err != nil {
		return err
	}
	if err := unix.Chdir(workDir); err != nil {
		return err
	}
	if err := os.WriteFile("config", []byte(lxcConfig(spec)), 0o600); err != nil {
		return err
	}
	return spec.MountRoot()
}

func lxcConfig(spec Spec) string {
	lines := []string{
		"lxc.uts.name = " + spec.Hostname,
		fmt.Sprintf("lxc.idmap = u 0 %d %d", spec.Slot.FirstUID(), UIDsPerSlot),
		fmt.Sprintf("lxc.idmap = g 0 %d %d", spec.Slot.FirstUID(), UIDsPerSlot),
		"lxc.rootfs.path = dir:" + filepath.Join(workDir, "root"),
		"lxc.init.cmd = /sbin/init",
		"lxc.net.0.type = empty",
		"lxc.mount.auto = proc:rw",
		"lxc.autodev = 1",
		"lxc.tty.max = 0",
		"lxc.console.path = none",
		"lxc.apparmor.profile = unconfined",
		"lxc.no_new_privs = 1",
		// Init gives these up once it has started the back-end programs.
		"lxc.cap.keep = setuid setgid setpcap",
		"lxc.keyring.session = 0",
		// These count against whoever made the user namespace, which is the host's root.
		"lxc.sysctl.user.max_inotify_instances = 2",
		"lxc.sysctl.user.max_inotify_watches = 64",
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup", "time"} {
		lines = append(lines, "lxc.sysctl.user.max_"+kind+"_namespaces = 0")
	}
	for _, limit := range spec.Limits.settings() {
		lines = append(lines, limit.lxcLine())
	}
	return strings.Join(lines, "\n") + "\n"
}

// setUp talks to init. decoy-images/init/init.c has the other side.
func (c *Container) setUp(spec Spec, conn *net.UnixConn) (err error) {
	if err := linux.Send(conn, spec.Seccomp); err != nil {
		return err
	}
	hello, err := linux.Receive(conn, 1)
	if err != nil {
		return errors.New("its init did not start")
	}
	if c.Init, err = linux.OpenProcess(hello.Sender); err != nil {
		return err
	}
	if c.Root, err = os.Open(c.Init.Path("root")); err != nil {
		return err
	}
	if c.cgroups, err = checkedCgroups(c.Init, spec.Limits); err != nil {
		return err
	}
	if err := spec.BeforePrograms(c); err != nil {
		return err
	}
	for _, program := range spec.Programs {
		if err := linux.Send(conn, fmt.Appendf(nil, "%d %d %s", spec.UID, spec.GID, program)); err != nil {
			return err
		}
	}
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	if _, err := linux.Receive(conn, 1); err != nil {
		return errors.New("its init did not finish starting")
	}
	return nil
}

func firstLine(log *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1024))
	if line, _, _ := strings.Cut(string(text), "\n"); line != "" {
		return " (" + line + ")"
	}
	return ""
}

// Orphan opens the child of init that has the given id inside the container.
func (c *Container) Orphan(innerPID int) (*linux.Process, error) {
	children, err := os.ReadFile(c.Init.Path(fmt.Sprintf("task/%d/children", c.Init.PID)))
	if err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(string(children)) {
		pid, _ := strconv.Atoi(word)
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
	select {
	case <-c.ended:
	case <-time.After(stopTimeout):
		_ = c.lxcStart.Kill()
		<-c.ended
	}
	if c.Init != nil {
		c.Init.Close()
	}
	c.Root.Close()
	removeCgroups(c.Slot.Name())
}
