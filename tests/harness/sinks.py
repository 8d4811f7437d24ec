"""Where a controller's events go in tests: a real rsyslog, and a webhook. Both are on loopback."""

import contextlib
import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness.debian import unpacked
from harness.host import wait_for

RSYSLOG = """
global(workDirectory="{dir}" defaultNetstreamDriverCAFile="{dir}/cert.pem"
       defaultNetstreamDriverCertFile="{dir}/cert.pem" defaultNetstreamDriverKeyFile="{dir}/key.pem")
module(load="imtcp" {driver})
template(name="parsed" type="string"
         string="%protocol-version% %syslogseverity-text% %hostname% %app-name% %msgid% %msg%\\n")
ruleset(name="received" parser="rsyslog.rfc5424") {{
    action(type="omfile" file="{dir}/received" template="parsed")
}}
input(type="imtcp" address="127.0.0.1" port="{port}" ruleset="received")
action(type="omfile" file="{dir}/own.log")
"""
MUTUAL_TLS = 'streamDriver.name="gtls" streamDriver.mode="1" streamDriver.authMode="x509/certvalid"'


def whole_lines(path):
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


class Rsyslog:
    """It takes the standard ports, so use it inside a network namespace."""

    def __init__(self, folder, tls):
        self.dir, self.tls, self.process = folder, tls, None
        self.port = 6514 if tls else 601
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=siem"
        files = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        command = f"openssl {request} {files}".split()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        settings = RSYSLOG.format(dir=folder, port=self.port, driver=MUTUAL_TLS * tls)
        (folder / "rsyslog.conf").write_text(settings)

    def output(self, threshold="probe"):
        table = f'[[output]]\ntype = "syslog"\naddress = "127.0.0.1:{self.port}"\n'
        files = {"ca_file": "cert.pem", "cert_file": "cert.pem", "key_file": "key.pem"}
        if self.tls:
            table += "tls = true\n" + "".join(f'{k} = "{self.dir / v}"\n' for k, v in files.items())
        return table + f'threshold = "{threshold}"\n'

    def __enter__(self):
        def listening():
            assert self.process.poll() is None, "rsyslog has ended"
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        root, environment = unpacked("rsyslog", "rsyslog-gnutls")
        modules = root / "usr/lib/x86_64-linux-gnu/rsyslog"
        options = ["-n", "-iNONE", f"-M{modules}", f"-f{self.dir}/rsyslog.conf"]
        self.process = subprocess.Popen([root / "usr/sbin/rsyslogd", *options], env=environment)
        wait_for(listening, "rsyslog")
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)

    def raw(self):
        return whole_lines(self.dir / "received")

    def messages(self):
        """Each message's header as rsyslog parsed it, and its JSON."""
        fields = (line.decode().split(" ", 5) for line in self.raw())
        return [(header, json.loads(text)) for *header, text in fields]

    def events(self):
        return [event for _, event in self.messages()]


class Webhook:
    """Keeps what is posted to each path. `answers` are the statuses of the next requests."""

    def __init__(self):
        self.posts, self.answers, self.headers = [], [], {}
        webhook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = webhook.answers.pop(0) if webhook.answers else 200
                if status == 200:
                    webhook.headers[self.path] = self.headers
                    webhook.posts.append((self.path, body, time.monotonic()))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self.server = HTTPServer(("127.0.0.1", 0), Handler)

    def output(self, path, more=""):
        url = f"http://127.0.0.1:{self.server.server_port}{path}"
        return f'[[output]]\ntype = "webhook"\nurl = "{url}"\ngroup = "100ms"\nper_minute = 600\n{more}\n'

    def raw(self, path):
        return [body for posted, body, _ in self.posts if posted == path]

    def bodies(self, path):
        return [json.loads(body) for body in self.raw(path)]

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
