"""What a security team has: a site, its console and every kind of output."""

import contextlib
import subprocess
import urllib.error
import urllib.request
from types import SimpleNamespace

from harness.host import wait_for
from harness.network import ip, new_network
from harness.sinks import Rsyslog, Webhook
from harness.site import Site

SERVER = "198.19.0.1"


@contextlib.contextmanager
def site_with_outputs(tmp_path_factory):
    """All of it runs in a network of its own."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(new_network())
        ip(f"address add {SERVER}/32 dev lo", "route add local 198.18.0.0/16 dev lo")
        team = SimpleNamespace(
            secured=stack.enter_context(Rsyslog(tmp_path_factory.mktemp("tls"), tls=True)),
            plain=stack.enter_context(Rsyslog(tmp_path_factory.mktemp("tcp"), tls=False)),
            webhook=stack.enter_context(Webhook()),
            file=tmp_path_factory.mktemp("log") / "events.jsonl",
        )
        settings = [
            'node = "web-1"\nheartbeat = "1s"\ndecoys.warm = 2\nmetrics.listen = "127.0.0.1:0"\n',
            team.secured.output(),
            team.plain.output(threshold="interaction"),
            team.webhook.output("/json", "heartbeats = true"),
            team.webhook.output("/slack", 'format = "slack"'),
            f'[[output]]\ntype = "file"\npath = "{team.file}"',
        ]
        addresses = "--address=127.0.0.1", f"--address={SERVER}"
        team.site = stack.enter_context(Site("apache", *addresses, "--settings", "".join(settings)))
        team.console = team.site.command("console").stdout.strip()
        yield team


def sent_of(told, read):
    """An incident's events at an output, once the last has come."""

    def complete():
        own = [each for each in read() if each["kipper"].get("incident") == told["id"]]
        return own and own[-1]["event"]["action"] == "end" and own

    return wait_for(complete, "the incident's last event")


def fetch(url, token=None, method="GET"):
    request = urllib.request.Request(url, method=method)
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.status, answer.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def tell_controller(site, path):
    socket = ["--unix-socket", site.dir / "state/admin.sock", "--noproxy", "*"]
    subprocess.run(["curl", "-sf", "-XPOST", *socket, f"http://controller{path}"], check=True)
