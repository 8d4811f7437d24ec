"""Checks the Vagrantfile, and runs the provisioning script as Vagrant would."""

import json
import os
import subprocess

from machine import TOP

PROVISION = "/media/ours/vagrant/provision.sh"
CLIENT = "198.18.0.200"


def test_the_vagrantfile_is_valid():
    script = """
        apt-get -qq update
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends vagrant rsync
        mkdir -p build/packages/trixie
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
