"""A proxy's connection carries many users, so it never moves."""

import tomllib

import pytest

from harness import host
from harness.real_site import RealSite

FRONT_PORT, FRONT_ADDRESS = 8000, "198.18.0.2"
HOST = "Host: shop.example"
PROBE = {
    "request": "GET /static/index.html\nRange: bytes=-17208,-9223372036854758792",
    "fixed": {"status": 200, "holds": "The shop"},
    "unfixed": {"status": 206},
}
TRUST = f"set_real_ip_from {FRONT_ADDRESS}; real_ip_header X-Forwarded-For;"


def shared_proxies(site):
    settings = tomllib.loads((site.root / "etc/kipper/kipper.toml").read_text())
    return settings["admission"]["shared_proxies"]


@pytest.mark.parametrize("trust", ["", TRUST], ids=["unknown", "set_real_ip_from"])
def test_no_user_behind_a_pooling_proxy_reaches_a_decoy(trust):
    with RealSite("nginx", "proxied-nginx.sh") as site:
        (site.root / "etc/nginx/conf.d/trust.conf").write_text(trust)
        site.install_kipper()
        site.switch_decoys_on()
        assert shared_proxies(site) == ([FRONT_ADDRESS] if trust else [])
        log = site.root / "var/log/nginx/connections.log"
        # It has the requests of init's crawl.
        log.write_text("")

        with site.connect(FRONT_PORT) as attacker, site.connect(FRONT_PORT) as user:
            for _ in range(3):
                probed = attacker.probe(PROBE, [HOST])
                answer = user.request("GET /basket", headers=[HOST, "Cookie: the-users-cookie"])
                assert answer.body == b"The application, for the-users-cookie"
                assert probed.matches(PROBE["fixed"])
        host.wait_for(lambda: len(log.read_text().splitlines()) == 6, "the log")
        assert len({line.split()[0] for line in log.read_text().splitlines()}) == 1, "not pooled"
        host.wait_for(lambda: len(site.incidents()) == 3, "the incidents")
        assert {each["outcome"] for each in site.incidents()} == {"observed"}

        with site.connect(80) as direct:
            site.enter_decoy(direct, PROBE, [HOST])

        # Only a server that trusts its proxy shows that it has one.
        test = "kipper patches test CVE-2017-7529"
        said = site.run(test)
        assert ("if a proxy stands before it" in said) == (not trust)
        assert "but got no decoy: a proxy" in (said if trust else site.run(f"{test} --via proxy"))
        site.await_warm()
        assert ("honey-patches" in site.status()["sites"][0]["why"]) == (not trust)


@pytest.mark.parametrize("header", ["X-Forwarded-For", "X-Visitor"])
def test_apaches_list_of_proxies_never_move(header):
    """mod_remoteip takes no private address from a proxy that is only trusted, and not internal."""
    with RealSite("apache") as site:
        site.run(f"""
            a2enmod -q remoteip
            a2dismod -q security2
            echo '{FRONT_ADDRESS} # The CDN' >/etc/apache2/proxies.txt
            echo 'RemoteIPHeader {header}
                  RemoteIPTrustedProxyList proxies.txt' >/etc/apache2/conf-enabled/proxies.conf""")
        site.install_kipper()
        findings = site.switch_decoys_on()
        probe = site.patches["CVE-2021-41773"]["probes"][0]

        with site.connect(80, source=FRONT_ADDRESS) as proxy:
            assert proxy.probe(probe, [f"{header}: 10.1.2.3"]).matches(probe["unfixed"])
            assert site.incident(proxy)["method"] == "lent"
        with site.connect(80) as direct:
            site.enter_decoy(direct, probe)
        assert "behind a CDN or proxy" in findings
        assert shared_proxies(site) == [FRONT_ADDRESS]
