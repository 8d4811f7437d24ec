package secrets

import (
	"os"
	"slices"
	"testing"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/linux"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestALaterSearchForgetsNothing(t *testing.T) {
	listed, known := write(t, t.TempDir(), "listed", "first-password"), must(linux.Memfd("known"))
	search := func() (*Finder, calls.Finds) {
		finder, next := newFinder(config.Secrets{Files: []string{listed}}), must(linux.Memfd("known"))
		finds := must(finder.Search(false, []*os.File{known, next}))
		known = next
		return finder, finds
	}
	_, first := search()
	if _, again := search(); again.Edits != first.Edits || again.ContentVersion != first.ContentVersion {
		t.Errorf("with nothing new: got %+v after %+v", again, first)
	}
	must(0, os.WriteFile(listed, []byte("second-password"), 0o600))
	finder, finds := search()
	if got := likely(finder); !slices.Equal(got, []string{"first-password", "second-password"}) || finds.ContentVersion <= first.ContentVersion {
		t.Errorf("got %q and %+v", got, finds)
	}
}

func TestContentIsSearchedAgainWhenALiteralTurnsOutToBeACredential(t *testing.T) {
	finder := newFinder(config.Secrets{Values: []string{"partner-name"}})
	finder.add(func() string { return "a header" }, find{"partner-name", false}, forms{})
	if err := finder.learn(finder.learnFiles); err != nil || finder.contentVersion != 1 {
		t.Errorf("got version %d, %v", finder.contentVersion, err)
	}
}
