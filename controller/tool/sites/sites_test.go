package sites

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver"
	"kipper/patches"
)

// dumped is a configuration's statements, from the dump that its server would give.
func dumped(t *testing.T, server, text string) serverconf.Statements {
	file := filepath.Join(t.TempDir(), "main.conf")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	dump := map[string]string{"apache": "# 1:\n" + strings.ReplaceAll(text, "\n", "\n# 2:\n"), "lighttpd": "config {\n" + text + "\n}"}
	kind, _ := webserver.Named(server)
	config, err := kind.Parse(file, serverconf.Dump{Output: dump[server]})
	if err != nil {
		t.Fatal(err)
	}
	return config.Statements
}

func findSetting(patch patches.Patch, statements serverconf.Statements) (string, bool) {
	server := &Server{Layout: &serverconf.Layout{Config: &serverconf.Config{}}, shared: map[string]*setting{}}
	return server.Setting(patch, &serverconf.Site{Own: statements})
}

func TestSettingsAreFoundUnderTheSitesOwnPaths(t *testing.T) {
	for _, each := range []struct{ id, config, want string }{
		{"CVE-2021-41773", `  alias "/static/" "/srv/static/"`, "/static/"},
		{"CVE-2021-40438", "ProxyPass /api/v1 !\nProxyPass /api http://127.0.0.1:8000/", "/api"},
		{"CVE-2024-38475", `RewriteRule "^/docs/(.*)$" "/$1.html" [L]`, "/docs/"},
		{"CVE-2023-25690", `RewriteRule ^/c/(.*) http://127.0.0.1/c?id=$1 [L,P]`, "/c/"},
		{"CVE-2009-3898", "location /a/ { if ($x) { return 403; } } location ^~ /b/ { if ($y) { } dav_methods PUT MOVE; }", "/b/"},
		{"CVE-2018-19052", `alias.url = ("/a/" => "/srv/a/", "/b" => "/srv/b/")`, "/b"},
	} {
		patch, _ := patches.Find(each.id)
		if prefix, found := findSetting(patch, dumped(t, patch.Server, each.config)); !found || prefix != each.want {
			t.Errorf("%s: got %q, %v", each.id, prefix, found)
		}
		if _, found := findSetting(patch, dumped(t, patch.Server, "other = 1;")); found {
			t.Errorf("%s: found where it is not", each.id)
		}
	}
}

func TestThousandsOfSitesTakeAFewLines(t *testing.T) {
	verdicts := []Verdict{{Server: "a", Site: "odd", Why: "no"}}
	for range 2000 {
		verdicts = append(verdicts, Verdict{Server: "a", Site: "s", Reaches: true})
	}
	if groups := Grouped(verdicts); len(groups) != 2 || groups[1].Subject() != "s, s, s, s, s and 1995 more on a" {
		t.Errorf("got %+v", groups)
	}
}
