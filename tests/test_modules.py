"""Debian's own dynamic modules load, and stop hand-offs until the admin accepts them."""

import json
import subprocess

import pytest

from harness.site import SERVERS, Site

# The package, and the module in it.
STOCK_MODULES = {
    "nginx": ("libnginx-mod-http-headers-more-filter", "ngx_http_headers_more_filter_module"),
    "apache": ("apache2-bin", "mod_usertrack"),
    "lighttpd": ("lighttpd", "mod_status"),
}


def load(site, file):
    path = site.dir / "conf/server.conf"
    text = path.read_text()
    if site.server == "nginx":
        location = "location = /index.html { more_set_headers 'Set-Cookie: module=works'; }\n"
        text = f"load_module {file};\n" + text.replace(
            "location /dav/", location + "location /dav/"
        )
    elif site.server == "apache":
        text += f"LoadModule usertrack_module {file}\nCookieTracking On\n"
    else:
        (site.dir / "modules" / file.name).write_bytes(file.read_bytes())
        text += 'server.modules += ("mod_status")\nstatus.status-url = "/module"\n'
    path.write_text(text)
    site.reload()


def accept(settings, module):
    if "accept_modules" not in settings:
        settings = settings.replace("public =", "accept_modules = []\npublic =")
    return settings.replace("accept_modules = [", f"accept_modules = ['{module}', ")


def module_works(site):
    if site.server == "lighttpd":
        return site.get("/module").status == 200
    return "Set-Cookie" in dict(site.get("/index.html").headers)


@pytest.mark.parametrize("server", SERVERS)
def test_stock_module(server):
    package, module = STOCK_MODULES[server]
    with Site(server) as site:
        folder = site.dir / "debian"
        folder.mkdir()
        subprocess.run(["apt-get", "-qq", "download", package], cwd=folder, check=True, timeout=300)
        subprocess.run(["dpkg", "-x", *folder.glob("*.deb"), folder], check=True)
        assert not module_works(site)
        load(site, next(folder.rglob(f"{module}.so")))
        assert module_works(site)

        with site.connect() as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
            assert site.incident(connection)["reason"] == f"accept_modules does not list {module}"
        assert json.loads(site.command("audit", "--json").stdout)[0]["uncovered_modules"] == [
            module
        ]

        site.reconfigure(lambda text: accept(text, module))
        with site.connect() as connection:
            site.enter_decoy(connection)
