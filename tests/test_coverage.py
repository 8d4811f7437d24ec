"""`kipper patches coverage`, on the logs that the real servers write."""

import gzip
import json
import re

import pytest

from harness.host import wait_for
from harness.site import SERVERS, Site, kipper
from harness.traps import send

SENT = {
    "127.0.0.2": ["GET /.env", "GET //a/.env", "GET /.git/HEAD", "GET /index.html", "GET /unknown"],
    "127.0.0.3": [
        'GET /a.cgi\nUser-Agent: () { :;}; echo "a\\b"',
        "GET /unknown",
        "GET /x\x7f\u202e",
    ],
}
LINE = '198.18.0.1 - - [26/Dec/2026:10:00:00 +0000] "GET /.env HTTP/1.1" 404 5 "-" "curl"\n'


def coverage(*logs):
    return json.loads(kipper("patches", "coverage", "--json", *logs).stdout)


def rows(table, *fields):
    return {row["name"]: [row[field] for field in fields] for row in table}


@pytest.mark.parametrize("server", SERVERS)
def test_a_servers_own_log(server, tmp_path):
    combined = 'CustomLog logs/combined.log "%v:%p %h %l %u %t \\"%r\\" %>s %O \\"%{Referer}i\\" \\"%{User-Agent}i\\""'
    with Site(server, "--stock", *(["--include", combined] if server == "apache" else [])) as site:
        site.write({"www/.git/HEAD": "ref: refs/heads/main"})
        for source, requests in SENT.items():
            for request in requests:
                send(site, source, request)
        log = site.dir / ("logs/combined.log" if server == "apache" else "logs/access.log")
        wait_for(
            lambda: (
                site.get("/index.html") and len(re.findall(r"127.0.0.[23] ", log.read_text())) == 8
            ),
            "the log",
        )
        (tmp_path / "access.log.2.gz").write_bytes(gzip.compress(log.read_bytes()))

    found = coverage(tmp_path / "access.log.2.gz")
    assert rows(found["by_trap"], "requests", "answered") == {
        "dotenv": [2, 1],
        "shellshock": [1, 1],
    }
    assert rows(found["by_source"], "traps") == {
        "127.0.0.2": [["dotenv"]],
        "127.0.0.3": [["shellshock"]],
    }
    assert rows(found["answered_200"], "traps") == {"/.git/HEAD": [["git"]]}
    assert found["missed"][0] == {"name": "/unknown", "requests": 2, "answered": 0, "sources": 2}
    said = kipper("patches", "coverage", tmp_path / "access.log.2.gz").stdout
    assert "caught 3 from 2 sources" in said
    assert said.replace("\n", "").isprintable()


def test_several_logs_and_odd_lines(tmp_path):
    (tmp_path / "a").write_text("\ufeff" + LINE.replace("\n", "\r\n") + "\nnot a line\n")
    (tmp_path / "b").write_bytes(gzip.compress(LINE.replace("198.18.0.1", "2001:db8::1").encode()))
    (tmp_path / "empty").touch()
    found = coverage(*tmp_path.iterdir())
    assert (found["requests"], found["unread_lines"], found["caught"]["sources"]) == (2, 1, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no requests"),
        (b'{"json": 1}\n', "combined format"),
        (gzip.compress(LINE.encode())[:-9], "must be whole"),
    ],
    ids=["empty", "JSON", "cut short"],
)
def test_a_log_that_cannot_be_read_is_an_error(content, cause, tmp_path):
    (tmp_path / "log").write_bytes(content)
    done = kipper("patches", "coverage", tmp_path / "log", check=False)
    assert done.returncode == 1
    assert cause in done.stderr
