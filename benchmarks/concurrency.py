"""The paper's figure 6b: ordinary users' round trips beside attackers."""

import time

from benchmarks import crowd
from benchmarks.client import PAGE
from benchmarks.payload import pieces
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import CHECKPOINT, exploit_of, running


def measure(run: Run) -> None:
    server = "apache"
    exploit, request = exploit_of(server), PAGE.padded(pieces(2))
    with running(server) as prepared, running(server, CHECKPOINT) as checkpoint:
        loads = [(prepared, count, f"{count} attackers") for count in run.attacker_counts()]
        loads.append((checkpoint, 20, "20 attackers, checkpoint"))
        for users in range(25, 151, run.size(25, 125)):
            run.say(f"concurrency: {users} users")
            for site, attackers, series in loads:
                key = Key("concurrency", server, "user_ms", series, users)
                with (
                    crowd.attackers(attackers, site.plain, exploit, run.samples, key),
                    crowd.users(users, site.plain, request, run.samples, key),
                ):
                    time.sleep(run.size(3, 2))
                site.settle()
