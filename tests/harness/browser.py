"""Headless Chromium. Use it inside a network namespace, as it calls its makers by itself."""

import contextlib
import os
import signal
import subprocess
import tempfile
from html.parser import HTMLParser

from harness.host import SLOWDOWN


@contextlib.contextmanager
def command_for(url, options):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        yield [
            *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server"),
            *("--disable-background-networking", "--disable-crash-reporter", "--hide-scrollbars"),
            *(f"--user-data-dir={profile}", *options, url),
        ]


def chromium(url, *options):
    """Prints a page. It is for one that stays, as Chromium waits here for the page to settle."""
    with command_for(url, ["--virtual-time-budget=1000", *options]) as command:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120 * SLOWDOWN)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def visiting(url, *options):
    """Keeps a page open, and leaves it to the caller to see when it has done its work."""
    with (
        command_for(url, options) as command,
        subprocess.Popen(command, start_new_session=True) as browser,
    ):
        try:
            yield
        finally:
            os.killpg(browser.pid, signal.SIGKILL)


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
