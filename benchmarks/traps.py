"""What traps cost an ordinary request, in instructions, and how long a trapped one takes."""

from functools import partial

from benchmarks.client import Exploit, Request, exchange
from benchmarks.instructions import per_request
from benchmarks.overhead import KINDS
from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import Site, kipper, running, wait_until
from benchmarks.worker import ONE_WORKER

HAS_MODULE = ("nginx", "apache")
KEEP_ALIVE = next(kind for kind, (tls, keep_alive) in KINDS.items() if keep_alive and not tls)
# Each form is a match and a probe for it. Some begin as the ordinary request does, or can begin anywhere.
FORMS = [
    ("path = '/index{0}\\.html'", "GET /index{0}.html"),
    ("path = '.*/secret-{0}\\.txt'", "GET /a/secret-{0}.txt"),
    ("path = '/tool-{0}/.*'", "GET /tool-{0}/a"),
    ("query = 'debug{0}=on'", "GET /?debug{0}=on"),
    ("headers = {{ User-Agent = '^scanner-{0}/' }}", "GET /\\nUser-Agent: scanner-{0}/1"),
]


def shipped() -> list[str]:
    return [each["id"] for each in kipper("patches", "list") if each["kind"] == "trap"]


def set_own_traps(site: Site, count: int) -> None:
    for number in range(count):
        match, probe = (text.format(number) for text in FORMS[number % len(FORMS)])
        (site.dir / f"conf/traps/own-{number}.toml").write_text(
            f'summary = "One of many"\n[[match]]\n{match}\ntext = "trapped"\n[[probe]]\nrequest = "{probe}"\n'
        )
    site.build()


def measure_module(run: Run, server: str) -> None:
    for build, flags in (("stock", "--stock"), ("module", "--variant=module")):
        with running(server, *ONE_WORKER[server], flags, warm=1) as site:
            site.stop_server()
            for kind in KINDS:
                run.samples.add(
                    Key("traps", server, kind, build), per_request(site, kind, build == "module")
                )


def measure_many(run: Run, server: str, flags: list[str]) -> None:
    only_own = f"--settings=patches.disabled = {shipped()}"
    for count in (10, 1000):
        with running(server, *ONE_WORKER[server], *flags, only_own, warm=1) as site:
            set_own_traps(site, count)
            last = Exploit(Request(f"/index{count - len(FORMS)}.html"), 200, b"trapped")
            wait_until(partial(last.round_trip_ms, site.plain), "the traps")
            site.stop_server()
            instructions = per_request(site, KEEP_ALIVE, has_traps=True)
            run.samples.add(Key("traps", server, "instructions", f"{count:,} traps"), instructions)


def measure_answers(run: Run, server: str, flags: list[str]) -> None:
    listed = {each["id"]: each for each in kipper("patches", "list")}
    with (
        running(server, *flags, "--settings=decoys.lease = '10m'", warm=1) as site,
        site.plain.connect() as connection,
    ):
        for series, trap in (("text", "dotenv"), ("PHP", "phpunit")):
            exploit = Exploit.from_probe(listed[trap]["probes"][0])
            exchange(connection, exploit.request)
            site.await_warm()
            for _ in range(run.size(200, 20)):
                answer = exchange(connection, exploit.request)
                key = Key("traps", server, "later_ms", series)
                run.samples.add_attack(key, answer.ms if exploit.worked(answer) else None)


def measure(run: Run) -> None:
    for server in run.servers:
        run.say(f"traps: {server}")
        flags = ["--variant=module"] if server in HAS_MODULE else []
        measure_answers(run, server, flags)
        measure_many(run, server, flags)
        if flags:
            measure_module(run, server)
