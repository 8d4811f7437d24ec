"""A month of made-up incidents, put into the last release's store, so that its upgrade indexes them."""

import contextlib
import json
import signal
import sqlite3
import subprocess
from datetime import UTC, datetime, timedelta

from harness.site import TOP

FLAWS = ["dotenv", "git", "phpunit", "CVE-2021-41773", *(f"own-trap-{n}" for n in range(8))]
REGULAR, PATIENT = "198.18.0.7", "2001:db8::7"
COUNT = 700


def made_up():
    """One an hour, oldest first. Every tenth is from the regular, and three have commands."""
    now = datetime.now(UTC)
    for number in range(COUNT):
        time = now - timedelta(hours=COUNT - number, minutes=-30)
        ran = [f"wget http://files{number}.example/stage2.sh"] if number in (5, 305, 605) else []
        source = REGULAR if number % 10 == 0 else f"198.18.{1 + number % 4}.{1 + number % 127}"
        yield {
            "id": f"{time:%Y%m%d-%H%M%S}-{number:010x}",
            "time": time.isoformat(),
            "server": "apache",
            "patch": FLAWS[number * number % 23 % len(FLAWS)]
            if number % 2
            else FLAWS[number // 2 % len(FLAWS)],
            "source_ip": PATIENT if ran else source,
            "source_port": 40000 + number,
            "site": "shop.example",
            "request": f"GET /app{number}/a/long/path/that/a/narrow/table/has/no/room/for/.env HTTP/1.1",
            "outcome": "decoy" if ran else "observed",
            **({"commands": ran, "end": "the decoy was idle"} if ran else {}),
        }


def fill(site):
    """Returns the incidents, oldest first."""
    site.kill_controller(signal.SIGTERM)
    archive = TOP / "tests/released/state.tar.xz"
    subprocess.run(["tar", "-C", site.dir, "-xf", archive, "state/incidents"], check=True)
    incidents = list(made_up())
    with (
        contextlib.closing(sqlite3.connect(site.dir / "state/incidents/incidents.db")) as store,
        store,
    ):
        store.execute("DELETE FROM incidents")
        for each in incidents:
            time = int(datetime.fromisoformat(each["time"]).timestamp() * 1000)
            facts = [each[name] for name in ("id", "patch", "source_ip", "outcome")]
            store.execute(
                "INSERT INTO incidents (id, patch, source_ip, outcome, time, severity, document) VALUES (?, ?, ?, ?, ?, ?, ?)",
                [*facts, time, "commands" in each, json.dumps(each)],
            )
            for command in each.get("commands", []):
                event = {
                    "time": each["time"],
                    "kind": "exec",
                    "severity": "interaction",
                    "text": command,
                    "process": {"pid": 2},
                }
                store.execute(
                    "INSERT INTO events (incident, document) VALUES (?, ?)",
                    [each["id"], json.dumps(event)],
                )
    site.start_controller()
    return incidents
