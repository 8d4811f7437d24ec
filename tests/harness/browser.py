"""Headless Chromium. Use it inside a network namespace, as it calls its makers by itself."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile

from playwright.sync_api import expect, sync_playwright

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


@contextlib.contextmanager
def driven_browser():
    expect.set_options(timeout=30_000 * SLOWDOWN)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )
        yield browser
        browser.close()


@contextlib.contextmanager
def new_tab(browser, **options):
    """In a profile of its own. A script's error, or a breach of the page's policy, fails the test."""
    context, faults = browser.new_context(**options), []
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
    try:
        yield context.new_page()
    finally:
        context.close()
    assert not faults


@contextlib.contextmanager
def console_at(url):
    """Yields the page once it shows its data."""
    with driven_browser() as browser, new_tab(browser) as page:
        page.goto(url)
        expect(page.get_by_role("status")).to_have_text("live")
        yield page
