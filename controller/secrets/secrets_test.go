package secrets

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"kipper/controller/config"
	"kipper/decoy-images/honey"
)

// In these files every credential, and nothing else, starts with "s3cret".
var samples = map[string]string{
	"nginx": `
		# proxy_set_header X-Api-Key commented-out;
		server_tokens off; auth_basic "Staff only"; ssl_certificate_key key.pem;
		proxy_pass http://user:s3cret-url@backend/; fastcgi_pass backend;
		proxy_cache_key "$scheme$host-pages"; proxy_set_header Authorization $http_authorization;
		proxy_set_header Authorization "Bearer s3cret-bearer";
		proxy_set_header
			X-Api-Key s3cret-header;
		fastcgi_param DB_PASSWORD 's3cret;quoted'; set $api_token s3cret-variable;
		map $http_x_api_key $client { default nobody; "s3cret-map" partner; }
		if ($arg_token != s3cret-if) { return 403; }
		secure_link_md5 "$secure_link_expires$uri s3cret-link";
		proxy_pass https://api.example/v1?page=1&access_token=s3cret-query;`,
	"apache": `
		# SetEnv DB_PASSWORD commented-out
		SSLCertificateKeyFile /etc/ssl/private/site.key
		AuthType Basic
		SetEnv DB_PASS s3cret#env
		RequestHeader set Authorization "Basic s3cretAAAA==" early
		AuthLDAPBindPassword \
			"s3cret ldap"
		SessionCryptoPassphrase s3cret-new s3cret-old
		ProxyPass /app ajp://localhost:8009/app secret=s3cret-ajp timeout=5
		DBDParams "host=db,user=web,pass=s3cret-dbd"`,
	"lighttpd": `
		ssl.privkey = "/etc/lighttpd/key.pem" # password = "commented-out"
		auth.backend.ldap.bind-pw = "s3cret-ldap"
		setenv.add-environment += ("APP_ENV" => "production", "APP_SECRET" =>
			"s3cret-env", "MAIL_PASSWORD" => "s3cret\"mail")
		vhostdb.mysql = ( "user" => "webuser", "password" => "s3cret-db" )`,
}

var wanted = map[string][]string{
	"nginx":    {"s3cret-bearer", "s3cret-header", "s3cret-if", "s3cret-link", "s3cret-map", "s3cret-query", "s3cret-url", "s3cret-variable", "s3cret;quoted"},
	"apache":   {"s3cret ldap", "s3cret#env", "s3cret-ajp", "s3cret-dbd", "s3cret-new", "s3cret-old", "s3cretAAAA=="},
	"lighttpd": {"s3cret\"mail", "s3cret-db", "s3cret-env", "s3cret-ldap"},
}

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func scan(t *testing.T, finder *Finder, environment ...[]byte) (values []string) {
	found, err := finder.Scan(environment)
	if err != nil {
		t.Fatal(err)
	}
	for _, credential := range found {
		values = append(values, credential.Real)
	}
	return slices.Sorted(slices.Values(values))
}

func TestCredentialsInIncludedFiles(t *testing.T) {
	for server, sample := range samples {
		dir := t.TempDir()
		write(t, dir, "sites/one.conf", sample)
		include := map[string]string{"nginx": "include sites/*;", "apache": "IncludeOptional sites/", "lighttpd": `include "sites/*.conf"`}
		main := config.Server{Name: server, ConfigFile: write(t, dir, "main.conf", "\ufeff"+include[server]+"\r\n")}
		if got := scan(t, NewFinder(main, config.Secrets{}, honey.Seed{})); !slices.Equal(got, wanted[server]) {
			t.Errorf("%s: got %q", server, got)
		}
	}
}

func TestListedAndRotatedCredentials(t *testing.T) {
	dir := t.TempDir()
	server := config.Server{Name: "nginx", ConfigFile: write(t, dir, "main.conf", "set $licence LIC-1234; set $token first-token;")}
	finder := NewFinder(server, config.Secrets{
		Values:   []string{"listed"},
		Files:    []string{write(t, dir, "env", "# comment\r\nexport DB=\"from-file\"\r\nYWJjZA==\r\n")},
		Patterns: []config.Pattern{{Regexp: regexp.MustCompile(`LIC-(\d+)`)}},
	}, honey.Seed{})
	scan(t, finder, []byte("HOME=/root"), []byte("REDIS_URL=redis://:in-environment@cache"))
	write(t, dir, "main.conf", "set $token second-token;")
	want := []string{"1234", "YWJjZA==", "first-token", "from-file", "in-environment", "listed", "second-token"}
	if got := scan(t, finder); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
