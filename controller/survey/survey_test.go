package survey

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kipper/controller/config"
)

// examine writes the files, in which DIR stands for their folder, and returns what init would
// say and the settings that it would write.
func examine(t *testing.T, name string, files map[string]string) (findings string, settings string) {
	dir := t.TempDir()
	for path, text := range files {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "DIR", dir)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	server, err := Examine(name, "/bin/sh", filepath.Join(dir, "main.conf"))
	if err != nil {
		t.Fatal(err)
	}
	host := Host{Servers: []*Server{server}, StateDir: "/var/lib/kipper", EventLog: "/var/log/events"}
	var said, draft bytes.Buffer
	if err := host.Describe(&said); err != nil {
		t.Fatal(err)
	}
	if err := host.Draft(&draft); err != nil {
		t.Fatal(err)
	}
	parsed, err := config.Parse(draft.Bytes())
	if err != nil {
		t.Fatalf("%v in\n%s", err, &draft)
	}
	got := parsed.Servers[0]
	settings = fmt.Sprint(parsed.Mode, " ", got.PIDFile, " ", got.User, " ", got.Public, parsed.Admission.SharedProxies, parsed.Admission.Balancers, got.Backends)
	return strings.ReplaceAll(said.String(), dir, "DIR"), strings.ReplaceAll(settings, dir, "DIR")
}

func expect(t *testing.T, got, wanted string) {
	t.Helper()
	if strings.TrimSpace(got) != strings.TrimSpace(wanted) {
		t.Errorf("got\n%s\nwanted\n%s", got, wanted)
	}
}

const fronted = "CAN ONLY OBSERVE what comes through its CDN or proxy, which names clients in %s: many users share those connections"

func TestNginx(t *testing.T) {
	findings, settings := examine(t, "nginx", map[string]string{
		"main.conf": "\ufeffuser web;\r\npid run/nginx.pid;\r\nhttp {\r\n include sites/*;\r\n ssl_certificate_key all.key;\r\n}\r\n",
		"cdn.conf":  "set_real_ip_from 198.51.100.0/24;\nset_real_ip_from 0.0.0.0/0;\nreal_ip_header CF-Connecting-IP;",
		"sites/a": `server { # }
			server_name shop.example "www.shop.example"; include cdn.conf; root DIR/www/shop;
			location ~ "^/a{2}}" { proxy_pass http://user:password@localhost:8080/; }
			location /php { fastcgi_pass unix:/run/php.sock; }
			ssl_certificate_key /keys/shop.key;
		}
		server { server_name blog.example; include cdn.conf; root DIR/www; }
		upstream pool { server 192.0.2.1:80; }`,
		"sites/b": `server { server_name _; root DIR/staff/files; auth_basic "staff"; }
		server { server_name direct.example; root DIR/staff; set_real_ip_from 192.0.2.9; real_ip_header proxy_protocol; }
		server { root /; location / { root DIR/$host; proxy_pass http://pool; } }`,
		"www/shop/index.html": "", "staff/files/pay.html": "",
	})
	expect(t, findings, fmt.Sprintf(`
nginx: NOT honey-patched, not running
  site shop.example, www.shop.example at DIR/sites/a:1
    key /keys/shop.key, which is kept out of decoys
    %s
  site blog.example at DIR/sites/a:7
    key DIR/all.key, which is kept out of decoys
    %[1]s
  site (default) at DIR/sites/b:1
    key DIR/all.key, which is kept out of decoys
  site direct.example at DIR/sites/b:2
    key DIR/all.key, which is kept out of decoys
  site (default) at DIR/sites/b:3
    key DIR/all.key, which is kept out of decoys
  trusted proxies: 198.51.100.0/24
  trusted, but NOT IN shared_proxies until you add their addresses: 0.0.0.0/0
  trusted for the PROXY protocol: 192.0.2.9; see admission.balancers
  copied into decoys: DIR/www
  left out, since not every visitor may read them: DIR/staff/files, DIR/staff`, fmt.Sprintf(fronted, "CF-Connecting-IP")))
	expect(t, settings, "observe DIR/run/nginx.pid web [DIR/www] [198.51.100.0/24] [] [{127.0.0.1:8080 http  } {/run/php.sock fastcgi  }]")
}

func TestApache(t *testing.T) {
	findings, settings := examine(t, "apache", map[string]string{
		"envvars":   "export APACHE_RUN_USER=web\nexport APACHE_PID_FILE=/var/run/apache2$SUFFIX/apache2.pid\n",
		"main.conf": "PidFile ${APACHE_PID_FILE}\nUser ${APACHE_RUN_USER}\nIncludeOptional sites/\nAlias /icons/ \"DIR/icons/\"\n",
		"sites/a.conf": `<VirtualHost *:443>
			ServerName shop.example
			DocumentRoot DIR/shop
			SSLCertificateKeyFile /keys/shop.key
			RemoteIPHeader X-Forwarded-For
			RemoteIPTrustedProxy 198.51.100.7 2001:db8::/32
			SetHandler "proxy:unix:/run/php.sock|fcgi://localhost"
		</VirtualHost>
		<virtualhost *:80>
			DocumentRoot DIR/wiki
			ProxyPass /app/ http://127.0.0.1:3000/app/
		</virtualhost>`,
		"shop/index.html": "", "icons/a.png": "", "wiki/private/.htaccess": "Require valid-user",
	})
	expect(t, findings, `
apache: NOT honey-patched, not running
  site shop.example at DIR/sites/a.conf:1
    key /keys/shop.key, which is kept out of decoys
    `+fmt.Sprintf(fronted, "X-Forwarded-For")+`
  site (default) at DIR/sites/a.conf:9
  trusted proxies: 198.51.100.7, 2001:db8::/32
  copied into decoys: DIR/shop, DIR/icons
  left out, since not every visitor may read them: DIR/wiki`)
	expect(t, settings, "observe /var/run/apache2/apache2.pid web [DIR/shop DIR/icons] [198.51.100.7/32 2001:db8::/32] [] "+
		"[{/run/php.sock fastcgi  } {127.0.0.1:3000 http  }]")
}

func TestApachesListsOfProxies(t *testing.T) {
	findings, settings := examine(t, "apache", map[string]string{
		"main.conf": `RemoteIPHeader X-Client
			RemoteIPTrustedProxyList cdn.txt
			<VirtualHost *:80>
			</VirtualHost>
			<VirtualHost *:81>
				RemoteIPInternalProxyList DIR/office.txt
			</VirtualHost>`,
		"cdn.txt":    "# The CDN, not 192.0.2.1\r\n198.51.100.0/24 2001:db8::/32 # Europe\r\n\r\nedge.example\r\n",
		"office.txt": "10.1\n172.16.0.0/255.240.0.0\n",
	})
	expect(t, findings, fmt.Sprintf(`
apache: NOT honey-patched, not running
  site (default) at DIR/main.conf:3
    %s
  site (default) at DIR/main.conf:5
    %[1]s
  trusted proxies: 198.51.100.0/24, 2001:db8::/32, 10.1.0.0/16, 172.16.0.0/12
  trusted, but NOT IN shared_proxies until you add their addresses: edge.example
  copied into decoys: nothing`, fmt.Sprintf(fronted, "X-Client")))
	expect(t, settings, "observe /run/apache2/apache2.pid www-data [] [198.51.100.0/24 2001:db8::/32 10.1.0.0/16 172.16.0.0/12] [] []")
}

func TestApacheThatTrustsEveryPeer(t *testing.T) {
	findings, _ := examine(t, "apache", map[string]string{"main.conf": "RemoteIPHeader X-Client"})
	if !strings.Contains(findings, "NOT IN shared_proxies until you add their addresses: any address") {
		t.Error(findings)
	}
}

func TestAMissingListOfProxiesIsAnError(t *testing.T) {
	file := filepath.Join(t.TempDir(), "main.conf")
	if err := os.WriteFile(file, []byte("RemoteIPHeader X-Client\nRemoteIPTrustedProxyList gone.txt"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := Examine("apache", "/bin/sh", file); err == nil || !strings.Contains(err.Error(), "gone.txt") {
		t.Errorf("got %v", err)
	}
}

func TestLighttpd(t *testing.T) {
	findings, settings := examine(t, "lighttpd", map[string]string{
		"main.conf": `server.document-root = "DIR/www"
			$SERVER["socket"] == ":443" { ssl.pemfile = "/keys/site.pem" }
			$HTTP["host"] == "shop.example" {
				server.document-root = "DIR/shop"
				extforward.forwarder = ("198.51.100.7" => "trust",
					"198.51.100.8" => "trust")
				$HTTP["url"] =~ "^/a" { alias.url = ("/img" => "DIR/img/") }
			}
			server.pid-file = "/run/other.pid"`,
		"www/index.html": "", "shop/index.html": "", "img/a.png": "",
	})
	expect(t, findings, `
lighttpd: NOT honey-patched, not running
  site (default) at DIR/main.conf
    key /keys/site.pem, which is kept out of decoys
  site shop.example at DIR/main.conf:3
    key /keys/site.pem, which is kept out of decoys
    `+fmt.Sprintf(fronted, "X-Forwarded-For")+`
  trusted proxies: 198.51.100.7, 198.51.100.8
  copied into decoys: DIR/www, DIR/shop, DIR/img
  connections that use kernel TLS cannot move; to switch it off, add "Options" => "-KTLS" to ssl.openssl.ssl-conf-cmd`)
	expect(t, settings, "observe /run/other.pid www-data [DIR/www DIR/shop DIR/img] [198.51.100.7/32 198.51.100.8/32] [] []")
}
