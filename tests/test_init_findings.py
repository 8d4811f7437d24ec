"""What `kipper init` makes of configurations that the real servers accept."""

import subprocess
import tomllib

import pytest

from harness.site import TOP, kipper

SERVERS = TOP / "build/lib/kipper/servers"
PROGRAMS = {"nginx": "nginx", "apache": "apache2", "lighttpd": "lighttpd"}
FRONTED = "behind a CDN or proxy, which names clients in {}: probes that come through it are lent, not moved"
APACHE = "ServerRoot DIR\nServerName main.example\nErrorLog /dev/null\nListen 80\n" + "".join(
    f"LoadModule {name}_module {SERVERS}/apache-stock/modules/mod_{name}.so\n"
    for name in ("mpm_event", "alias", "macro", "proxy", "proxy_balancer", "remoteip", "ssl")
)
NGINX = "events { }\npid DIR/nginx.pid;\nerror_log /dev/null;\n"
NGINX_HTTP = "access_log off;" + "".join(
    f"{kind}_temp_path /tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
).replace("/tmp", "DIR/tmp")


@pytest.fixture
def examine(tmp_path):
    """Writes files, in which DIR stands for their folder. Returns init's findings and settings."""

    def run(server, files, check=True):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if content.startswith("-> "):
                (tmp_path / name).symlink_to(content[3:])
            else:
                (tmp_path / name).write_text(content.replace("DIR", str(tmp_path)))
        program = SERVERS / f"{server}-stock/sbin" / PROGRAMS[server]
        flags = [
            "--server",
            server,
            "--executable",
            program,
            "--server-config",
            tmp_path / "main.conf",
        ]
        done = kipper("init", "--dry-run", *flags, check=check)
        settings = tomllib.loads(done.stdout.replace(str(tmp_path), "DIR"))
        return done.stderr.replace(str(tmp_path), "DIR"), settings

    key = [
        "-newkey",
        "ed25519",
        "-nodes",
        "-keyout",
        "site.key",
        "-out",
        "site.pem",
        "-subj",
        "/CN=a",
    ]
    subprocess.run(["openssl", "req", "-x509", *key], cwd=tmp_path, check=True, capture_output=True)
    return run


def sites(said):
    return [
        line.split(" at ")[0].removeprefix("  site ")
        for line in said.splitlines()
        if line.startswith("  site ")
    ]


def backends(settings):
    return {each["address"]: each["protocol"] for each in settings["server"][0].get("backend", [])}


def test_nginx_reads_its_own_includes(examine):
    def site(name):
        return f"server {{ listen 8080; server_name {name}; }}\n"

    said, _ = examine(
        "nginx",
        {
            "main.conf": f"{NGINX}http {{ {NGINX_HTTP} include conf.d/[!_]*.conf; include sites/*; }}",
            "conf.d/on.conf": site("on"),
            "conf.d/_off.conf": site("off"),
            "sites/.default.conf": site("hidden"),
            "sites/.#site": "-> root@web.1234",
            "sites/masked": "-> /dev/null",
            "sites/pasted": f"{site('first')}\n# configuration file DIR/conf.d/_off.conf:\n{site('second')}",
        },
    )
    assert sites(said) == ["on", "first", "second"]


def test_nginx(examine):
    said, settings = examine(
        "nginx",
        {
            "main.conf": f"""user www-data;\r\n{NGINX}http {{ {NGINX_HTTP}
                ssl_certificate site.pem; ssl_certificate_key site.key; include sites; }}
                """,
            "cdn.conf": "set_real_ip_from 198.51.100.0/24; set_real_ip_from 0.0.0.0/0; real_ip_header CF-Connecting-IP;",
            "sites": r"""server { # }
                    listen 443 ssl; server_name shop.example "www.shop.example"; include cdn.conf; root html/shop; allow all;
                    location ~ ^/a\{2 { proxy_pass http://pool; } location /b#c { fastcgi_pass unix:/run/php.sock; }
                }
                server { server_name blog.example; set $base DIR/blog; root $base/www; set_real_ip_from 192.0.2.9; real_ip_header proxy_protocol; }
                server { listen 127.0.0.1:81; root DIR/$arg_site;
                    location / { proxy_pass http://$arg_to; }
                    location /a { uwsgi_pass 127.0.0.1:9; } }
                upstream pool { server 192.0.2.1; server unix:/run/app.sock backup; }""",
        },
    )
    assert said.splitlines() == [
        "nginx: NOT honey-patched, not running",
        "  site shop.example, www.shop.example at DIR/sites:1",
        "    files from /usr/share/nginx/html/shop",
        "    key DIR/site.key, which is kept out of decoys",
        "    " + FRONTED.format("CF-Connecting-IP"),
        "  site blog.example at DIR/sites:5",
        "    files from DIR/blog/www",
        "    key DIR/site.key, which is kept out of decoys",
        "  site (default) at DIR/sites:6",
        "    key DIR/site.key, which is kept out of decoys",
        "  trusted proxies: 198.51.100.0/24",
        "  trusted, but NOT IN shared_proxies until you add their addresses: 0.0.0.0/0",
        "  trusted for the PROXY protocol: 192.0.2.9; see admission.balancers",
        "  not known to be public, so kept out of decoys: the site at DIR/sites:6, on 127.0.0.1:81",
        "  NOT UNDERSTOOD: DIR/sites:6: its folder depends on the request, so a decoy gets none of its files",
        "  NOT UNDERSTOOD: DIR/sites:7: its back end depends on the request, and gets no stand-in",
        "  NOT UNDERSTOOD: DIR/sites:8: no stand-in speaks its back end's protocol",
    ]
    assert backends(settings) == {
        "192.0.2.1:80": "http",
        "/run/app.sock": "http",
        "/run/php.sock": "fastcgi",
    }
    assert settings["admission"]["shared_proxies"] == ["198.51.100.0/24"]
    assert settings["server"][0]["pid_file"] == "DIR/nginx.pid"


def test_apache(examine):
    said, settings = examine(
        "apache",
        {
            "envvars": "export APACHE_RUN_USER=www-data\nexport APACHE_PID_FILE=DIR/run$SUFFIX/apache2.pid\n",
            "main.conf": APACHE
            + "Listen 443\nPidFile ${APACHE_PID_FILE}\nUser ${APACHE_RUN_USER}\nIncludeOptional sites/*.conf\n",
            "sites/a.conf": """Define NAME shop
                <VirtualHost *:443>
                    ServerName https://${NAME}.example:443
                    DocumentRoot www/${NAME}
                    SSLCertificateKeyFile site.key
                    RemoteIPHeader X-Forwarded-For
                    RemoteIPTrustedProxy 198.51.100.7 2001:db8::/32
                    SetHandler "proxy:unix:/run/php.sock|fcgi://localhost"
                </VirtualHost>
                <Macro Site $name>
                    <virtualhost *:80>
                        ServerName $name.example
                        DocumentRoot DIR/$name
                        ProxyPass /app/ balancer://pool/
                    </virtualhost>
                </Macro>
                Use Site wiki
                Use Site blog
                <Proxy balancer://pool>
                    BalancerMember http://127.0.0.1:3000
                </Proxy>
                <IfDefine NO>
                    <VirtualHost *:80>
                    </VirtualHost>
                </IfDefine>""",
            "sites/.hidden.conf": "<VirtualHost *:80>\n</VirtualHost>",
            "sites/gone.conf": "-> nowhere",
        },
    )
    assert said.splitlines() == [
        "apache: NOT honey-patched, not running",
        "  site shop.example at DIR/sites/a.conf:2",
        "    files from DIR/www/shop",
        "    key DIR/site.key, which is kept out of decoys",
        "    " + FRONTED.format("X-Forwarded-For"),
        "  site wiki.example at DIR/sites/a.conf:17",
        "    files from DIR/wiki",
        "  site blog.example at DIR/sites/a.conf:18",
        "    files from DIR/blog",
        "  trusted proxies: 198.51.100.7, 2001:db8::/32",
    ]
    assert backends(settings) == {"/run/php.sock": "fastcgi", "127.0.0.1:3000": "http"}
    assert settings["server"][0]["pid_file"] == "DIR/run/apache2.pid"


def test_apaches_lists_of_proxies(examine):
    said, settings = examine(
        "apache",
        {
            "main.conf": APACHE
            + """RemoteIPHeader X-Client
                RemoteIPTrustedProxyList cdn.txt
                <VirtualHost *:80>\n</VirtualHost>
                <VirtualHost *:81>\nRemoteIPInternalProxyList DIR/office.txt\n</VirtualHost>""",
            "cdn.txt": "# The CDN, not 192.0.2.1\r\n198.51.100.0/24 2001:db8::/32 # Europe\r\n\r\nlocalhost\r\n",
            "office.txt": "10.1\n172.16.0.0/255.240.0.0\n",
        },
    )
    assert "NOT IN shared_proxies until you add their addresses: localhost" in said
    assert settings["admission"]["shared_proxies"] == [
        "198.51.100.0/24",
        "2001:db8::/32",
        "10.1.0.0/16",
        "172.16.0.0/12",
    ]


def test_an_apache_that_trusts_every_peer(examine):
    said, _ = examine("apache", {"main.conf": APACHE + "RemoteIPHeader X-Client"})
    assert "NOT IN shared_proxies until you add their addresses: any address" in said


def test_a_missing_list_of_proxies_is_an_error(examine):
    said, settings = examine(
        "apache", {"main.conf": APACHE + "RemoteIPTrustedProxyList gone.txt"}, check=False
    )
    assert "DIR/gone.txt" in said
    assert not settings


def test_lighttpd(examine):
    said, settings = examine(
        "lighttpd",
        {
            "main.conf": r"""var.site = "shop"
                server.document-root = "/var/www/" + var.site + "/pages"
                server.pid-file = "/run/other.pid"
                $SERVER["socket"] == ":443" { ssl.engine = "enable"
                    ssl.pemfile = "/keys/site.pem" }
                $SERVER["socket"] == "127.0.0.1:81" { server.document-root = "/var/www/inner" }
                $HTTP["host"] == "a.example" { extforward.forwarder = ("198.51.100.7" => "trust") }
                else $HTTP["host"] =~ "^(www\.)?b\.example$" { include "DIR/b.conf" }
                else $HTTP["host"] =~ "[0-9]+" { }""",
            "b.conf": """server.document-root = "/var/www/b"
                proxy.server = ("" => (("host" => "127.0.0.1", "port" => 3000)))
                fastcgi.server = (".php" => ("local" => ("socket" => "/run/php.sock")))""",
        },
    )
    assert sites(said) == ["(default)", "(default)", "a.example", "b.example", "(default)"]
    roots = [line.split()[-1] for line in said.splitlines() if "files from" in line]
    assert roots[:4] == [
        "/var/www/shop/pages",
        "/var/www/inner",
        "/var/www/shop/pages",
        "/var/www/b",
    ]
    for expected in ("key /keys/site.pem", "on 127.0.0.1:81", "name is a pattern", "kernel TLS"):
        assert expected in said
    assert backends(settings) == {"127.0.0.1:3000": "http", "/run/php.sock": "fastcgi"}
    assert settings["admission"]["shared_proxies"] == ["198.51.100.7"]
    assert settings["server"][0]["pid_file"] == "/run/other.pid"
