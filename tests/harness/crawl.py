"""A crawler of the tests' own, to say which URLs a visitor reaches."""

import re
from html import unescape
from urllib.parse import urljoin, urlsplit

LINK = re.compile(r"""\b(?:href|src)=["']([^"']*)|url\(["']?([^"')]*)""")
TIME_OR_NONCE = re.compile(rb"secret=(?:\\?\"|&quot;)?\w{10}|\b[0-9a-f]{10,}\b|\d+")
MAX_URLS = 500


def crawl(get, front):
    """`get` takes a path with its query. Returns each one's answer."""
    answers, queue = {}, ["/"]
    while queue and len(answers) < MAX_URLS:
        uri = queue.pop(0)
        if uri in answers:
            continue
        answer = answers[uri] = get(uri)
        headers = {name.lower(): value for name, value in answer.headers}
        links = [headers.get("location", "")]
        if re.match("text/(html|css)", headers.get("content-type", "")):
            links += map("".join, LINK.findall(answer.body.decode(errors="replace")))
        for link in links:
            parts = urlsplit(urljoin(front + uri, unescape(link)))
            if parts.hostname == urlsplit(front).hostname:
                queue.append((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
    return answers


def same(one, other):
    """Times and nonces aside."""
    bodies = {TIME_OR_NONCE.sub(b"", answer.body) for answer in (one, other)}
    return one.status == other.status and len(bodies) == 1
