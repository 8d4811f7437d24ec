"""A hostile page cannot send a browser into a decoy. Over plain HTTP, at any name but localhost,
browsers send no Sec-Fetch-* header."""

import pytest

from harness import host
from harness.browser import chromium, visiting
from harness.client import TLS13
from harness.lending import PATH_FLAW, lend_probe, lending_site
from harness.network import ip, new_network
from harness.site import SERVERS, Site

ADDRESS = "198.18.0.1"
WAYS = ("image", "script", "link")
PAGE = """<!doctype html>
<meta name="referrer" content="{policy}">
<body onload="document.links[0].click()">
<img src="{image}"><script src="{script}"></script><a href="{link}">A link</a>
"""


@pytest.fixture(scope="module", params=SERVERS)
def shop(request):
    with new_network():
        ip(f"address add {ADDRESS}/32 dev lo")
        with Site(request.param, "--address", ADDRESS, "--settings=decoys.warm = 3") as site:
            site.probe = site.patches[PATH_FLAW[site.server]]["probes"][0]
            yield site


def target(site, way):
    return f"{site.probe['request'].removeprefix('GET ')}?{way}"


@pytest.mark.parametrize("policy", ["strict-origin-when-cross-origin", "no-referrer"])
@pytest.mark.parametrize("origin", ["same", "other"])
def test_chromium_is_never_moved(shop, origin, policy):
    def url(way, path):
        # With a name of its own, each request is the first of its connection.
        name = "shop" if origin == "same" else way
        return f"http://{name}.example:{shop.summary['http_port']}{path}"

    links = {way: url(way, target(shop, way)) for way in WAYS}
    # Each case has its own file, as lighttpd remembers a rewritten file's old size for a second.
    page = f"{origin}-{policy}.html"
    (shop.dir / "www" / page).write_text(PAGE.format(policy=policy, **links))
    earlier = {each["id"] for each in shop.incidents()}
    shop.await_warm(len(WAYS))

    def attempts():
        new = [each for each in shop.incidents() if each["id"] not in earlier]
        return (
            new if all(any(f"?{way} " in each["request"] for each in new) for way in WAYS) else []
        )

    with visiting(url("page", f"/{page}"), f"--host-resolver-rules=MAP * {ADDRESS}"):
        seen = host.wait_for(attempts, "an attempt in each way")
    verdicts = {(each["outcome"], each.get("reason")) for each in seen}
    assert verdicts == {("observed", "the connection has carried a browser's headers")}


@pytest.mark.parametrize("way", WAYS)
def test_a_plain_tool_with_the_same_url_is_moved(shop, way):
    shop.await_warm()
    with shop.connect(address=ADDRESS) as tool:
        answer = tool.request(f"GET {target(shop, way)}", headers=["Host: shop.example"])
        assert answer.matches(shop.probe["unfixed"])
        assert shop.incident(tool)["outcome"] == "decoy"


@pytest.mark.parametrize("mode", ["nginx", "apache", "apache+h2", "lighttpd"])
def test_chromium_over_https_gets_the_fixed_answer_though_lending_is_on(mode):
    with new_network():
        ip(f"address add {ADDRESS}/32 dev lo")
        with lending_site(mode, "--address", ADDRESS) as site:
            url = f"https://shop.example:{site.summary['https_port']}"
            options = ["--ignore-certificate-errors", f"--host-resolver-rules=MAP * {ADDRESS}"]
            fetch = f"""<script>
                fetch("{target(site, "fetch")}").then(answer => document.body.append(
                    `status ${{answer.status}} policy ${{answer.headers.get("Content-Security-Policy")}}`))
                </script><body><img src="{target(site, "image")}">"""
            site.write({"www/fetch.html": fetch})
            shown = chromium(f"{url}/fetch.html", "--dump-dom", *options)
            assert f"status {site.probe['fixed']['status']} policy null" in shown
            shown = chromium(url + target(site, "link"), "--dump-dom", *options)
            assert site.probe["unfixed"]["holds"] not in shown
            verdicts = {(each["outcome"], each["reason"]) for each in site.await_incidents(3)}
            assert verdicts == {("observed", "the client is a browser")}
            lend_probe(site, ADDRESS, address=ADDRESS, tls=TLS13)
