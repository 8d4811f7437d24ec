"""What the host sees of a restored process."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import host
from harness.client import TLS13
from harness.faults import await_held, restored_servers
from harness.lending import init_of, lend_probe, lending_site, processes_of, sockets_of
from harness.site import BY_CHECKPOINT, SERVERS, Site

NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
SIOCGSKNS = 0x894C
CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")


def namespaces(pid):
    return {kind: os.readlink(f"/proc/{pid}/ns/{kind}") for kind in NAMESPACES}


def foreign_descriptors(pid, container_init, production):
    """Those that lead to neither the container's mounts nor its network."""
    mounts = {
        line.split()[0]
        for line in Path(f"/proc/{container_init}/mountinfo").read_text().splitlines()
    }
    tables = [Path(f"/proc/{container_init}/net/{name}") for name in ("tcp", "tcp6", "unix")]
    sockets = set(" ".join(table.read_text() for table in tables).split())
    foreign = []
    for number, target in host.descriptors(pid).items():
        info = Path(f"/proc/{pid}/fdinfo/{number}").read_text().split()
        if target.startswith("socket:"):
            own = target[8:-1] in sockets
        elif target.startswith("pipe:"):
            own = target not in production
        else:
            own = target.startswith("anon_inode:") or info[info.index("mnt_id:") + 1] in mounts
        if not own:
            foreign.append(target)
    return foreign


def own_cgroup_listing():
    """The file that lists the processes which share the test's limit on processes."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    folder = f"pids{own['pids']}" if "pids" in own else own[""]
    return Path(f"/sys/fs/cgroup/{folder}/cgroup.procs")


def test_restored_process_is_confined(site):
    with site.connect(TLS13) as connection:
        site.enter_decoy(connection)
        decoy = site.decoy(connection)
        pid, facts = decoy["pid"], host.status(decoy["pid"])
        init, worker = int(facts["PPid"][0]), site.workers()[-1]
        assert host.status(init)["NSpid"][-1] == "1"

        assert namespaces(pid) == namespaces(init)
        assert not set(namespaces(pid).values()) & set(namespaces(worker).values())
        cgroups = Path(f"/proc/{pid}/cgroup").read_text()
        assert cgroups == Path(f"/proc/{init}/cgroup").read_text()
        assert all(decoy["decoy"] in line for line in cgroups.splitlines())

        inside, outside, _ = map(int, Path(f"/proc/{pid}/uid_map").read_text().split())
        assert inside == 0
        assert outside > 65536
        assert facts["Uid"] == facts["Gid"] == [str(outside + 33)] * 4
        assert (facts["Seccomp"], facts["NoNewPrivs"]) == (["2"], ["1"])
        assert [int(facts[name][0], 16) for name in CAPABILITY_SETS] == [0] * 5
        assert int(host.status(worker)["CapBnd"][0], 16) != 0

        held = host.of_those_left(host.descriptors, [site.controller_pid, *site.workers()])
        production = {target for targets in held.values() for target in targets.values()}
        assert foreign_descriptors(pid, init, production) == []
        assert foreign_descriptors(worker, init, production), (
            "the check cannot see host descriptors"
        )
        assert host.children(init) == [pid], "CRIU is still in the container"


@pytest.mark.parametrize("mode", BY_CHECKPOINT)
def test_a_restored_checkpoint_is_confined(mode):
    with Site(mode, "--settings=decoys.warm = 1") as site:
        test_restored_process_is_confined(site)


def networks_of_sockets(pid):
    with sockets_of(pid) as sockets:
        handles = [fcntl.ioctl(each, SIOCGSKNS) for each in sockets]
    found = {os.readlink(f"/proc/self/fd/{handle}") for handle in handles}
    for handle in handles:
        os.close(handle)
    return found


@pytest.mark.parametrize("server", SERVERS)
def test_every_process_of_a_lease_is_confined_and_has_no_socket_of_the_hosts(server):
    with lending_site(server) as site, site.connect() as moved:
        lend_probe(site, "127.0.0.1")
        assert moved.probe(site.probe).matches(site.probe["unfixed"])
        init = init_of(site, "127.0.0.1")
        host.wait_for(lambda: site.status()["decoys"][0]["pid"] == init, "the template to end")
        _, *copies = processes_of(site, "127.0.0.1")
        # One makes copies, one has the lent request, and one the moved connection.
        assert len(copies) >= 3
        hosts = os.readlink("/proc/thread-self/ns/net")
        assert hosts in networks_of_sockets(site.workers()[-1])
        for pid in copies:
            facts = host.status(pid)
            assert namespaces(pid) == namespaces(init)
            assert (facts["Seccomp"], facts["NoNewPrivs"]) == (["2"], ["1"])
            assert [int(facts[name][0], 16) for name in CAPABILITY_SETS] == [0] * 5
            assert hosts not in networks_of_sockets(pid)


def test_a_template_that_is_not_confined_never_gets_a_connection():
    with Site("nginx", "--settings=decoys.warm = 1", faults=True) as site:
        site.fault_file.write_text("hold:template")
        site.next_method()
        site.await_idle()
        await_held(site, "template")
        [restored] = restored_servers(site)
        own_cgroup_listing().write_text(str(restored))
        site.fault_file.unlink()

        host.wait_for(lambda: not host.running(restored), "the process to be ended")
        log = site.dir / "logs/controller.log"
        host.wait_for(lambda: "outside the container's cgroups" in log.read_text(), "the reason")
        assert site.next_method() == "prepared"


def test_a_process_that_is_not_confined_is_never_let_go():
    with (
        Site("nginx+checkpoint", "--settings=decoys.warm = 1", faults=True) as site,
        site.connect() as connection,
        ThreadPoolExecutor() as background,
    ):
        site.fault_file.write_text("hold:confine")
        attacking = background.submit(connection.probe, site.exploit)
        await_held(site, "confine")
        [restored] = restored_servers(site)
        own_cgroup_listing().write_text(str(restored))
        site.fault_file.unlink()

        assert attacking.result().status == 0
        incident = site.incident(connection)
        assert (incident["outcome"], incident["severity"]) == ("failed", "safety")
        assert "not confined: it is outside the container's cgroups" in incident["reason"]
        host.wait_for(lambda: not host.running(restored), "the process to be ended")
        with site.connect() as later:
            site.enter_decoy(later)


def test_each_decoy_has_its_own_uids(site):
    with site.connect() as first, site.connect() as second:
        site.enter_decoy(first)
        site.enter_decoy(second)
        uids = [int(host.status(site.decoy(each)["pid"])["Uid"][0]) for each in (first, second)]
    assert abs(uids[0] - uids[1]) >= 65536
