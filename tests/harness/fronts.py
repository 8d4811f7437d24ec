"""Real HTTP proxies that pool their connections to a demo site, and name each client."""

import contextlib
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.client import Connection
from harness.debian import unpacked
from harness.host import wait_for
from harness.site import TOP

# Each proxy adds this, as a CDN does to show its origin where a request comes from.
ORIGIN_KEY = "the-proxys-own-key-7f3a9c"

HAPROXY = """
defaults
    mode http
    timeout connect 20s
    timeout client 60s
    timeout server 60s
listen front
    bind 127.0.0.1:{port}
    http-reuse always
    option forwardfor
    http-request set-header X-Origin-Key {key}
    server site 127.0.0.1:{site_port} maxconn 4
"""
NGINX = """
daemon off;
pid {folder}/pid;
error_log {folder}/log;
events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    upstream site {{ server 127.0.0.1:{site_port}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://site;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_set_header X-Origin-Key {key};
        }}
    }}
}}
"""
VARNISH = """
vcl 4.1;
backend site {{ .host = "127.0.0.1"; .port = "{site_port}"; }}
sub vcl_backend_fetch {{ set bereq.http.X-Origin-Key = "{key}"; }}
"""
CACHE_EVERYTHING = """
sub vcl_recv {{ if (req.method == "GET" || req.method == "HEAD") {{ return (hash); }} }}
sub vcl_backend_response {{ set beresp.ttl = 1h; set beresp.do_esi = true; return (deliver); }}
"""
CONFIGS = {
    "haproxy": HAPROXY,
    "nginx": NGINX,
    "varnish": VARNISH,
    "caching varnish": VARNISH + CACHE_EVERYTHING,
}


def command_for(kind, config, port):
    if kind == "nginx":
        return [TOP / "build/lib/kipper/servers/nginx-stock/sbin/nginx", "-c", config], None
    root, environment = unpacked(kind.removeprefix("caching "))
    if kind == "haproxy":
        return [root / "usr/sbin/haproxy", "-db", "-f", config], environment
    options = ["-F", "-jnone", "-Tnone", f"-a127.0.0.1:{port}", f"-n{config.parent}/varnish"]
    return [root / "usr/sbin/varnishd", *options, "-f", config], environment


class Front:
    def __init__(self, kind, site):
        self.kind, self.site_port = kind, site.summary["http_port"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def __enter__(self):
        with contextlib.ExitStack() as self.resources:
            folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
            folder.chmod(0o755)
            config = folder / "config"
            config.write_text(
                CONFIGS[self.kind].format(folder=folder, key=ORIGIN_KEY, **vars(self))
            )
            command, environment = command_for(self.kind, config, self.port)
            self.process = self.resources.enter_context(subprocess.Popen(command, env=environment))
            self.resources.callback(self.process.terminate)
            wait_for(self.answers, self.kind)
            self.resources = self.resources.pop_all()
        return self

    def __exit__(self, *_):
        self.resources.close()

    def answers(self):
        assert self.process.poll() is None, f"{self.kind} has ended"
        with contextlib.suppress(ConnectionRefusedError), self.connect() as connection:
            return connection.request("GET /dav/a.txt").status == 200

    def connect(self, source=None):
        return Connection("127.0.0.1", self.port, source=source)
