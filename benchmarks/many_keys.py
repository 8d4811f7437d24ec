"""A hand-off from a server with 2,000 sites, each with an RSA key of its own, beside one with one."""

import datetime
import multiprocessing
import shutil
from contextlib import ExitStack
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks.plan import Run
from benchmarks.samples import Key
from benchmarks.site import BUILD, Site, exploit_of, running, wait_until

SITES = 2000
# Making them takes a minute or two, so they are kept between runs.
KEYS = BUILD / "bench-keys"
VIRTUAL_HOST = {
    "nginx": "server {{ listen 127.0.0.1:{port} ssl; server_name {name};"
    " ssl_certificate {pem}; ssl_certificate_key {pem}; }}",
    "apache": "<VirtualHost *:{port}>\nServerName {name}\nSSLEngine on\n"
    "SSLCertificateFile {pem}\n</VirtualHost>",
    "lighttpd": '$HTTP["host"] == "{name}" {{ ssl.pemfile = "{pem}" }}',
}


def make_key(name: str) -> None:
    """Writes a certificate and its key to one file."""
    if (path := KEYS / f"{name}.pem").exists():
        return
    key, now = rsa.generate_private_key(65537, 2048), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), 1, now, now + datetime.timedelta(days=3650)
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    partial = path.with_suffix(".new")
    partial.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    partial.replace(path)


def add_sites(site: Site, names: list[str]) -> None:
    keys = Path(shutil.copytree(KEYS, site.dir / "conf/keys"))
    hosts = "\n".join(
        VIRTUAL_HOST[site.server].format(port=site.tls.port, name=name, pem=keys / f"{name}.pem")
        for name in names
    )
    file = site.dir / "conf/server.conf"
    if site.server == "nginx":
        inside_http = file.read_text().rstrip().removesuffix("}")
        file.write_text(f"{inside_http}server_names_hash_max_size 8192;\n{hosts}\n}}\n")
    else:
        file.write_text(f"{file.read_text()}\n{hosts}\n")


def await_prepared(site: Site) -> None:
    """Until the new template is in the decoys, a hand-off is a checkpoint."""

    def is_prepared() -> bool:
        site.settle()
        worked = exploit_of(site.server).round_trip_ms(site.tls) is not None
        site.settle()
        return worked and site.incidents(1)[0].get("method") == "prepared"

    wait_until(site.answers, "the server with many sites")
    wait_until(is_prepared, "its first prepared hand-off")


def measure_server(run: Run, server: str, names: list[str]) -> None:
    exploit = exploit_of(server)
    # Checking 2,000 sites for what traps would cover takes minutes.
    flag = "--settings=traps.enabled = false"
    with running(server, flag) as one, running(server, flag) as many, ExitStack() as stack:
        many.stop_server()
        add_sites(many, names)
        stack.callback(stack.enter_context(many.start_server()).terminate)
        await_prepared(many)
        for _ in range(run.size(20, 5)):
            for series, site in (("one key", one), ("2,000 keys", many)):
                key = Key("keys", server, "round_trip_ms", series)
                site.time_attack(exploit, run.samples, key, tls=True)


def measure(run: Run) -> None:
    names = [f"site{number}.example" for number in range(1, SITES)]
    KEYS.mkdir(exist_ok=True)
    with multiprocessing.Pool() as processes:
        processes.map(make_key, names)
    for server in run.servers:
        run.say(f"keys: {server}")
        measure_server(run, server, names)
