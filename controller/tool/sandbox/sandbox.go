// Package sandbox runs a scratch copy of a server on its unchanged configuration. The copy sees
// the host's files, but what it writes goes to memory. Its network is a loopback that takes every
// address for its own, so it can listen where production does and reach nothing that is real.
package sandbox

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
)

const (
	staging    = "/mnt"
	maxChanges = "size=1g"

	killTimeout = 10 * time.Second
)

// Sandbox is a set of namespaces. They go when it is closed and their processes have ended.
type Sandbox struct {
	// Root is its root directory.
	Root             *os.File
	mounts, net, ipc *os.File
	sharedWithHost   string
}

// New makes a sandbox. `shared` is the one folder that is the host's own in it.
func New(shared string) (*Sandbox, error) {
	sandbox := &Sandbox{sharedWithHost: shared}
	err := linux.OnThread(func() (err error) {
		unix.Umask(0)
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWIPC); err != nil {
			return err
		}
		if err := jail.PrivateMounts(); err != nil {
			return err
		}
		if err := claimEveryAddress(); err != nil {
			return err
		}
		if err := sandbox.makeRoot(); err != nil {
			return err
		}
		for file, path := range map[**os.File]string{
			&sandbox.mounts: "/proc/thread-self/ns/mnt", &sandbox.net: "/proc/thread-self/ns/net",
			&sandbox.ipc: "/proc/thread-self/ns/ipc", &sandbox.Root: "/",
		} {
			if *file, err = os.Open(path); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		sandbox.Close()
		return nil, fmt.Errorf("making a sandbox: %w", err)
	}
	return sandbox, nil
}

// Close lets go of the namespaces.
func (s *Sandbox) Close() { linux.CloseAll(s.Root, s.mounts, s.net, s.ipc) }

func claimEveryAddress() error {
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}
	local := func(prefix string) error {
		_, all, _ := net.ParseCIDR(prefix)
		return netlink.RouteAdd(&netlink.Route{
			Dst: all, LinkIndex: 1, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
		})
	}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return err
	}
	// A host can have IPv6 switched off.
	_ = local("::/0")
	_ = os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0)
	return local("0.0.0.0/0")
}

func under(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
}

// makeRoot lays an overlay over each of the host's mounts. A socket seen through one leads nowhere,
// which keeps the copy from production's back ends and log daemon.
func (s *Sandbox) makeRoot() error {
	listing, err := os.Open("/proc/thread-self/mountinfo")
	if err != nil {
		return err
	}
	defer listing.Close()
	mounts, err := mountinfo.GetMountsFromReader(listing, nil)
	if err != nil {
		return err
	}
	points := []string{"/"}
	for _, mount := range mounts {
		if info, err := os.Stat(mount.Mountpoint); err == nil && info.IsDir() && !under(mount.Mountpoint, "/proc", "/sys", "/dev", staging) {
			points = append(points, mount.Mountpoint)
		}
	}
	slices.Sort(points)

	root := filepath.Join(staging, "root")
	if err := unix.Mount("tmpfs", staging, "tmpfs", 0, maxChanges); err != nil {
		return err
	}
	if err := os.Mkdir(root, 0o755); err != nil {
		return err
	}
	for i, point := range slices.Compact(points) {
		// A file system that cannot lie under an overlay is simply absent from the copy.
		if err := overlay(point, filepath.Join(root, point), filepath.Join(staging, fmt.Sprint(i))); err != nil && point == "/" {
			return err
		}
	}
	for _, dir := range []string{"/proc", "/sys", "/dev", s.sharedWithHost} {
		if err := unix.Mount(dir, filepath.Join(root, dir), "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("binding %s: %w", dir, err)
		}
	}
	if err := unix.Mount("tmpfs", filepath.Join(root, "dev/shm"), "tmpfs", 0, maxChanges); err != nil {
		return err
	}
	if err := unix.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return unix.Chdir("/")
}

func overlay(lower, target, scratch string) error {
	info, err := os.Stat(lower)
	if err != nil {
		return err
	}
	owner, upper := info.Sys().(*syscall.Stat_t), scratch+"/upper"
	if err := os.MkdirAll(scratch+"/work", 0o700); err != nil {
		return err
	}
	if err := os.Symlink(lower, scratch+"/lower"); err != nil {
		return err
	}
	if err := os.Mkdir(upper, info.Mode()&(fs.ModePerm|fs.ModeSticky)); err != nil {
		return err
	}
	if err := os.Chown(upper, int(owner.Uid), int(owner.Gid)); err != nil {
		return err
	}
	return unix.Mount("overlay", target, "overlay", 0, fmt.Sprintf("lowerdir=%s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", scratch))
}

// Inside runs work on a thread in the sandbox. Sockets that it makes stay in there.
func (s *Sandbox) Inside(work func() error) error {
	return linux.OnThread(func() error {
		if err := linux.Enter(s.net, s.ipc, s.mounts); err != nil {
			return err
		}
		return work()
	})
}

// Start starts a program in the sandbox, in a session of its own.
func (s *Sandbox) Start(command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return s.Inside(command.Start)
}

// KillAll ends every process in the sandbox, whatever session it has moved to. A master can start
// a worker while its others are being killed, so it looks again until none is left, for 10 s at most.
func (s *Sandbox) KillAll() {
	deadline := time.Now().Add(killTimeout)
	for s.killEach(deadline) && time.Now().Before(deadline) {
	}
}

func (s *Sandbox) killEach(deadline time.Time) (found bool) {
	own, _ := s.net.Stat()
	entries, _ := filepath.Glob("/proc/[0-9]*")
	for _, entry := range entries {
		var pid int
		_, _ = fmt.Sscanf(entry, "/proc/%d", &pid)
		if process, err := linux.OpenProcess(pid); err == nil {
			if theirs, _ := os.Stat(process.Path("ns/net")); os.SameFile(own, theirs) {
				process.Kill()
				process.Wait(deadline)
				found = true
			}
			process.Close()
		}
	}
	return found
}
