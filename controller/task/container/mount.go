// Package container does the setting up of a decoy's container, before and after the monitor starts LXC.
package container

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/rootfs"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/decoy/container"
)

// Recipe is what all containers of one server have in common.
type Recipe struct {
	Limits Limits
	// Programs are shell commands to run as UID and GID, and listen at ProgramAddresses.
	Programs         []string
	UID, GID         int
	ProgramAddresses []netip.Prefix
	StandIns         []StandIn
	// PagesDir is where the server's layer has the pages that they answer with.
	PagesDir string
	// RunsPHP starts the process that runs the PHP of traps.
	RunsPHP bool
	// Home is where the server runs.
	Home serverhost.Host
	// Patience is how long a hand-off waits for its connection into the container.
	Patience time.Duration
}

// Mount answers calls.MountContainer.
func Mount(call ipc.Call, spec calls.Container) (ipc.None, error) {
	var recipe Recipe
	if err := json.Unmarshal(spec.Recipe, &recipe); err != nil {
		return ipc.None{}, err
	}
	idMap, err := rootfs.IDMap(spec.Slot.FirstUID(), plan.UIDsPerSlot)
	if err != nil {
		return ipc.None{}, err
	}
	defer idMap.Close()
	return ipc.None{}, linux.OnThread(func() error {
		if err := enterWorkDir(spec.Slot, recipe.Limits); err != nil {
			return err
		}
		writable, err := rootfs.Mount(spec.Layers, idMap, spec.Slot.FirstUID())
		if err != nil {
			return err
		}
		defer writable.Close()
		mounts, err := os.Open("/proc/thread-self/ns/mnt")
		if err != nil {
			return err
		}
		defer mounts.Close()
		return call.Give(mounts, writable)
	})
}

// enterWorkDir moves the calling thread to a new tmpfs with the container's configuration.
func enterWorkDir(slot plan.Slot, limits Limits) error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	unix.Umask(0o022)
	if err := jail.PrivateMounts(); err != nil {
		return err
	}
	if err := os.MkdirAll(container.WorkDir, 0o755); err != nil {
		return err
	}
	options := fmt.Sprintf("mode=711,size=%d,nr_inodes=%d", limits.DiskBytes, limits.DiskBytes/4096)
	if err := unix.Mount("tmpfs", container.WorkDir, "tmpfs", unix.MS_NODEV|unix.MS_NOSUID, options); err != nil {
		return err
	}
	if err := unix.Chdir(container.WorkDir); err != nil {
		return err
	}
	return os.WriteFile("config", []byte(lxcConfig(slot, hostname, limits)), 0o600)
}

func lxcConfig(slot plan.Slot, hostname string, limits Limits) string {
	lines := []string{
		"lxc.uts.name = " + hostname,
		fmt.Sprintf("lxc.idmap = u 0 %d %d", slot.FirstUID(), plan.UIDsPerSlot),
		fmt.Sprintf("lxc.idmap = g 0 %d %d", slot.FirstUID(), plan.UIDsPerSlot),
		"lxc.rootfs.path = dir:" + filepath.Join(container.WorkDir, "root"),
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
	for _, limit := range limits.settings() {
		lines = append(lines, limit.lxcLine())
	}
	return strings.Join(lines, "\n") + "\n"
}
