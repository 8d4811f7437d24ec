"""Other users' secrets pass through each covered module of Debian's, and stay out of a decoy.

The attacker uses each module first, and so comes to own whatever it makes on first use. Both test
builds of libhp keep every owned block, so nothing stays out only because no pointer led to it.
"""

import base64
import contextlib
import random
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import host, wordpress
from harness.builds import BUILD, KEEP_ALL, WATCH_WRITES, WriteLog, faults_among
from harness.client import request_bytes
from harness.leaks import Search
from harness.real_site import RealSite

PROPFIND = '<?xml version="1.0"?><propfind xmlns="DAV:"><prop><xMARK/></prop></propfind>'
POST_FORM = f"\n{wordpress.FORM}"


def basic_login(password):
    return base64.b64encode(f"staff:{password}".encode()).decode()


@dataclass
class Use:
    """A request through one module. MARK stands for the user's secret, and LOGIN for a password."""

    request: str
    body: str
    # Only the module gives these.
    status: int
    holds: str = ""
    port: int = 443

    def fill(self, mark, password):
        request = self.request.replace("MARK", mark).replace("LOGIN", basic_login(password))
        return f"{request}\nCookie: user={mark}", self.body.replace("MARK", mark)

    def send(self, connection, mark, password):
        answer = connection.request(*self.fill(mark, password))
        expected = {"status": self.status, "holds": self.holds.replace("MARK", mark)}
        assert answer.matches(expected), f"{self.request}: {answer}"

    def begin(self, connection, mark, password):
        """Leaves the request unfinished, so that the server must hold on to it."""
        connection.send(request_bytes(*self.fill(mark, password))[:-1])


NGINX = {
    "ngx_http_auth_pam_module": Use("POST /pam/MARK\nAuthorization: Basic LOGIN", "MARK", 200),
    "ngx_http_dav_ext_module": Use("PROPFIND /dav/?MARK\nDepth: 1", PROPFIND, 207),
    "ngx_http_dav_ext_module, its locks": Use("LOCK /dav/MARK", "", 201, "MARK"),
    "ngx_http_echo_module": Use("POST /echo/MARK", "MARK", 200, "MARKfrom"),
    "ngx_http_geoip2_module": Use("GET /place/MARK", "", 200, "from Loopback"),
    "ngx_http_subs_filter_module": Use("POST /subs/MARK", "MARK", 200, "wrote MARK"),
    "ngx_http_upstream_fair_module": Use("POST /fair/MARK", "MARK", 200, "said MARK"),
    "ngx_stream_module": Use("POST /MARK", "MARK", 200, "said MARK", port=9000),
    "ngx_stream_geoip2_module": Use("POST /MARK", "MARK", 200, "said MARK", port=9000),
}
APACHE = {
    "mod_expires": Use("GET /expires/?MARK", "", 200, "max-age=7777"),
    "mod_headers": Use("GET /headers/?MARK\nX-Say: MARK", "", 200, "MARK"),
    "mod_security2": Use("POST /security/?MARK" + POST_FORM, "say=MARK", 402),
    "mod_unique_id": Use("GET /unique/?MARK", "", 200, "'id "),
}
PHP = {"libphp": Use("POST /session.php?MARK" + POST_FORM, "say=MARK", 200, "said MARK")}
SITES = {
    "nginx": (NGINX, ["nginx-modules.sh"]),
    "apache+event": (APACHE, ["apache-wordpress.sh", "apache-modules.sh event"]),
    "apache+prefork": (APACHE | PHP, ["apache-wordpress.sh", "apache-modules.sh prefork"]),
}
PROBES = {
    "nginx": {
        "request": "GET /index.html\nRange: bytes=-17208,-9223372036854758792",
        "unfixed": {"status": 206},
    },
    "apache": {
        "request": "GET /icons/.%2e/.%2e/.%2e/.%2e/etc/passwd",
        "unfixed": {"status": 200, "holds": "root:x:0:0:"},
    },
}
OWN_MARK = "TheAttackersOwnMark"


class Users:
    """Each goes through one module, with a secret and an address of their own."""

    def __init__(self, site, uses, connections):
        self.site, self.uses, self.connections = site, uses, connections
        self.password = wordpress.login_password(site)
        self.chance, self.marks, self.addresses = random.Random(1), [], []

    def arrive(self, when):
        for module, use in self.uses.items():
            mark = base64.b32encode(self.chance.randbytes(20)).decode()
            connection = self.connections.enter_context(self.site.connect(use.port))
            self.marks.append((f"{module} {when}", mark.encode()))
            self.addresses.append(connection.address.encode())
            use.send(connection, mark, self.password)
            yield use, connection, mark

    def pass_through(self, when):
        for _, connection, _ in self.arrive(when):
            connection.close()

    def stay(self, when):
        for use, connection, mark in self.arrive(when):
            use.begin(connection, mark, self.password)


def over_https(uses):
    """Those that share a connection with a probe."""
    return {module: use for module, use in uses.items() if use.port == 443}


def use_every_module(attacker, uses):
    for use in over_https(uses).values():
        request, body = use.fill(OWN_MARK, "a wrong password")
        # PAM refuses that password, and a second lock is refused too.
        assert attacker.request(request, body).status in (use.status, 401, 423), request


def passwords(site, uses):
    """PHP reads the database's for the attacker too."""
    if "libphp" in uses:
        return [("the database password", wordpress.database_password(site))]
    if "ngx_http_auth_pam_module" in uses:
        return [("the users' password", basic_login(wordpress.login_password(site)).encode())]
    return []


def addresses_in(users, *dumps):
    return [address for address in users.addresses if any(address in dump for dump in dumps)]


@pytest.mark.parametrize("library", [KEEP_ALL, WATCH_WRITES])
@pytest.mark.parametrize("mode", SITES)
def test_secrets_that_pass_through_modules_stay_out(mode, library):
    uses, scripts = SITES[mode]
    server = mode.split("+")[0]
    with RealSite(server, *scripts) as site, contextlib.ExitStack() as connections:
        writes = WriteLog(site.root / "lib/x86_64-linux-gnu/libhp.so.1")
        site.install_kipper(BUILD / "lib" / library / "libhp.so.1")
        # The attacker sends cookies and passwords too, which otherwise keep it in production.
        site.switch_decoys_on(admission='browsers = "decoy"')
        [worker] = site.workers()
        loaded = Path(f"/proc/{worker}/maps").read_text()
        assert all(f"/{module.split(',')[0]}" in loaded for module in uses)

        # A worker of prefork has one connection at a time.
        users, concurrent = Users(site, uses, connections), "prefork" not in mode
        if not concurrent:
            users.pass_through("before")
        attacker = connections.enter_context(site.connect())
        use_every_module(attacker, uses)
        if concurrent:
            users.pass_through("before")
            users.stay("during")
            use_every_module(attacker, uses)

        secrets = passwords(site, uses)
        search = Search([*users.marks, *secrets, ("the attacker's own", OWN_MARK.encode())])
        production = host.memory(worker)
        decoy = site.enter_decoy(attacker, PROBES[server], [f"X-Mark: {OWN_MARK}"])
        received = site.memory_of(decoy)
        assert search.within(*received) == {"the attacker's own"}
        assert addresses_in(users, *received) == []
        if library == WATCH_WRITES:
            assert faults_among(writes.lines()) == []

        when = "during" if concurrent else "before"
        assert search.within(production) >= {*dict(secrets), *(f"{each} {when}" for each in uses)}
        assert addresses_in(users, production)


@pytest.mark.parametrize("mode", SITES)
def test_a_decoy_outlives_a_request_through_each_module(mode):
    uses, scripts = SITES[mode]
    server = mode.split("+")[0]
    with RealSite(server, *scripts) as site:
        site.install_kipper()
        site.switch_decoys_on()
        unanswered = []
        for module, use in over_https(uses).items():
            # A cookie or a password would end the decoy: they show somebody else on its connection.
            request = use.request.split("\nAuthorization")[0]
            with site.connect() as attacker:
                site.enter_decoy(attacker, PROBES[server])
                if not attacker.request(request, use.body).status:
                    unanswered.append(module)
        assert unanswered == []
