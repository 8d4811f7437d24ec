package claim

import (
	"math"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/jail"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
)

func TestSlotsNeverOverlap(t *testing.T) {
	// systemd hands out the ids below this one to its containers.
	free := 0x70000000
	names := map[string]bool{}
	for block := range blockCount {
		for index := range plan.MaxDecoys + 1 {
			slot := plan.Slot{Block: block, Index: index}
			if slot.FirstUID() < free || names[slot.Name()] {
				t.Fatalf("%s, from id %d, overlaps an earlier slot", slot.Name(), slot.FirstUID())
			}
			free, names[slot.Name()] = slot.FirstUID()+plan.UIDsPerSlot, true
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
		if err := jail.PrivateMounts(); err != nil {
			return err
		}
		for _, dir := range []string{"/sys/fs/cgroup", "/run"} {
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
		locks := map[int]*os.File{}
		for range blockCount {
			block, lock, err := Block(os.Getpid())
			if err != nil {
				return err
			}
			defer lock.Close()
			if locks[block] != nil {
				t.Errorf("block %d was given out twice", block)
			}
			locks[block] = lock
		}
		if _, _, err := Block(os.Getpid()); err == nil {
			t.Error("a block was claimed while all were held")
		}

		// A controller that is killed leaves its file, and loses only the lock.
		locks[3].Close()
		again, lock, err := Block(os.Getpid())
		if err != nil {
			return err
		}
		defer lock.Close()
		Release(again)
		if _, err := os.Stat(lock.Name()); again != 3 || err == nil {
			t.Errorf("block %d was claimed, or its file stayed", again)
		}
		return nil
	})
}
