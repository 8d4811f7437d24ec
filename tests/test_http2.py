"""An HTTP/2 connection moves with all its streams."""

import os

import pytest

from harness.client import TLS13
from harness.host import wait_for
from harness.site import Site


@pytest.fixture(scope="module", params=["nginx", "lighttpd", "lighttpd+workers"])
def site(request):
    with Site(request.param) as running:
        yield running


def test_every_probe_seems_to_work(site):
    for patch in site.patches.values():
        for probe in patch["probes"]:
            if "chunked" in probe["request"].lower():
                continue  # HTTP/2 has no chunks.
            site.await_warm()
            with site.connect(http2=True) as connection:
                assert connection.probe(probe).matches(probe["unfixed"]), probe
                if not probe.get("closes"):
                    assert b"basket" in connection.request("GET /app/basket").body


def test_later_streams_run_only_in_the_decoy(site):
    site.await_warm()
    with site.connect(http2=True) as connection:
        assert b"production" in connection.request("GET /app/earlier").body
        exploit = connection.open(site.exploit["request"])
        siblings = [connection.open(f"GET /app/sibling-{number}") for number in range(6)]
        assert connection.wait(exploit).matches(site.exploit["unfixed"])
        assert all(b"basket" in connection.wait(stream).body for stream in siblings)
    site.await_idle()
    assert "/app/earlier" in site.backend_log()
    assert "sibling" not in site.backend_log()


def test_a_half_sent_file_is_finished_by_the_decoy(site):
    content = os.urandom(1 << 20)
    (site.dir / "www/large.bin").write_bytes(content)
    site.await_warm()
    with site.connect(http2=True) as connection:
        download = connection.open("GET /large.bin")
        # Without acknowledgements the server stops at the end of its window.
        while len(connection.answers[download].body) < 60_000:
            assert connection.receive(acknowledge=False)
        exploit = connection.open(site.exploit["request"])
        connection.flush()
        site.decoy(connection)
        connection.state.acknowledge_received_data(len(connection.answers[download].body), download)
        assert connection.wait(download).body == content
        assert connection.wait(exploit).matches(site.exploit["unfixed"])


def test_a_siblings_cookie_marks_the_connection(site):
    with site.connect(http2=True) as connection:
        connection.open("GET /index.html", ["Cookie: a=b"])
        assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert site.incident(connection)["outcome"] == "observed"


def test_an_exchange_with_a_back_end_keeps_the_connection_in_production(site):
    site.await_warm()
    with site.connect(http2=True) as connection:
        slow = connection.open(f"GET /app/{connection.port}?slow")
        connection.flush()
        wait_for(lambda: f"/app/{connection.port}" in site.backend_log(), "the back end")
        assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert b"production" in connection.wait(slow).body
        incident = site.incident(connection)
    assert (incident["outcome"], incident["reason"]) == (
        "refused",
        "an exchange with a back end is under way",
    )


def test_apaches_streams_get_the_fixed_answer_and_a_reason():
    with Site("apache+h2") as apache:
        with apache.connect(http2=True) as connection:
            assert connection.probe(apache.exploit).matches(apache.exploit["fixed"])
            incident = apache.incident(connection)
        assert incident["outcome"] == "refused"
        assert "HTTP/2" in incident["reason"]
        with apache.connect(TLS13) as connection:
            apache.enter_decoy(connection)
