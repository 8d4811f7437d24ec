"""No private key, ticket key or signing nonce reaches a decoy."""

import datetime
import hashlib
import json
import os
import socket
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa, utils
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from harness.client import TLS12, TLS13, request_bytes, tls_context
from harness.host import memory, wait_for
from harness.leaks import (
    Search,
    both_orders,
    dump_of,
    images,
    key_values,
    load_key,
    pem_values,
    received_by_decoy,
)
from harness.site import SERVERS, Site, nginx_has

P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def assert_stays_out(site, values, folder):
    """Also shows that the search finds them in production."""
    search = Search(values)
    with site.connect(TLS13) as connection:
        assert search.within(*received_by_decoy(site, connection, folder)) == set()
    assert search.within(*dump_of(site))


def keys_that_the_audit_saw_removed(site):
    [report] = json.loads(site.command("audit", "--json").stdout)
    assert not report["leak"]
    return {
        each["place"]
        for each in report["findings"]
        if each["kind"] == "key" and each["in_raw_dump"]
    }


def install_key(site, key, password=None):
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    (site.dir / "conf/cert.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    cipher = (
        serialization.BestAvailableEncryption(password)
        if password
        else serialization.NoEncryption()
    )
    (site.dir / "conf/key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, cipher)
    )


def served_key(site):
    with site.connect(TLS13) as connection:
        return x509.load_der_x509_certificate(connection.socket.getpeercert(True)).public_key()


def add_directive(site, text):
    path = site.dir / "conf/server.conf"
    if site.server == "nginx":
        text += "" if text.endswith("}") else ";"
        path.write_text(path.read_text().replace("ssl_protocols", f"{text}\nssl_protocols"))
    else:
        path.write_text(f"{path.read_text()}\n{text}\n")


@pytest.mark.parametrize("key_type", ["rsa", "ecdsa", "ed25519"])
@pytest.mark.parametrize("server", SERVERS)
def test_neither_key_survives_a_renewal(server, key_type, tmp_path):
    with Site(server, "--key-type", key_type, "--keep-images", tmp_path) as site:
        path = site.summary["tls_key"]
        old = key_values(load_key(path)) + pem_values(path)
        assert_stays_out(site, old, tmp_path)

        renewed = rsa.generate_private_key(65537, 3072)
        install_key(site, renewed)
        site.reload()
        wait_for(lambda: served_key(site) == renewed.public_key(), "the new key to be served")
        assert_stays_out(site, old + key_values(renewed) + pem_values(path), tmp_path)


@pytest.mark.parametrize("server", ["nginx", "apache"])
def test_key_with_a_pass_phrase(server, tmp_path):
    """lighttpd cannot read such keys."""
    phrase, key = os.urandom(12).hex(), rsa.generate_private_key(65537, 2048)
    with Site(server, "--keep-images", tmp_path) as site:
        source = site.dir / "conf/phrase"
        source.write_text(phrase if server == "nginx" else f"#!/bin/sh\necho {phrase}\n")
        source.chmod(0o700)
        install_key(site, key, phrase.encode())
        directive = {
            "nginx": f"ssl_password_file {source}",
            "apache": f"SSLPassPhraseDialog exec:{source}",
        }
        add_directive(site, directive[server])
        site.reload()
        assert served_key(site) == key.public_key()
        assert_stays_out(site, [*key_values(key), ("phrase", phrase.encode())], tmp_path)


def write_ticket_key(site, expiry=2**31 - 1):
    """Returns the secret part."""
    name, secret = os.urandom(16), os.urandom(32 if site.server == "apache" else 64)
    # lighttpd's file starts with a version and the times at which the key is valid.
    head = b"".join(n.to_bytes(4, "little") for n in (0, 1, expiry))
    (site.dir / "conf/tickets").write_bytes(head * (site.server == "lighttpd") + name + secret)
    return secret


@pytest.mark.parametrize("server", SERVERS)
def test_ticket_keys_from_a_file_stay_out_and_go_when_retired(server, tmp_path):
    with Site(server, "--keep-images", tmp_path) as site:
        path = site.dir / "conf/tickets"
        directive = {
            "nginx": f"ssl_session_ticket_key {path}",
            "apache": f"SSLSessionTicketKeyFile {path}",
            "lighttpd": f'ssl.stek-file = "{path}"',
        }
        add_directive(site, directive[server])
        keys = []
        for label in ("retired", "current"):
            keys.append((label, write_ticket_key(site)))
            site.reload()
            assert_stays_out(site, keys, tmp_path)
        assert Search(keys).within(*dump_of(site)) == {"current"}


def read_only_shared_memory(pid):
    """A worker's baseline and list of keys, which it has mapped and never touched."""
    with open(f"/proc/{pid}/mem", "rb", 0) as mem:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if " r--s " in line and "/dev/zero" in line:
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                yield os.pread(mem.fileno(), end - start, start)


def test_a_ticket_key_goes_when_lighttpd_drops_it():
    """It looks for expired keys if it is awake at a multiple of 64 s."""

    def is_dropped():
        assert visitor.request("GET /index.html").status == 200
        return int(time.time()) % 64 == 2 and not search.within(*dump_of(site))

    with Site("lighttpd") as site:
        search = Search([("key", write_ticket_key(site, expiry=int(time.time()) + 10))])
        add_directive(site, f'ssl.stek-file = "{site.dir}/conf/tickets"')
        site.reload()
        assert search.within(*read_only_shared_memory(site.server_pid))
        with site.connect() as visitor:
            wait_for(is_dropped, "lighttpd to drop the key", timeout=4 * 64)
        assert not search.within(*read_only_shared_memory(site.server_pid))


def edit_configuration(site, old, new):
    path = site.dir / "conf/server.conf"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("place", ["directive", "map"])
def test_key_in_nginxs_configuration(place, tmp_path):
    with Site("nginx", "--keep-images", tmp_path) as site:
        path = site.dir / "conf/key.pem"
        if place == "directive":
            edit_configuration(site, str(path), f'"data:{path.read_text()}"')
        else:
            add_directive(site, f'map $ssl_server_name $key {{ default "{path.read_text()}"; }}')
            edit_configuration(site, str(path), "data:$key")
        site.reload()
        assert_stays_out(site, key_values(load_key(path)) + pem_values(path), tmp_path)
        assert any("server.conf:" in each for each in keys_that_the_audit_saw_removed(site))


def test_key_that_is_put_together_from_variables_turns_honey_patches_off():
    with Site("nginx") as site:
        path = site.dir / "conf/key.pem"
        first, *body, last = path.read_text().removeprefix("REAL-SECRET\n").splitlines()
        lines = "\n".join(body)
        add_directive(site, f'map $ssl_server_name $body {{ default "{lines}"; }}')
        edit_configuration(site, str(path), f'"data:{first}\n$body\n{last}"')
        site.reload()
        with site.connect(TLS13) as connection:
            assert connection.probe(site.exploit).matches(site.exploit["fixed"])
        assert "put together from variables" in (site.dir / "logs/error.log").read_text()
        audit = site.command("audit", check=False)
        assert audit.returncode != 0
        assert "put together from variables" in audit.stdout + audit.stderr


def test_pass_phrases_that_nginx_keeps_for_later(tmp_path):
    """It does so where a certificate's path has a variable. A short phrase must go as well."""
    phrases = {kind: os.urandom(6).hex().encode() for kind in ("server", "proxy", "grpc", "uwsgi")}
    key = rsa.generate_private_key(65537, 2048)
    with Site("nginx", "--keep-images", tmp_path) as site:
        conf = site.dir / "conf"
        for kind, phrase in phrases.items():
            (conf / kind).write_bytes(phrase)
        install_key(site, key, phrases["server"])
        add_directive(site, f"ssl_password_file {conf}/server")
        edit_configuration(site, "conf/cert.pem", "conf/cert$ssl_client_serial.pem")
        for kind, scheme in (("proxy", "https"), ("grpc", "grpcs"), ("uwsgi", "suwsgi")):
            location = f"""location /{kind}/ {{
                {kind}_pass {scheme}://127.0.0.1:1;
                {kind}_ssl_certificate {conf}/$host.pem;
                {kind}_ssl_certificate_key {conf}/$host.key;
                {kind}_ssl_password_file {conf}/{kind};
            }}"""
            edit_configuration(site, "location /dav/", f"{location} location /dav/")
        site.reload()
        assert served_key(site) == key.public_key()
        assert Search(phrases.items()).within(*dump_of(site)) == set(phrases)
        assert_stays_out(site, [*phrases.items(), *key_values(key)], tmp_path)
        assert keys_that_the_audit_saw_removed(site) >= {f"{conf}/{kind}" for kind in phrases}


def openssl(*arguments):
    return subprocess.check_output(["openssl", *arguments], stderr=subprocess.DEVNULL)


# Debian 13 has both of these, and Debian 12 neither.
if b"ML-DSA-87" in openssl("list", "-signature-algorithms"):

    def test_post_quantum_key(tmp_path):
        """Its private value has 4,896 bytes, and there is a seed beside it."""
        with Site("nginx", "--keep-images", tmp_path) as site:
            key, certificate = site.dir / "conf/new.key", site.dir / "conf/new.pem"
            files = ["-keyout", key, "-out", certificate]
            openssl("req", "-x509", "-newkey", "ML-DSA-87", "-noenc", "-subj", "/CN=a", *files)
            add_directive(site, f"ssl_certificate {certificate}; ssl_certificate_key {key}")
            site.reload()
            der = openssl("pkey", "-in", key, "-outform", "DER")
            # The value starts with 32 public bytes, a private 32, and the public key's hash.
            seed, value = der[-4932:-4900], der[-4896:]
            values = [("seed", seed), ("K", value[32:64]), ("vectors", value[128:])]
            assert Search(values).within(*dump_of(site)) == {"seed", "K", "vectors"}
            assert_stays_out(site, values, tmp_path)


if nginx_has("http_v3_module"):

    def test_quic_keys(tmp_path):
        host_key = os.urandom(32)
        # As ngx_http_v3_module.c derives them, with the salt "ngx_quic".
        derived = [
            (label, HKDF(hashes.SHA256(), 32, b"ngx_quic", info).derive(host_key))
            for label in ("av_token_key", "sr_token_key")
            for info in [b"\x00\x20" + bytes([len(label)]) + label.encode() + b"\x00"]
        ]
        values = [("host key", host_key), *derived]
        with Site("nginx", "--keep-images", tmp_path) as site:
            (site.dir / "conf/quic.key").write_bytes(host_key)
            add_directive(site, f"quic_host_key {site.dir}/conf/quic.key")
            site.reload()
            assert Search(values).within(*dump_of(site)) == {label for label, _ in values}
            assert_stays_out(site, values, tmp_path)


def test_key_that_nginx_loads_for_each_handshake(tmp_path):
    with Site("nginx", "--keep-images", tmp_path) as site:
        edit_configuration(site, "conf/key.pem", "conf/key$ssl_client_serial.pem")
        site.reload()
        with site.connect(TLS13):
            assert_stays_out(site, key_values(load_key(site.summary["tls_key"])), tmp_path)


class RecordedHandshake:
    """A TLS 1.2 client that keeps the handshake, in which the server's signature is in the clear."""

    def __init__(self, site):
        self.socket = socket.create_connection(("127.0.0.1", site.summary["https_port"]), 20)
        self.port = self.socket.getsockname()[1]
        self.incoming, self.outgoing, self.sent, self.received = (
            ssl.MemoryBIO(),
            ssl.MemoryBIO(),
            b"",
            b"",
        )
        self.tls = tls_context(TLS12).wrap_bio(self.incoming, self.outgoing)
        self.pump(self.tls.do_handshake)

    def pump(self, operation):
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                data = self.outgoing.read()
                self.sent += data
                self.socket.sendall(data)
                data = self.socket.recv(1 << 16)
                assert data, "the server closed the connection"
                self.received += data
                self.incoming.write(data)

    def server_messages(self):
        records, stream, messages = self.received, b"", {}
        while records[0] == 22:
            end = 5 + int.from_bytes(records[3:5], "big")
            stream, records = stream + records[5:end], records[end:]
        while stream:
            end = 4 + int.from_bytes(stream[1:4], "big")
            messages[stream[0]], stream = stream[4:end], stream[end:]
        return messages

    def nonce(self, key):
        server_hello, key_exchange = (self.server_messages()[kind] for kind in (2, 12))
        end = 4 + key_exchange[3]
        assert key_exchange[end : end + 2] == b"\x04\x03", "not signed with ECDSA and SHA-256"
        r, s = utils.decode_dss_signature(key_exchange[end + 4 :])
        digest = hashlib.sha256(self.sent[11:43] + server_hello[2:34] + key_exchange[:end]).digest()
        scalar = key.private_numbers().private_value
        nonce = (int.from_bytes(digest, "big") + r * scalar) * pow(s, -1, P256_ORDER) % P256_ORDER
        assert (
            ec.derive_private_key(nonce, ec.SECP256R1()).public_key().public_numbers().x
            % P256_ORDER
            == r
        )
        return nonce


@pytest.mark.parametrize("server", SERVERS)
def test_the_nonce_of_the_attackers_own_handshake(server, tmp_path):
    with Site(server, "--key-type", "ecdsa", "--keep-images", tmp_path) as site:
        client = RecordedHandshake(site)
        with client.socket:
            client.tls.write(request_bytes(site.exploit["request"]))
            status = site.exploit["unfixed"]["status"]
            assert client.pump(client.tls.read).startswith(b"HTTP/1.1 %d" % status)
            decoy = site.decoy(client)
            received = [*images(tmp_path / decoy["id"]), memory(decoy["pid"])]
        nonce = client.nonce(load_key(site.summary["tls_key"]))
        search = Search(
            both_orders("nonce", nonce) + both_orders("inverse", pow(nonce, -1, P256_ORDER))
        )
        assert search.within(*received) == set()
        assert search.within(b"xyz" + nonce.to_bytes(32, "little")) == {"nonce"}
