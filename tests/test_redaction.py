"""Nothing of anyone else's reaches a decoy."""

import contextlib

import pytest

from harness import host
from harness.client import TLS13
from harness.leaks import KINDS, Crowd, Search, images, key_values, load_key, pem_values
from harness.site import MODES, Site


def search_for(site, crowd):
    key = site.summary["tls_key"]
    secrets = [("environment", b"REAL-SECRET-")]
    return Search(crowd.values() + key_values(load_key(key)) + pem_values(key) + secrets)


def dump_of(site):
    dumps = []
    for pid in {site.server_pid, *site.workers()}:
        with contextlib.suppress(OSError):
            dumps.append(host.memory(pid))
    return dumps


def received_by_decoy(site, connection, folder):
    """The images as restored, and the memory of the running decoy."""
    site.enter_decoy(connection)
    decoy = site.decoy(connection)
    return [*images(folder / decoy["id"]), host.memory(decoy["pid"])]


@pytest.mark.parametrize("mode", MODES)
def test_sixty_users_and_the_key_stay_out(mode, tmp_path):
    own_mark = b"THE-ATTACKERS-OWN-HEADER"
    with Site(mode, "--keep-images", tmp_path) as site, Crowd(site) as crowd:
        site.exploit["request"] += f"\nX-Mark: {own_mark.decode()}"
        with site.connect(TLS13) as first:
            assert first.request("GET /index.html").status == 200
            crowd.pass_through(40)
            crowd.gather(60)
            with site.connect(TLS13) as last:
                received = received_by_decoy(site, first, tmp_path)
                received += received_by_decoy(site, last, tmp_path)
        assert search_for(site, crowd).within(*received) == set()
        assert Search([("own", own_mark)]).within(*received) == {"own"}

    with Site(mode, "--stock") as stock, Crowd(stock) as crowd:
        crowd.gather(60)
        found = search_for(stock, crowd).within(*dump_of(stock))
        assert found >= {*KINDS, "key p", "key q", "key d", "key montgomery p", "environment"}
