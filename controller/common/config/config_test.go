package config

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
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
			!ignore.Planned().Contain(netip.MustParseAddr("198.18.7.7")) || ignore.Planned().Contain(netip.MustParseAddr("2001:db8::2")) {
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
		"secrets.patterns = ['(']" + server:          "regular expression",
		server + "exclude = ['[a']":                  "exclude is",
		server + "start = ['/offers']":               "start is",
		server + "listeners = ['8080']":              "listeners is",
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

func TestAFileThatWouldBeCostlyIsRefusedBeforeTheWork(t *testing.T) {
	var keys, inline strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&keys, "k%d=1\n", i)
		fmt.Fprintf(&inline, "k%d=1,", i)
	}
	patterns := func(count int, pattern string) string {
		return "secrets.patterns = [" + strings.Repeat("'"+pattern+"',", count) + "]"
	}
	for text, cause := range map[string]string{
		keys.String():                                   "over 2,000 keys",
		"a = {" + inline.String() + "b=1}":              "over 2,000 keys",
		patterns(1000, strings.Repeat(`\w{1000}`, 120)): "line 1: a pattern is over",
		patterns(50_000, `\w{1000}`):                    "the number of secrets.patterns is 50000",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse([]byte(text + server))
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), cause) || allocated > 200 {
			t.Errorf("wanted %q; got %.200v, with %d MiB allocated", cause, err, allocated)
		}
	}
}

func TestExclusions(t *testing.T) {
	server := Server{Exclude: []string{"*.zip", "/members/", "private", "/var/www/*/drafts"}}
	for path, want := range map[string]bool{
		"/a/b.zip": true, "/b.zip": true, "/members": true, "/members/a/b": true, "/a/private/b": true, "/var/www/shop/drafts/a": true,
		"/a/../members/x": true, "/a/members": false, "/membership": false, "/b.zip.html": false, "/": false,
	} {
		if server.Excludes(path) != want {
			t.Errorf("%s: not %v", path, want)
		}
	}
}
