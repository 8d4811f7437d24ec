package trap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kipper/controller/common/config"
	"kipper/decoy-images/honey"
)

const good = "summary = 's'\n[[match]]\npath = '/a'\ntext = 'b'\n[[probe]]\nrequest = 'GET /a'\n"

func settingsWith(t *testing.T, files map[string]string) *config.Config {
	settings := config.Default()
	settings.Traps.Folder = t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(settings.Traps.Folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return &settings
}

func TestAMistakeIsNamedAndCostsOnlyItsFile(t *testing.T) {
	for _, each := range []struct{ from, to, cause string }{
		{"summary = 's'", "", "needs a summary"},
		{"path =", "paht =", `did you mean "match.path"`},
		{"'/a'", "'/a('", "path: error parsing regexp"},
		{"'/a'", "[]", "a text or a list"},
		{"'/a'", "3", "a text or a list"},
		{"'/a'", "'a'", "must match all of it"},
		{"path = '/a'", "", "needs a path"},
		{"path = '/a'", "path = '/a'\nmethod = 'G.*'", "method: "},
		{"path = '/a'", "path = '/a'\nheaders = {'a:' = 'b'}", "neither a header's name"},
		{"/a'", "/.well-known/a'", "nothing under /.well-known/"},
		{"'b'", "'{{.Nothing}}'", "Nothing"},
		{"'b'", `'{{token "a" 3}}'`, "from 28 to 256"},
		{"'b'", "'b'\nstatus = 302", "status: "},
		{"'b'", "'b'\nphp = 'c'", "only one of"},
		{"text = 'b'", "repository = {'../a' = 'b'}", "not a path"},
		{"[[probe]]", "[[look_alike]]", "needs a [[probe]]"},
		{"[[probe]]", "[[look_alike]]\nrequest = 'GET //a'\n[[probe]]", "takes the look-alike"},
	} {
		files := map[string]string{"bad.toml": strings.ReplaceAll(good, each.from, each.to), "good.toml": good}
		traps, problems := Load(settingsWith(t, files).Traps)
		if len(problems) != 1 || !strings.Contains(problems[0].Error(), "bad.toml: ") || !strings.Contains(problems[0].Error(), each.cause) {
			t.Errorf("%q: got %v", each.to, problems)
		}
		if len(traps) != 1+len(Shipped()) {
			t.Errorf("%q: %d traps", each.to, len(traps))
		}
	}
}

func TestFilesAreKnownByTheirNames(t *testing.T) {
	settings := settingsWith(t, map[string]string{
		"git.toml": good, "Own.TOML": good, "own.toml~": "x", ".own.toml.swp": "x", "README": "x", "lost.toml.txt": good, "cve-2014-6271.toml": good,
	})
	set, problems := Compile(settings, honey.Seed{})
	if len(problems) != 2 || len(set.Traps) != 1+len(Shipped()) {
		t.Errorf("%d traps, and %v", len(set.Traps), problems)
	}
	if len(set.Find(NewRequest("GET", "/.git/config"))) != 0 || len(set.Find(NewRequest("GET", "/a"))) != 2 {
		t.Error("the admin's git.toml has not replaced the shipped one")
	}
}

func TestTrapsThatDoNotFitTogetherLeaveTheShippedOnes(t *testing.T) {
	files := map[string]string{}
	for _, letter := range strings.Split("abcdefghijklmnopqr", "") {
		files[letter+".toml"] = strings.NewReplacer("'/a'", "'/.*"+letter+".*/z'", "GET /a", "GET /"+letter+"/z").Replace(good)
	}
	set, problems := Compile(settingsWith(t, files), honey.Seed{})
	if len(problems) != 1 || len(set.Traps) != len(Shipped()) || len(set.Find(NewRequest("GET", "/.env"))) == 0 {
		t.Errorf("%d traps, and %v", len(set.Traps), problems)
	}
}

func TestTheManualsExampleLoads(t *testing.T) {
	page, err := os.ReadFile("../../../docs/traps.md")
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	traps, problems := Load(settingsWith(t, map[string]string{"shop-backup.toml": example}).Traps)
	if len(problems) > 0 || traps[0].ID != "shop-backup" {
		t.Errorf("got %v", problems)
	}
}
