"""Upgrades Kipper's three packages from the last release, under that release's server."""

import json

import pytest
from admin import CURL, Admin, look_at_processes, set_up_stock_site
from machine import cached_by

# One each, since a machine is slow. tests/test_upgrade.py has all three of the release's servers.
SERVER = {"trixie": "apache", "bookworm": "nginx"}
INSTALL = "apt-get install -qq --no-install-recommends ./kipper*.deb ./libhp1_*.deb"
LOG = "/var/log/kipper/events.jsonl"


@pytest.fixture
def folders(folders, suite):
    return {**folders, "released": cached_by("build-released-packages.sh", suite)}


def run_in_decoy(admin, script):
    """Only Apache's flaw gives a shell."""
    admin.guest.await_decoys()
    url = "https://localhost/cgi-bin/.%2e/.%2e/.%2e/.%2e/bin/sh"
    return admin.run(f"{CURL} --path-as-is --data 'echo; {script}' {url}")


def await_ends(admin):
    admin.guest.until("kipper status | grep ' 0 in use'")
    for told in admin.incidents():
        if told["outcome"] == "decoy":
            admin.guest.until(f"""grep {told["id"]} {LOG} | grep -c '"action":"end"'""")


def use_the_release(admin):
    if admin.server == "apache":
        # a2enmod would choose mod_cgid, whose socket's folder the release leaves out of `writable`.
        admin.run("ln -s ../mods-available/cgi.load /etc/apache2/mods-enabled/")
    admin.run(f"cd /media/ours/released; {INSTALL}; kipper-servers install .")
    admin.follow("Set up")
    admin.guest.stretch_deadlines()
    # The release asks for this where a module is not covered.
    admin.run("sed -i 's/^# accept_modules/accept_modules/' /etc/kipper/kipper.toml")
    admin.run("systemctl start kipper")
    assert admin.probe() == "observed"
    admin.follow("Switch decoys on")
    admin.guest.await_decoys()
    assert admin.probe() == "decoy"
    if admin.server == "apache":
        assert run_in_decoy(admin, "echo from before | tee /tmp/left") == "from before\n"
    await_ends(admin)
    admin.run(f"kipper incidents hold {admin.incidents()[0]['id']}")


def what_must_last(admin, ids):
    return {
        "incidents": [
            json.loads(admin.run(f"kipper incidents show --json {each} | tr -d '\\n'"))
            for each in ids
        ],
        "honeytokens": admin.run("kipper honeytokens export | cut -d, -f1-3"),
        "console": admin.run("kipper console"),
        "files": admin.run("sha256sum /etc/kipper/kipper.toml /var/lib/kipper/seed"),
        "server": admin.run(
            f"dpkg-query -W {admin.service}; systemctl show -p MainPID {admin.service}"
        ),
    }


def test_an_upgrade_keeps_everything(guest):
    admin = Admin(guest, SERVER[guest.suite])
    set_up_stock_site(admin)
    use_the_release(admin)
    ids = [each["id"] for each in admin.incidents()]
    before, log = what_must_last(admin, ids), admin.run(f"cat {LOG}")
    assert before["incidents"][0]["held"]
    controller = "dpkg-query -Wf '${Version}\\n' kipper; systemctl show --value -p MainPID kipper"
    earlier = admin.run(controller).split()

    admin.run(f"cd {admin.packages}; {INSTALL}")
    assert not {*earlier, "0"} & set(admin.run(controller).split())
    assert what_must_last(admin, ids) == before
    address, token = before["console"].strip().split("#token=")
    shown = admin.run(f"{CURL} -H 'Authorization: Bearer {token}' {address}api/incidents")
    assert all(each in shown for each in ids)
    assert "by an earlier Kipper" in admin.run("kipper-servers status")

    library = f"grep libhp /proc/$({admin.pgrep} -o)/maps"
    assert "(deleted)" in admin.run(library)
    guest.await_decoys()
    assert admin.probe() == "decoy"
    admin.run(f"systemctl restart {admin.service}")
    assert admin.site_is_served()
    assert "(deleted)" not in admin.run(library)
    guest.await_new_server()
    assert admin.probe() == "decoy"
    if admin.server == "apache":
        assert run_in_decoy(admin, "cat /tmp/left") == "from before\n"

    await_ends(admin)
    longer = admin.run(f"cat {LOG}")
    assert longer.startswith(log)
    events = [json.loads(line)["event"] for line in longer.splitlines()]
    numbers = [each["sequence"] for each in events if "sequence" in each]
    assert numbers == sorted(set(numbers))
    look_at_processes(admin)
