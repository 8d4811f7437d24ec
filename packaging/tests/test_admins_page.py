"""Follows docs/admins.md word for word, from Debian's stock server to decoys and back."""

import re
from urllib.parse import unquote

import pytest
from admin import CURL, MODULE_PACKAGES, TRAP_PROBE, Admin, look_at_processes, set_up_stock_site

from sites import SITES


def install(admin):
    admin.follow("Install")
    assert admin.site_is_served()
    assert admin.runs_honey_patched() == (admin.server not in MODULE_PACKAGES)
    admin.run(
        "cd /usr/share/kipper; ls fail2ban/*.d/* crowdsec/*/ prometheus/* opensearch-template.json"
    )
    assert "lxcbr" not in admin.run("ip link")
    assert admin.run("systemd-analyze verify --man=no kipper.service kipper-rebuild.service") == ""


def switch_traps_on(admin):
    findings = admin.follow("Set up")
    assert "/etc/ssl/private/shop.key" in findings
    admin.guest.stretch_deadlines()
    admin.follow("Observe")
    assert "DB_PASSWORD=" not in admin.run(f"{CURL} {TRAP_PROBE}")
    assert {each["outcome"] for each in admin.incidents()} == {"observed"}
    assert "the mode is observe" in admin.run("kipper status")
    admin.follow("Switch decoys on")
    admin.await_trap()
    admin.guest.until("kipper status | grep -E 'reaches a decoy +through [0-9]+ traps'")


def add_honey_patches(admin):
    before = admin.settings()
    assert "honey-patched" in admin.follow("Add the honey-patches")
    assert admin.site_is_served()
    assert admin.runs_honey_patched()
    assert admin.settings() == before
    assert admin.probe() == "observed"
    admin.follow("Audit")
    admin.follow("Switch decoys on")
    admin.guest.await_decoys()
    assert admin.probe() == "decoy"


def try_it(admin):
    before = {each["id"] for each in admin.incidents()}
    admin.guest.await_decoys()
    console, token = re.search(r"(http://\S+/)#token=(\S+)", admin.follow("Try it")).groups()
    new = [each for each in admin.incidents() if each["id"] not in before]
    landed = [each for each in new if each["outcome"] == "decoy"]
    assert landed
    assert "Kipper" in admin.run(f"{CURL} {console}")
    shown = admin.run(f"{CURL} -H 'Authorization: Bearer {unquote(token)}' {console}api/incidents")
    assert landed[0]["id"] in shown


def reload_badly(admin):
    admin.run("cp /etc/kipper/kipper.toml /root/; sed -i 's/^mode/mdoe/' /etc/kipper/kipper.toml")
    assert admin.guest.attempt("systemctl reload kipper")[0] != 0
    admin.guest.until("journalctl -u kipper | grep 'line 5: unknown key'")
    admin.run("cp /root/kipper.toml /etc/kipper/")
    assert re.search(r"mode +decoy", admin.run("kipper status"))


def rotate_log(admin):
    admin.run("logrotate --force /etc/logrotate.d/kipper; test -s /var/log/kipper/events.jsonl.1")
    admin.guest.await_decoys()
    assert admin.probe() == "decoy"
    admin.guest.until("grep -c CVE- /var/log/kipper/events.jsonl")


def restart_in_either_order(admin):
    for order in ([admin.service, "kipper"], ["kipper", admin.service]):
        admin.run(f"systemctl stop {order[0]}; systemctl stop {order[1]}")
        admin.run(f"systemctl start {order[0]}; systemctl start {order[1]}")
        assert admin.site_is_served()
        admin.guest.await_new_server()
        assert admin.probe() == "decoy"


def get_update_from_debian(admin):
    """First goes back by choice and forth again, since the update leaves nothing to go back from."""
    admin.run("kipper-servers revert")
    assert admin.site_is_served()
    assert not admin.runs_honey_patched()
    admin.run(f"kipper-servers install {admin.packages}; systemctl restart kipper")

    alert = f"the honey-patches are gone from {admin.server}"
    count_alerts = f"grep -c '{alert}' /var/log/kipper/events.jsonl || true"
    before = int(admin.run(count_alerts))
    admin.run("echo 'deb [trusted=yes] file:/media/mirror/security ./' >>/etc/apt/sources.list")
    assert "the honey-patches are gone" in admin.run("apt-get -qq update; apt-get -qq upgrade")
    admin.guest.until(f"[ $({count_alerts}) -gt {before} ] && kipper status | grep '{alert}'")
    assert admin.site_is_served()
    assert not admin.runs_honey_patched()
    if admin.server in MODULE_PACKAGES:
        admin.await_trap()

    status, output = admin.guest.attempt(f"kipper-servers install {admin.packages}")
    assert status != 0
    assert "is older; nothing was changed" in output
    assert "+update99" in admin.run(f"dpkg-query -W {admin.service}")


def take_it_off(admin):
    admin.follow("Take it off")
    assert admin.site_is_served()
    assert not admin.runs_honey_patched()
    assert leftovers(admin) == ""


def leftovers(admin):
    return admin.run("""
        ps -e -o uid= -o comm= | awk '$1 >= 1879048192 || $2 ~ /kipper|criu|lxc-start|dnsmasq/'
        find /sys/fs/cgroup /run /etc /var/lib /var/log /var/cache -maxdepth 3 -name '*kipper*' ! -path '/run/systemd/*'
        dpkg-query -W | grep -E 'kipper|libhp' || true""")


@pytest.mark.parametrize("server", SITES)
def test_from_stock_to_decoys_and_back(guest, server):
    admin = Admin(guest, server)
    set_up_stock_site(admin)
    install(admin)
    switch_traps_on(admin)
    try_it(admin)
    add_honey_patches(admin)
    look_at_processes(admin)
    assert "lxc.payload.kipper" in leftovers(admin)
    reload_badly(admin)
    rotate_log(admin)
    restart_in_either_order(admin)
    assert "atchdog" not in admin.run("journalctl -u kipper --output cat | tail -n 200")
    get_update_from_debian(admin)
    take_it_off(admin)
