"""Checks the Vagrantfile, and runs the provisioning script as Vagrant would."""

import json
import os
import subprocess

import pytest
from machine import TOP

PROVISION = "/media/ours/vagrant/provision.sh"
CLIENT = "198.18.0.200"


@pytest.fixture
def folders(folders, suite, tmp_path):
    """The machine gets the packages only through a repository."""
    packages = folders.pop(f"build/packages/{suite}").glob("*.deb")
    command = [TOP / "scripts/publish-repo.sh", tmp_path / "repo", suite, *packages]
    subprocess.run(command, check=True)
    return {**folders, "repo": tmp_path / "repo/public", "scripts": TOP / "scripts"}


def test_the_vagrantfile_is_valid():
    script = """
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends vagrant rsync
        mkdir -p /var/lib/kipper-repo/public
        cd vagrant
        VAGRANT_CHECKPOINT_DISABLE=1 vagrant validate --ignore-provider"""
    command = [TOP / "scripts/in-fresh-debian.sh", "bookworm", "sh", "-ec", script]
    output = subprocess.check_output(
        command, env={**os.environ, "PURPOSE": "vagrant", "KEEP": "1"}, text=True
    )
    assert "Vagrantfile validated successfully" in output


def test_a_node_behind_the_balancer(guest):
    # Both are one machine here, so the balancer gets a network namespace, linked to the node's alone.
    guest.run(f"""
        ip netns add balancer
        ip link add node type veth peer name balancer netns balancer
        ip address add 198.18.0.11/24 dev node
        ip link set node up
        for address in 198.18.0.10 {CLIENT}; do ip -n balancer address add $address/24 dev balancer; done
        for link in lo balancer; do ip -n balancer link set $link up; done
        mkdir /etc/systemd/system/haproxy.service.d
        printf '[Service]\\nNetworkNamespacePath=/run/netns/balancer\\n' >/etc/systemd/system/haproxy.service.d/apart.conf""")
    guest.run(f"{PROVISION} node nginx 198.18.0 /media/ours")
    guest.run(f"{PROVISION} balancer nginx 198.18.0 /media/ours")
    guest.stretch_deadlines()
    guest.run("systemctl restart kipper")
    guest.await_decoys()

    curl = f"ip netns exec balancer curl --silent --max-time 300 --interface {CLIENT} http://198.18.0.10/"
    guest.until(f"{curl} | grep 'Welcome to nginx'")
    guest.run(f"{curl} --output /dev/null -H 'Range: bytes=-17208,-9223372036854758792'")
    guest.until("kipper incidents list | grep CVE-")
    [incident] = json.loads(guest.run("kipper incidents list --json"))
    assert (incident["outcome"], incident["source_ip"]) == ("decoy", CLIENT)


def test_a_builders_timer_starts_the_build(guest):
    guest.run("mkdir '/srv/a builder'; cp -r /media/ours/scripts '/srv/a builder/'")
    guest.run("'/srv/a builder/scripts/install-repo-timer.sh' /srv/repo Trixie 'nginx, apache2'")
    assert guest.run("systemd-analyze verify --man=no kipper-repo.timer kipper-repo.service") == ""
    assert "kipper-repo.service" in guest.run("systemctl list-timers kipper-repo.timer")
    command = guest.run("systemctl show -p ExecStart kipper-repo.service")
    assert "/srv/a builder/scripts/build-repo.sh /srv/repo trixie nginx apache ;" in command

    # This machine has no network, so the build gets as far as asking for its tools. test_repo.py has the rest.
    guest.run("""
        sed -i 's/^OnCalendar=.*/OnCalendar=*:*:0\\/10/; /^RandomizedDelay/d' /etc/systemd/system/kipper-repo.timer
        systemctl daemon-reload
        systemctl restart kipper-repo.timer""")
    guest.until("journalctl -u kipper-repo | grep 'installing .*mmdebstrap'")
