"""WordPress on nginx with PHP-FPM, and on Apache's prefork with mod_php and ModSecurity."""

import importlib
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

from benchmarks.client import Endpoint, Exploit, Request, ordinary_ms
from benchmarks.memory import megabytes
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import BUILD, WARM, Controlled, spellings_of, wait_until

FLAWS = {"nginx": "CVE-2019-11043", "apache": "CVE-2021-41773"}
BLOG, HOST = Endpoint("198.18.0.1", 443, tls=True), "blog.example"
WORKERS = 40
PREFORK = f"""StartServers {WORKERS}
MinSpareServers {WORKERS}
MaxSpareServers {WORKERS + 1}
MaxRequestWorkers {WORKERS}
"""


def real_site(server: str) -> Any:
    """The end-to-end tests' throw-away host, with Debian's own server running."""
    sys.path.append(str(BUILD.parent / "tests"))
    harness = importlib.import_module("harness.real_site")
    return harness.RealSite(server, f"{server}-wordpress.sh")


def spellings(server: str) -> list[Exploit]:
    first, second = (each.but(host=HOST) for each in spellings_of(server, FLAWS[server]))
    # The second of nginx's expects the demo's back end.
    other_script = first.but(path=first.request.path.replace("PHP%0Ainfo", "a/b%0ac"))
    return [first, other_script if server == "nginx" else second]


def apache_mb(site: Any) -> float:
    """All its processes' shares of resident memory, with no request served yet."""
    wait_until(lambda: len(site.workers()) == WORKERS, "Apache's workers")
    # A worker seals just after it has appeared.
    time.sleep(3)
    master = int(site.run("cat /run/apache2/apache2.pid"))
    master_file = site.root / f"proc/{master}/smaps_rollup"
    files = [f"/proc/{pid}/smaps_rollup" for pid in site.workers() + site.processes("hp-template")]
    return sum(megabytes(file, ["Pss"]) for file in [str(master_file), *files])


def measure_memory(run: Run, site: Any, build: str) -> None:
    settings = site.root / "etc/apache2/mods-available/mpm_prefork.conf"
    usual = settings.read_text()
    settings.write_text(PREFORK)
    for measure, command in (("plain_mb", "a2dismod"), ("modsecurity_mb", "a2enmod")):
        site.run(f"{command} -q security2; systemctl stop apache2; systemctl start apache2")
        run.samples.add(Key("real", "apache", measure, build), apache_mb(site))
    settings.write_text(usual)
    site.run("systemctl stop apache2; systemctl start apache2")


def use_method(site: Any, controller: Controlled, method: str) -> None:
    def is_back() -> bool:
        with suppress(OSError):
            return bool(controller.status())
        return False

    settings = site.root / "etc/kipper/kipper.toml"
    others = settings.read_text().splitlines(keepends=True)
    kept = "".join(line for line in others if not line.startswith("decoys."))
    # A lease would keep each decoy in use for minutes, so the site would not settle.
    settings.write_text(f'decoys.handoff = "{method}"\ndecoys.lease = "0s"\n{kept}')
    site.run("systemctl stop kipper; systemctl start kipper")
    wait_until(is_back, "the controller")
    controller.settle()


def measure_handoffs(run: Run, site: Any) -> None:
    def attack(exploit: Exploit) -> float | None:
        with site.network():
            return exploit.round_trip_ms(BLOG, site.new_address())

    # The tests' controller keeps each decoy's images, which takes longer than the hand-off.
    site.run("sed -i 's/ --keep-images [^ ]*//' /usr/local/bin/systemctl")
    site.switch_decoys_on()
    controller, exploits = Controlled(site.root / "var/lib/kipper", WARM), spellings(site.server)
    # The workers of a real site have run its application.
    for _ in range(20):
        with site.network(), BLOG.connect() as connection:
            ordinary_ms(connection, Request("/hello-world/", host=HOST))
    for method in ("prepared", "checkpoint"):
        use_method(site, controller, method)
        for measure, quiet in (("back_to_back_ms", False), ("quiet_ms", True)):
            for turn in range(run.size(8, 2)):
                elapsed = controller.timed(partial(attack, exploits[turn % 2]), quiet)
                run.samples.add_attack(Key("real", site.server, measure, method), elapsed)
        if (used := site.incidents()[-1].get("method")) != method:
            raise RuntimeError(f"the hand-offs were to be {method}, and were {used}")


def measure(run: Run) -> None:
    for server in (each for each in run.servers if each in FLAWS):
        run.say(f"real: {server}")
        with real_site(server) as site:
            if server == "apache":
                measure_memory(run, site, "stock")
            site.install_kipper()
            if server == "apache":
                measure_memory(run, site, "honey-patched")
            measure_handoffs(run, site)
