package task

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestGivingTheStoreAwayFollowsNoLink(t *testing.T) {
	const recorder = 0x70000000
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "roots")
	if err := errors.Join(os.WriteFile(outside, nil, 0o600), os.WriteFile(dir+"/store", nil, 0o600), os.Symlink(outside, dir+"/link")); err != nil {
		t.Fatal(err)
	}
	if err := giveAway(dir, recorder); err != nil {
		t.Fatal("this needs root: ", err)
	}
	for path, want := range map[string]uint32{dir: recorder, dir + "/store": recorder, outside: 0} {
		var facts unix.Stat_t
		if err := unix.Stat(path, &facts); err != nil || facts.Uid != want {
			t.Errorf("%s belongs to %d; %v", path, facts.Uid, err)
		}
	}
}
