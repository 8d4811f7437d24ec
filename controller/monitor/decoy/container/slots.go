package container

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// UIDsPerSlot is the size of each container's id range.
const UIDsPerSlot = 1 << 16

// The blocks lie above systemd's range for containers, and below the ids that turn negative.
const (
	firstUID      = 0x70000000
	slotsPerBlock = 256
	blockCount    = 15
)

// A killed controller's lock can outlive it, as in a child that has not yet run its program.
const lingeringLockTimeout = 5 * time.Second

// Block is the ids that one controller has to itself. Its first slot is for the helpers.
type Block struct {
	index int
	lock  *os.File
	free  chan Slot // whoever receives a slot owns it
}

// Slot is the name and id range of one container at a time.
type Slot struct{ block, index int }

// Name is the container's name.
func (s Slot) Name() string { return fmt.Sprintf("kipper%d-%03d", s.block, s.index) }

// FirstUID is the host's id for the container's root.
func (s Slot) FirstUID() int { return firstUID + (s.block*slotsPerBlock+s.index)*UIDsPerSlot }

// ownerHasEnded reports whether a lock file names a process that no longer exists.
func ownerHasEnded(path string) bool {
	text, _ := os.ReadFile(path)
	pid, err := strconv.Atoi(string(text))
	return err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}

// takeLock gives up at once if a running controller has the lock.
func takeLock(lock *os.File) (err error) {
	linux.StaysTrue(lingeringLockTimeout, func() bool {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		return err != nil && ownerHasEnded(lock.Name())
	})
	return err
}

func lockBlock(index int) *Block {
	path := fmt.Sprintf("/run/kipper-uids-%d.lock", index)
	lock, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil
	}
	// The last holder removes the file, so make sure that this is still the one with that name.
	err = takeLock(lock)
	held, _ := lock.Stat()
	named, _ := os.Stat(path)
	if err != nil || !os.SameFile(held, named) {
		lock.Close()
		return nil
	}
	// The id only tells others whether to wait, so the lock is good without it.
	_ = os.WriteFile(path, []byte(strconv.Itoa(os.Getpid())), 0o600)
	return &Block{index: index, lock: lock}
}

// ClaimBlock takes a block that no other controller has, with `slots` slots for containers. On
// the way it clears up after controllers that were killed.
func ClaimBlock(slots int) (claimed *Block, err error) {
	for index := range blockCount {
		switch block := lockBlock(index); {
		case block == nil:
		case claimed == nil:
			claimed = block
			block.reclaim()
		default:
			block.release()
		}
	}
	if claimed == nil {
		return nil, errors.New("no uid range is free: 15 controllers are running, or /run cannot be written")
	}
	claimed.free = make(chan Slot, slots)
	for index := 1; index <= slots; index++ {
		claimed.free <- Slot{claimed.index, index}
	}
	return claimed, nil
}

func (b *Block) reclaim() { removeCgroups(fmt.Sprintf("kipper%d-*", b.index)) }

func (b *Block) release() {
	b.reclaim()
	os.Remove(b.lock.Name())
	b.lock.Close()
}

// HelperUID is the first of the ids that no container gets.
func (b *Block) HelperUID() int { return Slot{b.index, 0}.FirstUID() }

// Free yields the slots that are not in use. Send each back when its container has gone.
func (b *Block) Free() chan Slot { return b.free }

// Close gives the block up.
func (b *Block) Close() {
	b.release()
	// LXC leaves these empty folders behind, and makes them again when it needs them.
	for _, dir := range lxcCgroups("lxc.pivot") {
		os.Remove(dir)
	}
}
