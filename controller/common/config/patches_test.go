package config

import (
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
