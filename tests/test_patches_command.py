"""`kipper patches`, and personas."""

import json
import re
import subprocess

import pytest

from harness.site import SERVERS, TOP, Site, kipper, patches

SOURCES = TOP / "build/lib/kipper/sources"


def results(site, *arguments):
    verdicts = json.loads(site.command("patches", "test", "--json", *arguments).stdout)
    return {each["id"]: (each["result"], each["reason"]) for each in verdicts}


def test_list_and_show_say_which_are_emulated():
    assert re.search(r"CVE-2014-6271 .*\(emulated\)", kipper("patches", "list").stdout)
    shown = kipper("patches", "show", "cve-2021-41773").stdout
    assert "GET /icons/.%2e/" in shown
    assert "emulated" not in shown
    assert "patches list" in kipper("patches", "show", "CVE-1", check=False).stderr


@pytest.mark.parametrize("server", SERVERS)
def test_every_patch_fires_on_the_demo_site_and_moves_no_secret(server, tmp_path):
    with Site(server, "--keep-images", tmp_path) as site:
        assert results(site) == dict.fromkeys(
            site.patches, ("fires", "a decoy gave the unfixed answer")
        )
        # The demo's Apache has a second site, which gets one more probe.
        count = len(site.patches) + (server == "apache")
        assert [each["test"] for each in site.await_incidents(count)] == [True] * count
        if server == "apache":
            assert "fit no real version" in site.command("config", "check").stdout
            assert site.command("patches", "list").stderr == ""
    for incident in tmp_path.iterdir():
        memory = b"".join(file.read_bytes() for file in incident.iterdir())
        assert bytes(site.dir) in memory
        assert b"REAL-SECRET" not in memory
    assert len(list(tmp_path.iterdir())) == count


def test_a_patch_is_probed_where_the_site_has_its_setting_or_said_to_be_unreachable():
    with Site("nginx", "--settings", 'patches.disabled = ["CVE-2019-11043"]') as site:
        path = site.dir / "conf/server.conf"
        text = path.read_text().replace("location /r/", "location /old/links/")
        path.write_text(re.sub(r"dav_methods .*", "", text))
        site.reload()
        found = results(site, "CVE-2019-11043", "CVE-2026-42945", "CVE-2009-3898")
        assert found["CVE-2019-11043"] == ("disabled", "patches.disabled lists it")
        assert found["CVE-2026-42945"][0] == "fires"
        assert found["CVE-2009-3898"] == (
            "unreachable",
            "the configuration lacks what it needs: dav_methods with COPY or MOVE",
        )

        def refusal(*arguments):
            done = site.command("patches", "test", *arguments, check=False)
            assert done.returncode == 1
            return done.stderr

        assert "does not listen on port 1" in refusal("--port=1")
        assert "needs the ID of one" in refusal("--prefix=/a/")
        assert "no [[server]] table" in refusal("CVE-2021-41773")
        site.reconfigure(lambda text: re.sub(r"persona = .*", "persona = '1.4.0'", text))
        assert "HP_BANNER_VERSION=1.4.0" in site.command("patches", "test", "CVE-2009-3898").stderr
        site.kill_controller()
        assert "controller" in refusal()


@pytest.mark.parametrize(
    ("server", "persona", "banner", "off"),
    [
        ("nginx", "1.13.2", "nginx/1.13.2", {"CVE-2009-3898", "CVE-2013-2028"}),
        (
            "apache",
            "2.4.49",
            "Apache/2.4.49 ",
            {"CVE-2011-3192", "CVE-2011-3368", "CVE-2021-40438"},
        ),
        ("lighttpd", "1.4.34", "lighttpd/1.4.34", {"CVE-2019-11072"}),
    ],
)
def test_a_persona_has_its_versions_flaws_and_banner(server, persona, banner, off):
    with Site(server, "--persona", persona) as site:
        listed = site.command("patches", "list", "--json")
        assert site.command("config", "check").stdout == "the configuration is valid\n"
        flaws = [each for each in json.loads(listed.stdout) if each["kind"] != "trap"]
        assert {each["id"] for each in flaws if each.get("state") == "disabled"} == off

        for keywords in [{}, {"http2": True}] if server == "nginx" else [{}]:
            page = site.get("/missing", **keywords)
            assert [v for n, v in page.headers if n.lower() == "server" and v.startswith(banner)]
            assert server != "nginx" or f"<center>{banner}</center>".encode() in page.body

        for in_decoy in (False, True):
            for probe in (site.patches[name]["probes"][0] for name in off):
                with site.connect() as connection:
                    if in_decoy:
                        assert dict(site.enter_decoy(connection).headers)["Server"].startswith(
                            banner
                        )
                    assert connection.probe(probe).status == probe["fixed"]["status"]
        assert not {each["patch"] for each in site.incidents()} & off


def new(tmp_path, diff, *arguments):
    (tmp_path / "fix.diff").write_bytes(diff.encode())
    arguments = ["--from", tmp_path / "fix.diff", "--output", tmp_path / "new", *arguments]
    return kipper("patches", "new", *arguments, check=False)


def invented_fix(file, anchor, addition):
    """A fix that the source lacks, which adds lines after the one that holds the anchor."""
    server, name = file.split("/", 1)
    lines = (SOURCES / file).read_text().splitlines(keepends=True)
    at = next(number for number, line in enumerate(lines) if anchor in line) + 1
    fixed = "".join([*lines[:at], addition, *lines[at:]])
    command = ["diff", "-u", f"--label=a/{name}", f"--label=b/{name}", SOURCES / server / name, "-"]
    return subprocess.run(command, input=fixed, text=True, capture_output=True).stdout


TOMORROWS_FIXES = {
    "apache/server/request.c": (
        "normalize_flags = AP_NORMALIZE_NOT_ABOVE_ROOT;",
        '    if (r->clength > 9) {\n        ap_log_rerror(APLOG_MARK, APLOG_ERR, 0, r, APLOGNO(1)\n                      "long");\n        r->status = 400;\n        return DONE;\n    }\n',
    ),
    "lighttpd/src/request.c": (
        "int status = http_request_parse_target(r, scheme_port);",
        '    if (r->reqbody_length > 9)\n        return http_request_header_line_invalid(r, 400, "long");\n',
    ),
    "nginx/src/http/modules/ngx_http_dav_module.c": (
        "duri.data = p;",
        '    if (duri.len > 9) {\n        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0, "long");\n        goto invalid_destination;\n    }\n',
    ),
}


@pytest.mark.parametrize("file", TOMORROWS_FIXES)
def test_new_converts_a_fix_that_the_source_lacks(tmp_path, file):
    diff = invented_fix(file, *TOMORROWS_FIXES[file]).replace("\n", "\r\n")
    done = new(tmp_path, diff, "--id=CVE-2099-0001", "--json")
    assert json.loads(done.stdout or "{}").get("server") == file.split("/")[0], done.stderr
    patch = (tmp_path / "new/honey.patch").read_text()
    assert re.search(r'REVIEW.*\n\+ +if \(!\(0\) \|\| hp_fork\("CVE-2099-0001", r\)', patch)
    assert "> 9)" in patch
    command = ["patch", "--dry-run", "--fuzz=0", "-p1", "-d", SOURCES / file.split("/")[0]]
    subprocess.run(command, input=patch, text=True, check=True)

    assert "already exists" in new(tmp_path, diff).stderr
    assert (tmp_path / "new/honey.patch").read_text() == patch


def test_new_converts_a_fix_that_debian_has_applied(tmp_path):
    fix = SOURCES / "nginx/debian/patches/CVE-2026-27654.patch"
    assert (
        "in ngx_http_dav_copy_move_handler"
        in new(tmp_path, fix.read_text(), "--id=CVE-2026-27654").stdout
    )
    patch = (tmp_path / "new/honey.patch").read_text()
    assert re.findall(r"(?m)^-(?!--) +(.*)", patch) == ["return NGX_HTTP_BAD_REQUEST;"]
    assert patch.count("hp_fork") == 1
    assert "CVE-2026-27654" in patches("nginx")


def test_new_says_why_not(tmp_path):
    dav = "nginx/src/http/modules/ngx_http_dav_module.c"
    no_request = '    if (cf == NULL) {\n        ngx_log_error(1, NULL, 0, "x");\n        return NULL;\n    }\n'
    for diff, reason in [
        ("", "is not a unified diff"),
        ("--- a/README\n+++ b/README\n@@ -1 +1 @@\n-a\n+b\n", "changes no C file"),
        ("--- a/../x.c\n+++ b/../x.c\n@@ -1 +1 @@\n-a\n+b\n", "source has no"),
        ("--- a/src/burl.c\n+++ b/src/burl.c\n@@ -1 +1 @@\n-a\n+b\n", "neither as applied"),
        (invented_fix(dav, "duri.data = p;", "    duri.len = 0;\n"), "adds no test"),
        (invented_fix(dav, "duri.data = p;", "    if (!p) {\n p = last;\n }\n"), "log and reject"),
        (invented_fix(dav, "conf->min_delete_depth = ", no_request), "no HTTP request at hand"),
    ]:
        done = new(tmp_path, diff)
        assert (done.returncode, reason in done.stderr) == (1, True), done.stderr
        assert not (tmp_path / "new").exists()
