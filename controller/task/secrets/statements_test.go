package secrets

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver"
	"kipper/controller/monitor/worker"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
)

// In these every value that must go holds "s3cret" or "Zx9Qk", and every word with "keep" in it must stay.
var samplesOf = map[string]string{
	"nginx": `http { server {
		server_name keep.example; root /var/www/keepshop/pages; set $site keepshop; set $name keep.example;
		auth_basic "keep out"; proxy_cache_key "$scheme$host-keep"; fastcgi_pass keep_backend;
		proxy_pass http://user:s3cret-url@keep_backend/; proxy_pass https://api.example/keep?page=1&access_token=s3cret-query;
		proxy_set_header Authorization $http_authorization; proxy_set_header Authorization "Bearer s3cret-bearer";
		proxy_set_header X-Origin-Auth /s3cret; proxy_set_header X-Anything .s3cret; proxy_set_header X-Parts "${host}s3cret-a $uri s3cret-b";
		proxy_set_header Connection keep-alive; proxy_set_header Host keep.internal;
		fastcgi_param LICENCE 's3cret;quoted'; fastcgi_param SCRIPT_FILENAME /keep/index.php; set $any s3cret#set;
		add_header X-Debug s3cret-added always; add_header Content-Security-Policy "script-src keep 'sha256-q1W2e3R4t5Y6u7I8o9P0'";
		if ($arg_any != s3cret-if) { return 403; } if ( $http_x_any !~ "^(s3cret-one|s3cret-two)$" ) { return 403; }
		if ($request_uri ~ keep) { return 403; }
		secure_link_md5 "$secure_link_expires$uri s3cret-link"; location /keep/Zx9Qk2Lm7Pw4Rt8Vb3N { }
	}
	map $http_x_partner $client { default s3cret-default; s3cret-key s3cret-value; }
	map $uri $moved { /keep-old /keep-new; /keep-other https://keep.example/?token=s3cret-moved; } }`,
	"apache": `SetEnv ANY s3cret#env
		RequestHeader set Authorization "Basic s3cretAAAA==" early
		Header always edit X-Any keep "s3cret \"quoted\"" env=keep
		Header set Cache-Control "keep, max-age=5"
		AuthLDAPBindPassword "s3cret ldap"
		SessionCryptoPassphrase s3cret-new s3cret-old
		ProxyPass /keep ajp://localhost:8009/app secret=s3cret-ajp timeout=5
		DBDParams "host=keep,pass=s3cret-dbd"
		SetEnvIf X-Any "^s3cret-if$" any=s3cret-set
		SetEnvIf User-Agent keep robot
		RewriteCond %{HTTP:X-Any} !=s3cret-cond
		RewriteCond %{QUERY_STRING} keep
		RewriteRule ^/keep - [E=ANY:s3cret-flag,L]
		<If "%{HTTP:X-Any} != 's3cret-expr'">
		php_value any s3cret-php
		UnknownDirective keep Zx9Qk2Lm7Pw4Rt8Vb3N`,
	"lighttpd": `var.any = "s3cret-var"
		var.site = "keepshop"
		server.document-root = "/var/www/keepshop"
		auth.backend.ldap.bind-pw = "s3cret-ldap"
		setenv.add-environment = ("APP_ENV" => "production", "ANY" => "s3cret\"env")
		vhostdb.mysql = ("user" => "keep", "password" => "s3cret-db")
		fastcgi.server = (".php" => (("bin-environment" => ("ANY" => "s3cret-bin"))))
		$REQUEST_HEADER["X-Any"] != "s3cret-header" { url.access-deny = ("") }
		$HTTP["url"] =~ "^/keep" { dir-listing.activate = "enable" }`,
}

func learned(t *testing.T, server, text string) (*Finder, *serverconf.Config) {
	dump := map[string]string{"apache": "# 1:\n" + strings.ReplaceAll(text, "\n", "\n# 2:\n"), "lighttpd": "config {\n" + text + "\n}"}
	kind, _ := webserver.Named(server)
	configuration, err := kind.Parse(write(t, t.TempDir(), "main.conf", text), serverconf.Dump{Output: dump[server]})
	if err != nil {
		t.Fatal(err)
	}
	finder := newFinder(config.Secrets{})
	if err := finder.learnConfig(configuration.Layout()); err != nil {
		t.Fatal(err)
	}
	return finder, configuration
}

func TestEveryLiteralIsReplacedUnlessItIsKnownToBeHarmless(t *testing.T) {
	mustGo := regexp.MustCompile(`s3cret|Zx9Qk`)
	for server, sample := range samplesOf {
		finder, configuration := learned(t, server, sample)
		texts := finder.texts()
		for _, statement := range configuration.Statements {
			before := strings.Join(statement.Words, "\x00")
			after := []byte(before)
			texts.Replace(after)
			// A variable's own copy of a folder's name goes, and the folder stays.
			isVariable := statement.Last() == "keepshop"
			if mustGo.Match(after) || (bytes.Count(after, []byte("keep")) != strings.Count(before, "keep")) != isVariable {
				t.Errorf("%s: %q became %q", server, before, after)
			}
		}
	}
}

func TestTheFormsInWhichServersHoldAValueAreReplacedToo(t *testing.T) {
	for form, source := range map[string][2]string{
		"mixed-case-key":                   {"nginx", "map $http_x_key $a { Mixed-Case-Key 1; }"},
		"\x1dp\x1da\x1d.\x1ds\x1ds\x1d1":   {"nginx", `if ($http_x_key ~ "^pa\.ss1$") { }`},
		`with \"quotes\" and \\ backslash`: {"apache", `SetEnv A "with \"quotes\" and \\ backslash"`},
	} {
		finder, _ := learned(t, source[0], source[1])
		if len(finder.texts().Replace([]byte(form))) == 0 {
			t.Errorf("%q is left", form)
		}
	}
}

func TestContentCarriesNoCredential(t *testing.T) {
	finder, _ := learned(t, "nginx", "set $api_key Zx9Qk2Lm7Pw4Rt8Vb3N; set $password wordpress; set $company Example-shop;")
	filter := finder.contentFilter()
	page := []byte("Example-shop uses Zx9Qk2Lm7Pw4Rt8Vb3N")
	if filter.ReplaceGenerated(page); filter.SecretIn(page) != "" || !bytes.HasPrefix(page, []byte("Example-shop uses ")) {
		t.Errorf("got %q", page)
	}
	page = []byte("Proudly powered by wordpress")
	if filter.ReplaceGenerated(page); !bytes.HasSuffix(page, []byte("wordpress")) || !strings.HasSuffix(filter.SecretIn(page), "main.conf:1") {
		t.Errorf("got %q, which holds %q", page, filter.SecretIn(page))
	}
	key := `{"key": "-----BEGIN PRIVATE KEY-----\n` + strings.Repeat("A", 64)
	if filter.SecretIn([]byte(key)) == "" || filter.SecretIn([]byte("A file starts with -----BEGIN PRIVATE KEY----- and")) != "" {
		t.Error("a key is not told from a mention of one")
	}
}

func TestOnlyUntouchedFilesLookUnchanged(t *testing.T) {
	for name, change := range map[string]func(main, listed string) error{
		"an edit":             func(main, _ string) error { return os.WriteFile(main, []byte("user someone-else;"), 0o600) },
		"a listed file going": func(_, listed string) error { return os.Remove(listed) },
	} {
		main, listed := write(t, t.TempDir(), "nginx.conf", "user www-data;"), write(t, t.TempDir(), "listed", "value")
		// This program's dump is empty, which is nginx's for a file that includes no other.
		server := &production.Server{Server: config.Server{Name: "nginx", Executable: "/bin/true", ConfigFile: main}, Running: &worker.Server{}}
		finder := NewFinder(server, config.Secrets{Files: []string{listed}}, honey.Seed{})
		holds := func(finds calls.Finds) bool { return finds.Listed.Holds() && server.Running.Holds(finds.Config) }
		if holds(calls.Finds{}) {
			t.Error("before any reading: it looks unchanged")
		}
		known := must(linux.Memfd("known"))
		finds, err := finder.Search(true, []*os.File{known, known})
		if err != nil || !holds(finds) {
			t.Errorf("after a reading: it looks changed; got %v", err)
		}
		if err := change(main, listed); err != nil || holds(finds) {
			t.Errorf("after %s: it looks unchanged; got %v", name, err)
		}
	}
}
