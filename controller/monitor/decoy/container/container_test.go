package container

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

func TestSlotsNeverOverlap(t *testing.T) {
	// systemd hands out the ids below this one to its containers.
	free := 0x70000000
	names := map[string]bool{}
	for block := range blockCount {
		for index := range slotsPerBlock {
			slot := Slot{block, index}
			if slot.FirstUID() < free || names[slot.Name()] {
				t.Fatalf("%s, from id %d, overlaps an earlier slot", slot.Name(), slot.FirstUID())
			}
			free, names[slot.Name()] = slot.FirstUID()+UIDsPerSlot, true
		}
	}
	if free > math.MaxInt32 {
		t.Errorf("the ids reach %d, which some programs take for negative", free)
	}
}

// apart runs work where no lock or cgroup of a real controller is in view, since claiming a block
// clears up after those that it takes for dead.
func apart(t *testing.T, work func() error) {
	err := linux.OnThread(func() error {
		if err := linux.PrivateMounts(); err != nil {
			return err
		}
		for _, dir := range []string{cgroupRoot, "/run"} {
			if err := unix.Mount("tmpfs", dir, "tmpfs", 0, ""); err != nil {
				return err
			}
		}
		return work()
	})
	if err != nil {
		t.Error(err)
	}
}

func TestABlockHasOneHolderAtATime(t *testing.T) {
	apart(t, func() error {
		var blocks []*Block
		taken := map[int]bool{}
		for range blockCount {
			block, err := ClaimBlock(2)
			if err != nil {
				return err
			}
			defer block.Close()
			blocks = append(blocks, block)
			for _, uid := range []int{block.HelperUID(), (<-block.Free()).FirstUID(), (<-block.Free()).FirstUID()} {
				if taken[uid] {
					t.Errorf("id %d was given out twice", uid)
				}
				taken[uid] = true
			}
		}
		if _, err := ClaimBlock(2); err == nil {
			t.Error("a block was claimed while all were held")
		}

		// A controller that is killed leaves its file, and loses only the lock.
		blocks[3].lock.Close()
		again, err := ClaimBlock(2)
		if err != nil {
			return err
		}
		again.Close()
		if again.HelperUID() != blocks[3].HelperUID() || exists(again.lock.Name()) {
			t.Errorf("block %d was claimed, or its file stayed", again.index)
		}
		return nil
	})
}

var limits = Limits{MemoryBytes: 96 << 20, Processes: 40, CPUPercent: 25}

func TestTheConfigurationHasTheIDMapAndLimits(t *testing.T) {
	spec := Spec{Slot: Slot{1, 2}, Limits: limits}
	expect := func(wanted ...string) {
		lines := strings.Split(lxcConfig(spec), "\n")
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
