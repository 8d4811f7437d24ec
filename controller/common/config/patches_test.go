package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func posing(persona string) (*Config, error) {
	return Parse([]byte("[[server]]\nname = 'apache'\nexecutable = '/a'\npid_file = '/p'\npersona = '" + persona + "'"))
}

func TestAPersonaIsAVersionOfItsServer(t *testing.T) {
	for _, persona := range []string{"2.4", "1.22.1", "2.4.49 ", "Apache/2.4.49", "2.4.049"} {
		if _, err := posing(persona); err == nil || !strings.Contains(err.Error(), "a version of apache") {
			t.Errorf("%q: got %v", persona, err)
		}
	}
}

func TestAPersonaKeepsOnlyItsFlaws(t *testing.T) {
	settings, err := posing("2.4.50")
	if err != nil {
		t.Fatal(err)
	}
	off := settings.DisabledPatches("apache")
	if !slices.Contains(off, "CVE-2021-41773") || slices.Contains(off, "CVE-2021-42013") || slices.Contains(off, "CVE-2014-6271") {
		t.Errorf("off: %v", off)
	}
	if warnings := settings.PatchWarnings(); len(warnings) != 0 {
		t.Errorf("with a persona: %v", warnings)
	}
	if settings, _ = posing(""); len(settings.PatchWarnings()) != 1 {
		t.Errorf("without one: %v", settings.PatchWarnings())
	}
}

func TestOnlyWhatExistsCanBeDisabled(t *testing.T) {
	folder := t.TempDir()
	load := func(id string) error {
		text := fmt.Sprintf("patches.disabled = [%q]\ntraps.folder = %q\n[[server]]\nname = 'apache'\nexecutable = '/a'\npid_file = '/p'", id, folder)
		if err := os.WriteFile(folder+"/own.toml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(folder + "/own.toml")
		return err
	}
	if err := errors.Join(load("CVE-2014-6271"), load("git"), load("own")); err != nil {
		t.Error(err)
	}
	if err := load("CVE-1"); err == nil || !strings.Contains(err.Error(), "line 1: patches.disabled names") {
		t.Errorf("got %v", err)
	}
}
