package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const server = "\n[[server]]\nname = 'nginx'\nexecutable = '/usr/sbin/nginx'\npid_file = '/run/nginx.pid'\n"

func TestFilesAsWindowsSavesThem(t *testing.T) {
	text := strings.ReplaceAll("decoys.lifetime = '90s'\nadmission.ignore = ['::ffff:198.18.0.0/112', '2001:db8::1']"+server, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\ufeff" + text, wide} {
		path := filepath.Join(t.TempDir(), "kipper.toml")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		ignore := got.Admission.Ignore
		if got.Decoys.Lifetime.Duration != 90*time.Second || got.Decoys.Warm != 4 || got.Servers[0].User != "www-data" ||
			!ignore.Contain(netip.MustParseAddr("198.18.7.7")) || ignore.Contain(netip.MustParseAddr("2001:db8::2")) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                           "no [[server]]",
		"\n\nmdoe = 'observe'" + server:              "line 3: unknown key \"mdoe\"\nhint: did you mean \"mode\"?",
		"warm = 2" + server:                          `did you mean "decoys.warm"`,
		"redaction = false" + server:                 "unknown key",
		"mode = 'on'" + server:                       "one of: decoy, observe",
		"decoys.lifetime = '10'" + server:            "line 1: \"10\" is not a duration",
		"decoys.warm = 33" + server:                  "from 1 to 32",
		"decoys.warm = 'many'" + server:              "line 1: this key takes a value of type int, not a TOML string",
		"state_dir = 'state'" + server:               "absolute path",
		"admission.ignore = ['scanner']" + server:    "not an address",
		"patches.disabled = ['CVE-1']" + server:      "kipper patches list",
		"secrets.patterns = ['(']" + server:          "regular expression",
		server + server:                              "listed twice",
		server + "backend = [{address = 'db:80'}]":   "must be like",
		server + "backend = [{address = '/a.sock'}]": "one of: http, fastcgi",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: wanted an error with %q, got %v", text, cause, err)
		}
	}
}

func TestValuesOutOfRangeNameTheirLine(t *testing.T) {
	second := "\n[[server]]\nname = 'apache'\npid_file = '/run/a.pid'\nexecutable = 'apache2'\nreexec_interval = '0.1s'\n"
	_, err := Parse([]byte("# A comment.\r\nmode = 'on'\r\n[decoys]\n\nprocesses = 1\n" + server + second))
	for _, wanted := range []string{
		"line 2: mode is", "line 5: decoys.processes is 1", "line 15: [[server]] number 2: executable is", "line 16: reexec_interval is",
	} {
		if err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("wanted %q in %v", wanted, err)
		}
	}
}

func TestAnErrorNeverQuotesASecret(t *testing.T) {
	for _, text := range []string{"secrets.values = ['hunter2' 'x']", "secrets.valeus = ['hunter2']", "secrets.patterns = ['hunter2(']"} {
		if _, err := Parse([]byte(text + server)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
