"""Headless Chromium. Use it inside a network namespace, as it calls its makers by itself."""

import subprocess
import tempfile
from html.parser import HTMLParser

from harness.host import SLOWDOWN


def chromium(url, *options):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [
            *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"),
            *("--disable-background-networking", "--disable-crash-reporter", "--hide-scrollbars"),
            *("--virtual-time-budget=1000", f"--user-data-dir={profile}", *options, url),
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120 * SLOWDOWN)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Page(HTMLParser):
    """What a page holds once its script has run."""

    def __init__(self, url):
        super().__init__()
        self.tags, self.attributes, self.text, self.items, self.in_item = [], set(), "", [], False
        self.feed(chromium(url, "--dump-dom"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "li":
            self.items.append("")
            self.in_item = True

    def handle_endtag(self, tag):
        self.in_item &= tag != "li"

    def handle_data(self, data):
        self.text += data + " "
        if self.in_item:
            self.items[-1] += data + " "
