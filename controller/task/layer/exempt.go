package layer

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Room for the folders that lead to exempt files.
const spareInodes = 4096

// exempt runs write, and leaves the tmpfs under a writable layer with as much room as it had
// before. Write may add that many files and bytes. Nobody else may be writing there meanwhile.
func exempt(writable *os.File, files, bytes uint64, write func() error) error {
	var before, after unix.Statfs_t
	if err := unix.Fstatfs(int(writable.Fd()), &before); err != nil {
		return err
	}
	blockBytes := uint64(before.Bsize)
	// Each file's last block is taken whole.
	if err := resize(writable, (before.Blocks+files)*blockBytes+bytes, before.Files+files+spareInodes); err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	if err := unix.Fstatfs(int(writable.Fd()), &after); err != nil {
		return err
	}
	return resize(writable, (after.Blocks-after.Bfree+before.Bfree)*blockBytes, after.Files-after.Ffree+before.Ffree)
}

// resize sets the limits of the tmpfs whose top folder holds the writable layer.
func resize(writable *os.File, bytes, inodes uint64) error {
	context, err := unix.Fspick(int(writable.Fd()), "..", unix.FSPICK_CLOEXEC)
	if err != nil {
		return fmt.Errorf("resizing the decoy's disk: %w", err)
	}
	defer unix.Close(context)
	if err := unix.FsconfigSetString(context, "size", strconv.FormatUint(bytes, 10)); err != nil {
		return fmt.Errorf("resizing the decoy's disk: %w", err)
	}
	if err := unix.FsconfigSetString(context, "nr_inodes", strconv.FormatUint(inodes, 10)); err != nil {
		return fmt.Errorf("resizing the decoy's disk: %w", err)
	}
	if err := unix.FsconfigReconfigure(context); err != nil {
		return fmt.Errorf("resizing the decoy's disk: %w", err)
	}
	return nil
}
