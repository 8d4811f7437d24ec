package container

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
)

// apart runs work where the host seems to have only cgroup v2.
func apart(t *testing.T, work func() error) {
	if err := linux.OnThread(func() error {
		if err := jail.PrivateMounts(); err != nil {
			return err
		}
		if err := unix.Mount("tmpfs", cgroupRoot, "tmpfs", 0, ""); err != nil {
			return err
		}
		return work()
	}); err != nil {
		t.Error(err)
	}
}

var limits = Limits{MemoryBytes: 96 << 20, Processes: 40, CPUPercent: 25}

func TestTheConfigurationHasTheIDMapAndLimits(t *testing.T) {
	expect := func(wanted ...string) {
		lines := strings.Split(lxcConfig(plan.Slot{Block: 1, Index: 2}, "host", limits), "\n")
		for _, line := range wanted {
			if !slices.Contains(lines, line) {
				t.Errorf("%q is missing", line)
			}
		}
	}
	apart(t, func() error {
		expect(
			fmt.Sprint("lxc.idmap = u 0 ", 0x71020000, " 65536"), fmt.Sprint("lxc.idmap = g 0 ", 0x71020000, " 65536"),
			"lxc.no_new_privs = 1", "lxc.cap.keep = setuid setgid setpcap", "lxc.net.0.type = empty",
			"lxc.sysctl.user.max_user_namespaces = 0",
			"lxc.cgroup2.pids.max = 40", "lxc.cgroup2.memory.max = 100663296", "lxc.cgroup2.cpu.max = 25000 100000")
		for _, controller := range []string{"pids", "memory", "cpu"} {
			if err := os.Mkdir(cgroupRoot+"/"+controller, 0o755); err != nil {
				return err
			}
		}
		expect("lxc.cgroup.pids.max = 40", "lxc.cgroup.memory.limit_in_bytes = 100663296", "lxc.cgroup.cpu.cfs_quota_us = 25000")
		return nil
	})
}

func TestAProcessWithoutTheLimitsIsRefused(t *testing.T) {
	self, err := linux.OpenProcess(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	if _, err := checkedCgroups(self, limits); err == nil || !strings.Contains(err.Error(), "could not be set") {
		t.Errorf("got %v", err)
	}
}
