package honey

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestImitationsKeepLengthAndAlphabet(t *testing.T) {
	for real, shape := range map[string]string{
		"1234":                                 `^\d{4}$`,
		"hunter22":                             `^[a-z0-9]{8}$`,
		"d41d8cd98f00b204e9800998ecf8427e":     `^[0-9a-f]{32}$`,
		"123e4567-e89b-12d3-a456-426614174000": `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`,
		"AKIAZZZZZZZZ7EXAMPLE":                 `^AKIA[A-Z0-9]{16}$`,
		"dXNlcjpwYXNzd29yZA==":                 `^[A-Za-z0-9]{18}==$`,
		"====":                                 `^[a-z]{4}$`,
	} {
		imitation := Seed{1}.Imitate(real)
		if !regexp.MustCompile(shape).MatchString(imitation) || imitation == real {
			t.Errorf("%s became %s", real, imitation)
		}
		if imitation != (Seed{1}).Imitate(real) || imitation == (Seed{2}).Imitate(real) {
			t.Errorf("the imitation of %s does not follow from the seed", real)
		}
	}
}

func TestEachInstallationHasDataOfItsOwn(t *testing.T) {
	now := time.Now()
	settings := func(seed byte) (text string) {
		host := Host{Seed: Seed{seed}, Name: "web1", Server: Account{"www-data", 33, 33}, AppDir: "/srv/app", Now: now}
		for _, file := range host.Files() {
			if giveaway := regexp.MustCompile(`(?i)kipper|honey|decoy`); giveaway.MatchString(file.Path + file.Content) {
				t.Errorf("%s gives the game away", file.Path)
			}
			if file.Modified.After(now) || file.Modified.Before(now.AddDate(-3, 0, 0)) {
				t.Errorf("%s is dated %s", file.Path, file.Modified)
			}
			if file.Path == "/srv/app/.env" {
				text = file.Content
			}
		}
		return text
	}
	if first := settings(1); !strings.Contains(first, "DB_PASSWORD=") || first != settings(1) || first == settings(2) {
		t.Errorf("the settings are %q", first)
	}
}
