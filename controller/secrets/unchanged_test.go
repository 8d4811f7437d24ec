package secrets

import (
	"os"
	"path/filepath"
	"testing"

	"kipper/controller/config"
	"kipper/decoy-images/honey"
)

func TestOnlyUntouchedFilesLookUnchanged(t *testing.T) {
	for name, change := range map[string]func(main, listed string) error{
		"an edit":             func(main, _ string) error { return os.WriteFile(main, []byte("user someone-else;"), 0o600) },
		"a listed file going": func(_, listed string) error { return os.Remove(listed) },
	} {
		main, listed := filepath.Join(t.TempDir(), "nginx.conf"), filepath.Join(t.TempDir(), "listed")
		for _, path := range []string{main, listed} {
			if err := os.WriteFile(path, []byte("user www-data;"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		finder := NewFinder(config.Server{Name: "nginx", ConfigFile: main}, config.Secrets{Files: []string{listed}}, honey.Seed{})
		if finder.LooksUnchanged() {
			t.Error("before any scan: it looks unchanged")
		}
		if _, err := finder.Scan(nil); err != nil || !finder.LooksUnchanged() {
			t.Errorf("after a scan: it looks changed; got %v", err)
		}
		if err := change(main, listed); err != nil || finder.LooksUnchanged() {
			t.Errorf("after %s: it looks unchanged; got %v", name, err)
		}
	}
}
