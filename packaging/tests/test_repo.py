"""`make repo` on a builder, and apt on a host that trusts its key."""

import subprocess

from machine import TOP

APT = "DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends"
VERSION = "dpkg-query -Wf '${Version}' lighttpd"


def test_a_host_follows_the_builder(run, suite, tmp_path):
    repo, built = run.root / "srv/repo", TOP / "build/packages" / suite

    def make_repo(servers="lighttpd"):
        command = [
            "make",
            "-C",
            TOP,
            "repo",
            f"REPO={repo}",
            f"SUITES={suite}",
            f"SERVERS={servers}",
        ]
        return subprocess.run(command, stderr=subprocess.PIPE, text=True)

    def pool():
        return {each.name: each.read_bytes() for each in (repo / "public/pool").rglob("*.deb")}

    # The repository is as an earlier source of Debian's would have left it.
    [server] = built.glob("lighttpd_*.deb")
    subprocess.run([TOP / "scripts/renumber-package.sh", server, "~earlier", tmp_path], check=True)
    earlier = [*tmp_path.glob("*.deb"), *built.glob("kipper*.deb"), *built.glob("libhp1_*.deb")]
    subprocess.run([TOP / "scripts/publish-repo.sh", repo, suite, *earlier], check=True)

    source = f"file:/srv/repo/public {suite} main"
    assert "is not signed" in run(
        f"echo 'deb {source}' >/etc/apt/sources.list.d/kipper.list; ! {APT} update"
    )
    run(f"""
        install -D -m 644 /srv/repo/public/kipper.asc /etc/apt/keyrings/kipper.asc
        echo 'deb [signed-by=/etc/apt/keyrings/kipper.asc] {source}' >/etc/apt/sources.list.d/kipper.list
        {APT} --error-on=any update
        {APT} install kipper lighttpd""")
    assert run(VERSION).endswith("~earlier")

    done = make_repo()
    assert done.returncode == 0, done.stderr
    run(f"{APT} --error-on=any update; {APT} upgrade; {APT} install lighttpd-mod-webdav")
    assert run(VERSION) == server.name.split("_")[1]
    assert "libhp.so.1" in run("ldd /usr/sbin/lighttpd")
    published = pool()
    assert not [
        name for name in published if name.startswith(("nginx", "apache2")) or "earlier" in name
    ]

    assert "published 0 new packages" in make_repo().stderr
    assert pool() == published
    assert "there is no server 'ngnix'" in make_repo("ngnix").stderr
    assert "PRIVATE" not in (repo / "public/kipper.asc").read_text()
    assert {each.name for each in (repo / "public").iterdir()} == {"dists", "pool", "kipper.asc"}
