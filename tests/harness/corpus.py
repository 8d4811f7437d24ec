"""Ordinary and sloppy requests, none of them an attack, that pass close by the triggers."""

import random
import re
from urllib.parse import quote

from harness.client import request_bytes

# Words read better in one string than one on each line.
# ruff: noqa: SIM905
PLACES = """/ / / /icons/ /cgi-bin/ /html/ /html/ /search/ /search/ /legacy/ /app/ /cached/ /dav/
    /shared-files/ /r/ /r/ /index.php/ /img /img/ /~bob/ /a/../ // /./""".split()
FILES = "/index.html /index.html / /cached/page /dav/a.txt /img/a.txt /index.php".split()
SCRIPTS = ["/cgi-bin/status.cgi", "/cgi-bin/settings.cgi"]
WORDS = [
    *"index.html a.txt home media etc usr var news 2024 c++ c# R&D why? 100% 50%off a%zz".split(),
    *"%20 %2F %25 %3f ... a..b .hidden v1.2 me@shop.example @name o'reilly a|b unix: [1]".split(),
    *["my file", "two  spaces", "50% off", "what??????", "a + b + c", "line\r\n", "two\nlines"],
    *["книги и журналы", "日本語のページ", "صفحة رئيسية", "crème brûlée", "🙂🙂🙂", "ΑΒΓ" * 40],
    *["Invoice 12\r\nTotal: 5 EUR", "Name:\r\nPhone: 1", "nginx HTTP/1.1\r\n"],
    "what is GET / HTTP/1.1\r\nHost: shop.example",
]
# Missing pages and cut links whose names start as a probe's do.
NEAR_MISSES = """/html/etc/group-tours /html/etc/hosts_and_guests /html/etc/passwd-reset
    /html/etc/shadows /img.. /img... /img.""".split()
QUERIES = [
    *["", "page=2", "q=100%", "q=a+b+c", "a=x|y", "q=unix:time", "t=a%0d%0ab", "x=../y", "?"],
    *["next=http://shop.example/a|b", "f=()%20{", "state=" + "eyJhbGciOi" * 170, "q=%2F"],
]
HOSTS = [
    *["localhost"] * 60,
    *"LOCALHOST. shop.example:8080 under_score a..b 127.0.0.1 [::1] [::1]:80 [::1]: [::1]/".split(),
    *"[fe80::1%25eth0] [fe80::1%eth0]:80 ::1 [::1 [] o'reilly.example shop.example/".split(),
    *["", "münchen.example", "shop example", "localhost:port", "http://localhost"],
]
HEADERS = [
    *["User-Agent: curl/8.5.0", "User-Agent: Fetcher () {beta}", "User-Agent: (compatible; Bot)"],
    *["Proxy-Connection: keep-alive", "Proxy: none", "Connection: keep-alive,", "Accept: */*"],
    *["X-Empty:", "X-Json: {}", "No colon", "Accept-Language: de,,en", 'If-None-Match: "a"'],
]
CHUNKED_BODIES = [
    *["3\r\nabc\r\n0\r\n\r\n", "00000000000000000003\r\nabc\r\n0\r\n\r\n", "0\r\n\r\n"],
    *["3;x=y\r\nabc\r\n0\r\n\r\n", "size\r\n", "-1\r\n", '{"not": "chunked"}\r\n'],
]


def encode(chance, word):
    """As a library does, as a careless one does, twice, or not at all."""
    ways = [quote(word), quote(word), quote(word).lower(), quote(word, safe="%?#&+@|:'[]")]
    ways.append(quote(quote(word)))
    if word.isprintable():
        ways += [word, word.replace(" ", "+")]
    return chance.choice(ways)


def target(chance):
    if chance.random() < 0.005:
        path = chance.choice(NEAR_MISSES)
    elif chance.random() < 0.3:
        path = chance.choice(SCRIPTS if chance.random() < 0.02 else FILES)
    else:
        words = chance.choices(WORDS, k=chance.randint(1, 4))
        path = chance.choice(PLACES) + "/".join(encode(chance, word) for word in words)
    if chance.random() < 0.3:
        path += "?" + "&".join(chance.choices(QUERIES, k=chance.randint(1, 2)))
    # Chance can spell lighttpd's probe for CVE-2019-11072, which no trigger could tell from itself.
    if re.fullmatch(r"(/|%2[Ff])+\?", path):
        path += "page=2"
    odd = [f"http://localhost{path}", "index.html", "www.shop.example/a", "mailto:a@shop.example"]
    return chance.choice(odd) if chance.random() < 0.03 else path


def ranges(chance):
    size, step = chance.choice([1, 10, 4096, 1 << 31, 1 << 62]), chance.choice([1, 1, -1])
    start = chance.randrange(size)
    # Pages may end where the next starts, or run into it. The last may be empty.
    page, excess = chance.choice([64, 4096, 65536]), chance.choice([-1, -1, 0, 100])
    count = chance.choice([chance.randint(2, 60), 60])
    pages = [f"{n * page}-{(n + 1) * page + excess}" for n in range(count)]
    pages += chance.choice([[], [], [f"{count * page}-{count * page - 1}"]])
    return chance.choice(["bytes=", "bytes=", "Bytes= ", "items="]) + chance.choice(
        [
            *[f"{start}-", f"-{size}", f"{start}-{size}", f"{size}-{start}", "0-0,-1", "-", "a-b"],
            *["0--1", "0-99,50-149,100-", "-5000,-6000", "0-" + "9" * 30, ",".join(pages[::step])],
        ]
    )


def request(chance):
    method = chance.choices(["GET", "HEAD", "POST", "OPTIONS", "COPY", "get"], [70, 9, 9, 2, 4, 1])
    lines, body = [f"{method[0]} {target(chance)}", f"Host: {chance.choice(HOSTS)}"], ""
    lines += chance.choices(HEADERS, k=chance.randint(0, 1))
    if chance.random() < 0.2:
        lines.append(f"Range: {ranges(chance)}")
    if method == ["COPY"]:
        share = chance.choice(["/dav/", "/shared-files/"])
        lines[0] = f"COPY {share}missing.txt"
        folder = chance.choice(["", "http://localhost"]) + share + chance.choice(["", "old/../"])
        lines.append(f"Destination: {folder}{encode(chance, chance.choice(WORDS))}")
    elif method == ["POST"] and chance.random() < 0.5:
        lines.append("Transfer-Encoding: chunked")
        body = chance.choice(CHUNKED_BODIES)
    elif method == ["POST"]:
        body = "text=" + quote(chance.choice(WORDS))
    return request_bytes("\n".join(lines), body)


def requests(seed, count):
    chance = random.Random(seed)
    return [request(chance) for _ in range(count)]
