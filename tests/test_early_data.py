"""A trigger in TLS 1.3's early data is recorded, whether or not the handshake has ended by then."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import TIMEOUT, request_bytes
from harness.lending import await_events, lending_site

ENCRYPTED = 23


def read_record(file):
    header = file.read(5)
    return header + file.read(int.from_bytes(header[3:]))


def read_encrypted(file, count):
    """All records up to that many encrypted ones."""
    records = []
    while sum(each[0] == ENCRYPTED for each in records) < count:
        records.append(read_record(file))
    return b"".join(records)


def pass_answers(server, client):
    while data := server.recv(65536):
        client.sendall(data)


def relay(listener, port, with_finished):
    """Gives the server the early data alone, or in one piece with the handshake's last two records."""
    with (
        listener.accept()[0] as client,
        client.makefile("rb") as from_client,
        socket.create_connection(("127.0.0.1", port), TIMEOUT) as server,
        ThreadPoolExecutor() as threads,
    ):
        client.settimeout(TIMEOUT)
        server.sendall(read_record(from_client))
        answers = threads.submit(pass_answers, server, client)
        early, ending = read_encrypted(from_client, 1), read_encrypted(from_client, 2)
        server.sendall(early + ending if with_finished else early)
        answers.result()


def s_client(port, *options, sends=b""):
    command = ["openssl", "s_client", "-tls1_3", "-ign_eof", f"-connect=127.0.0.1:{port}", *options]
    return subprocess.run(command, input=sends, capture_output=True, timeout=60).stdout


@pytest.mark.parametrize("with_finished", [False, True], ids=["lent", "moved"])
def test_a_trigger_in_early_data_is_recorded(tmp_path, with_finished):
    with (
        lending_site("nginx", "--include=ssl_early_data on;") as site,
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor() as threads,
    ):
        port, session, early = site.summary["https_port"], tmp_path / "session", tmp_path / "early"
        early.write_bytes(request_bytes(site.probe["request"], headers=["Connection: close"]))
        s_client(port, "-sess_out", session, sends=b"GET / HTTP/1.0\r\n\r\n")
        site.await_warm()
        listener.settimeout(TIMEOUT)
        relayed = threads.submit(relay, listener, port, with_finished)
        said = s_client(listener.getsockname()[1], "-sess_in", session, "-early_data", early)
        relayed.result()
        assert b"Early data was accepted" in said
        assert (b"Content-Security-Policy: sandbox" in said) != with_finished
        [response] = await_events(site, "127.0.0.1", "response")
        [request] = await_events(site, "127.0.0.1", "request")
        assert request["text"].startswith(site.probe["request"])
        assert response["text"].startswith(f"HTTP/1.1 {site.probe['unfixed']['status']}")
