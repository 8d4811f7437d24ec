"""What a large site costs: its snapshot, and a reload of a large configuration."""

import os
import resource
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import KIPPER, Site, children, running, wait_until

PAGES = 2000
WORKERS = 8
MAP_LINES = 200_000
MAP = "map_hash_max_size 524288; map_hash_bucket_size 256; map $uri $moved { include moved.map; }"


def write_pages(www: Path) -> None:
    """A tree of pages of 20 KB, each with a menu and links to its ten children."""
    (www / "articles").mkdir()
    for number in range(PAGES):
        linked = [*range(20), *range(10 * number + 1, min(PAGES, 10 * number + 11))]
        links = "".join(f'<li><a href="/articles/{each}.html">Article</a>' for each in linked)
        text = f"<p>Paragraph of article {number}, with <em>some</em> ordinary words.</p>" * 280
        (www / f"articles/{number}.html").write_text(f"<!doctype html><ul>{links}</ul>{text}")
    with open(www / "index.html", "a") as front:
        front.write('<a href="/articles/0.html">Articles</a>')


def build_seconds(site: Site) -> float:
    """With the default limits, and by links alone."""
    settings = Path(site.config)
    lines = settings.read_text().splitlines(keepends=True)
    by_links = settings.with_name("by-links.toml")
    by_links.write_text("".join(line for line in lines if not line.startswith("public =")))
    began = time.monotonic()
    subprocess.run(
        [KIPPER, "--config", by_links, "decoy", "build"], check=True, capture_output=True
    )
    site.settle()
    elapsed = time.monotonic() - began
    newest = max((site.dir / "state/layers").glob("*/*/srv/*/www/articles"), key=os.path.getctime)
    if len(os.listdir(newest)) != PAGES:
        raise RuntimeError("the decoys did not get every page")
    return elapsed


def family_seconds(pid: int) -> float:
    """That of a process and of all that it has started, whether they have ended or not."""
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(map(family_seconds, children(pid)))


def processor_seconds(site: Site) -> float:
    """Counts again if a process ends meanwhile, as outdated decoys do after a reload."""
    for _ in range(100):
        with suppress(FileNotFoundError, ProcessLookupError):
            return family_seconds(site.controller_pid)
    raise RuntimeError("the controller's processes do not come to rest")


def check_seconds(site: Site) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    command = [f"{site.dir}/sbin/nginx", "-tq", "-c", f"{site.dir}/conf/server.conf"]
    subprocess.run(command, env={"LD_LIBRARY_PATH": str(site.dir / "lib")}, check=True)
    return spent() - before


def reload_seconds(site: Site, edition: int) -> float:
    lines = (
        f"/old/section-{n % 97}/article-{n} /articles/{n + edition}/;\n" for n in range(MAP_LINES)
    )
    (site.dir / "conf/moved.map").write_text("".join(lines))
    old, before = set(site.workers()), processor_seconds(site)
    os.kill(site.server_pid, signal.SIGHUP)
    wait_until(lambda: not old & set(site.workers()), "the old workers to end")
    wait_until(lambda: site.status()["workers"] == WORKERS, "the new workers to be prepared")
    site.settle()
    return processor_seconds(site) - before


def measure_reloads(run: Run) -> None:
    with running("nginx") as site:
        file = site.dir / "conf/server.conf"
        text = file.read_text().replace("worker_processes 2", f"worker_processes {WORKERS}")
        file.write_text(text.replace("sendfile on;", "sendfile on; include added/*;" + MAP))
        (site.dir / "conf/added").mkdir()
        for edition in range(2 * run.size(15, 3)):
            # Only a change in which files are included makes the controller run `nginx -T`.
            series = "a file added" if edition % 2 == 0 else "the map changed"
            if edition % 2 == 0:
                (site.dir / f"conf/added/{edition}.conf").touch()
            reload, check = reload_seconds(site, edition), check_seconds(site)
            run.samples.add(Key("content", "nginx", "reload_s", series), reload)
            run.samples.add(Key("content", "nginx", "check_s"), check)
            run.samples.add(Key("content", "nginx", "reload_vs_check", series), reload / check)


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"content: {server}")
        # The demo crawls faster than the default.
        with running(
            server, "--settings=snapshot.refresh = '0s'\nsnapshot.per_second = 100"
        ) as site:
            write_pages(site.dir / "www")
            run.samples.add(Key("content", server, "build_s"), build_seconds(site))
    if "nginx" in run.servers:
        measure_reloads(run)
