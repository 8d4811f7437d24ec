package files

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
)

func writeAll(t *testing.T, top string, paths ...string) {
	for _, path := range paths {
		path = filepath.Join(top, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte("an intruder's bytes"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMarksFollowTheLayer(t *testing.T) {
	markDir := t.TempDir()
	folder, err := os.Open(markDir)
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	kept := marks{folder: int(folder.Fd())}
	for _, step := range []struct {
		written []string
		want    map[string]bool
	}{
		{[]string{"www/a", "www/b/c"}, map[string]bool{"www": false, "www/a": true, "www/b": false, "www/b/c": true}},
		{[]string{"www/a/d", "www/b"}, map[string]bool{"www": false, "www/a": false, "www/a/d": true, "www/b": true}},
		{[]string{"\xff/\xfe"}, map[string]bool{"\xff": false, "\xff/\xfe": true}},
		{nil, map[string]bool{}},
	} {
		layer := t.TempDir()
		writeAll(t, layer, step.written...)
		kept.update(wantedMarks(layer))
		if got := wantedMarks(markDir); !maps.Equal(got, step.want) {
			t.Errorf("after %q: got %v", step.written, got)
		}
	}
}

func TestALinkIsMarkedAndNotFollowed(t *testing.T) {
	layer, outside := t.TempDir(), t.TempDir()
	writeAll(t, outside, "real")
	if err := os.Symlink(outside, filepath.Join(layer, "link")); err != nil {
		t.Fatal(err)
	}
	if got := wantedMarks(layer); !maps.Equal(got, map[string]bool{"link": true}) {
		t.Errorf("got %v", got)
	}
}

func TestMarksAreBounded(t *testing.T) {
	layer := t.TempDir()
	for number := range maxMarks + 10 {
		writeAll(t, layer, fmt.Sprint(number))
	}
	if got := len(wantedMarks(layer)); got != maxMarks {
		t.Errorf("got %d", got)
	}
}
