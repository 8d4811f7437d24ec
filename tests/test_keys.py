"""No private key, ticket key or signing nonce reaches a decoy."""

import datetime
import hashlib
import os
import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa, utils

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
from harness.site import SERVERS, Site

P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def assert_stays_out(site, values, folder):
    """Also shows that the search finds them in production."""
    search = Search(values)
    with site.connect(TLS13) as connection:
        assert search.within(*received_by_decoy(site, connection, folder)) == set()
    assert search.within(*dump_of(site))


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
        path.write_text(path.read_text().replace("ssl_protocols", f"{text};\nssl_protocols"))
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


@pytest.mark.parametrize("server", SERVERS)
def test_ticket_keys_from_a_file(server, tmp_path):
    name, secret = os.urandom(16), os.urandom(32 if server == "apache" else 64)
    # lighttpd's file starts with a version and the times at which the key is valid.
    head = (
        b"".join(n.to_bytes(4, "little") for n in (0, 1, 2**31 - 1))
        if server == "lighttpd"
        else b""
    )
    with Site(server, "--keep-images", tmp_path) as site:
        path = site.dir / "conf/tickets"
        path.write_bytes(head + name + secret)
        directive = {
            "nginx": f"ssl_session_ticket_key {path}",
            "apache": f"SSLSessionTicketKeyFile {path}",
            "lighttpd": f'ssl.stek-file = "{path}"',
        }
        add_directive(site, directive[server])
        site.reload()
        assert_stays_out(site, [("ticket key", secret)], tmp_path)


def test_key_that_nginx_loads_for_each_handshake(tmp_path):
    with Site("nginx", "--keep-images", tmp_path) as site:
        path = site.dir / "conf/server.conf"
        path.write_text(path.read_text().replace("conf/key.pem", "conf/key$ssl_client_serial.pem"))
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
