"""A decoy's back ends are its own."""

import json
import re

import pytest

from harness.host import wait_for
from harness.site import SERVERS, Site


@pytest.mark.parametrize("server", SERVERS)
def test_stand_ins_answer_at_productions_addresses(server):
    with Site(server) as site, site.connect() as connection:
        for path in ("/app/ordinary", "/fcgi/ordinary"):
            assert b"production" in site.get(path).body
        site.enter_decoy(connection)
        for request in ("GET /app/trapped", "GET /fcgi/trapped", "POST /fcgi/trapped"):
            answer = connection.request(request, b"a=b" * 30_000 if "POST" in request else b"")
            assert (answer.status, answer.body) == (200, b"<p>Your basket is empty.</p>\n")
        assert site.backend_log().count("ordinary") == 2
        assert "trapped" not in site.backend_log()


def test_a_program_that_the_admin_names_answers_confined():
    def use_program(text):
        port = re.search(r"address = '127.0.0.1:(\d+)'\nprotocol = 'http'", text)[1]
        answer = (
            r"printf 'HTTP/1.0 200 OK\r\n\r\n'; id; grep -E 'Seccomp:|CapBnd' /proc/self/status"
        )
        program = f"while :; do ({answer}) | nc -N -l 127.0.0.1 {port}; done"
        return re.sub(
            r"protocol = 'http'\npage = .*\nprogram = ''",
            lambda _: f"program = {json.dumps(program)}",
            text,
        )

    with Site("nginx") as site:
        site.reconfigure(use_program)
        with site.connect() as connection:
            site.enter_decoy(connection)
            answer = wait_for(
                lambda: (each := connection.request("GET /app/x")).status == 200 and each,
                "the program",
            )
        assert answer.body.split() == [
            *b"uid=33(www-data) gid=33(www-data) groups=33(www-data)".split(),
            *b"CapBnd: 0000000000000000 Seccomp: 2".split(),
        ]


def test_a_stand_in_on_a_unix_socket_and_one_on_another_host():
    locations = """
        location /socket/ { proxy_pass http://unix:/run/php/app.sock; }
        location /remote/ { proxy_pass http://198.18.0.9:8080; }"""
    backends = """
        [[server.backend]]
        address = "/run/php/app.sock"
        protocol = "http"
        [[server.backend]]
        address = "198.18.0.9:8080"
        protocol = "http"
    """
    with Site("nginx", "--include", locations) as site:
        site.reconfigure(lambda text: text + backends)
        with site.connect() as connection:
            site.enter_decoy(connection)
            for path in ("/socket/", "/remote/"):
                answer = connection.request(f"GET {path}")
                assert (answer.status, answer.body) == (404, site.get("/nope").body)
