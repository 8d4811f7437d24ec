"""Debian's updates win over honey-patched packages, and `revert` goes back.

The real apt, dpkg and kipper-servers work on empty packages with apache2's relations, in mounts of their own.
"""

import subprocess

import pytest

from harness.site import TOP

SOURCE = "2.4.1-1"
CONTROL = """Source: apache2
Maintainer: Test <test@example.org>
Rules-Requires-Root: no

Package: apache2
Architecture: any
Depends: apache2-bin (= ${binary:Version}), apache2-data (= ${source:Version})
Description: test

Package: apache2-bin
Architecture: any
Description: test

Package: apache2-data
Architecture: all
Description: test
"""
RULES = """#!/usr/bin/make -f
clean build build-arch build-indep:
binary: binary-arch apache2-data
binary-arch: apache2 apache2-bin
apache2 apache2-bin apache2-data:
\tmkdir -p debian/$@/DEBIAN
\tdpkg-gencontrol -p$@ -Pdebian/$@
\tdpkg-deb --build debian/$@ ..
"""
ENTRY = "apache2 ({}) stable; urgency=low{}\n\n  * Test.\n\n -- Test <test@example.org>  Thu, 01 Jan 2026 00:00:00 +0000\n\n"
KIPPER = "Package: kipper\nStatus: install ok installed\nVersion: 0.2\nArchitecture: all\nMaintainer: Test\nDescription: test\n"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Each folder has one build's packages."""
    top = tmp_path_factory.mktemp("builds")

    def build(name, changelog, *command):
        debian = top / name / "source/debian"
        debian.mkdir(parents=True)
        for file, text in {"control": CONTROL, "rules": RULES, "changelog": changelog}.items():
            (debian / file).write_text(text)
        (debian / "rules").chmod(0o755)
        subprocess.run(command, cwd=debian.parent, check=True, capture_output=True)

    first, debians = ENTRY.format(SOURCE, ""), ["dpkg-buildpackage", "--no-sign"]
    ours = TOP / "scripts/build-as-rebuild.sh"
    build("stock", first, *debians, "-b")
    build("b1", ENTRY.format(f"{SOURCE}+b1", ", binary-only=yes") + first, *debians, "-B")
    build("security", ENTRY.format(f"{SOURCE}+deb12u1", "") + first, *debians, "-b")
    build("ours", first, ours, f"{SOURCE}kipper0.2")
    build("ours-b1", first, ours, f"{SOURCE}+b1kipper0.2")
    # Kipper 0.1.0 gave all packages its version.
    build("earlier", ENTRY.format(f"{SOURCE}kipper0.1.0", "") + first, *debians, "-b")
    build("earlier-b1", ENTRY.format(f"{SOURCE}+b1kipper0.1.0", "") + first, *debians, "-b")
    return top


class Machine:
    def __init__(self, root, builds):
        self.root, self.builds = root, builds
        for folder in "lib/dpkg lib/apt/lists/partial cache/apt/archives/partial log/apt".split():  # noqa: SIM905
            (root / "var" / folder).mkdir(parents=True)
        for folder in ("apt/sources.list.d", "apt/apt.conf.d", "apt/preferences.d", "mirror"):
            (root / folder).mkdir(parents=True)
        (root / "var/lib/dpkg/status").write_text(KIPPER)
        (root / "apt/sources.list").write_text(f"deb [trusted=yes] file:{root}/mirror ./\n")
        (root / "apt/apt.conf").write_text('APT::Sandbox::User "root";\n')
        self.publish("stock")
        self.run("apt-get install --yes apache2")

    def run(self, script):
        mounts = f"mount --bind {self.root}/var /var; mount --bind {self.root}/apt /etc/apt"
        script = f"{mounts}; PATH={TOP}/packaging:$PATH:/usr/sbin:/sbin; {script}"
        command = ["unshare", "--mount", "--net", "bash", "-ec", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def publish(self, build):
        """As in Debian's archive, a package takes the place of its earlier version."""
        for package in (self.builds / build).glob("*.deb"):
            name = package.name.split("_")[0]
            (self.root / f"mirror/{name}.deb").write_bytes(package.read_bytes())
        self.run(f"cd {self.root}/mirror; dpkg-scanpackages . >Packages; apt-get update")

    def install(self, build):
        assert "honey-patched" in self.run(f"kipper-servers install {self.builds / build}")

    def suffixes(self):
        """Those of apache2, apache2-bin and apache2-data, if they are installed."""
        rows = self.run(
            "dpkg-query -Wf '${db:Status-Status} ${Version}\\n' 'apache2*'"
        ).splitlines()
        return [row.removeprefix(f"installed {SOURCE}") for row in rows]


@pytest.fixture
def machine(tmp_path, builds):
    return Machine(tmp_path, builds)


@pytest.mark.parametrize("upgrade", ["upgrade", "dist-upgrade"])
def test_a_rebuild_and_a_security_update_both_win(machine, upgrade):
    machine.install("ours")
    machine.publish("b1")
    machine.run(f"apt-get {upgrade} --yes")
    assert machine.suffixes() == ["+b1", "+b1", ""]
    machine.install("ours-b1")
    assert machine.suffixes() == ["+b1kipper0.2", "+b1kipper0.2", ""]
    machine.publish("security")
    machine.run(f"apt-get {upgrade} --yes")
    assert machine.suffixes() == ["+deb12u1"] * 3


def test_an_earlier_kippers_packages_hold_a_rebuild_back_until_they_are_replaced(machine):
    machine.install("earlier")
    machine.publish("b1")
    machine.run("apt-get upgrade --yes")
    assert machine.suffixes()[0] == "kipper0.1.0"
    machine.install("ours-b1")
    assert machine.suffixes() == ["+b1kipper0.2", "+b1kipper0.2", ""]


@pytest.mark.parametrize("build", ["ours", "ours-b1", "earlier", "earlier-b1"])
def test_revert_goes_to_debians_rebuild(machine, build):
    machine.install(build)
    machine.publish("b1")
    assert machine.run("kipper-servers revert").split()[-1] == "stock"
    assert machine.suffixes() == ["+b1", "+b1", ""]
