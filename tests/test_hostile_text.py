"""Markup, escapes, line breaks and invalid UTF-8 stay inert wherever they are shown."""

import re
import subprocess

import pytest

from harness.browser import console_at
from harness.debian import promtool
from harness.host import wait_for
from harness.intruder import Intruder
from harness.site import KIPPER
from harness.story import story
from harness.team import fetch, sent_of

MARKUP = "<img src=x onerror=alert(1)><!channel>`"
HOSTILE = MARKUP.encode() + b"\x1b[2J\r\n<13>1 forged\xff\xe2\x80\xae"
ESCAPED = MARKUP + r"\x1b[2J\r\n<13>1 forged\xff\u202e"


@pytest.fixture(scope="module")
def hostile(team):
    octal = "".join(f"\\{byte:03o}" for byte in HOSTILE)
    with Intruder(team.site, source="127.0.9.1") as intruder:
        intruder.run(f'text=$(printf "{octal}"); /bin/true "$text"; echo x >"/tmp/$text"')
        intruder.connection.send(
            b"GET /" + HOSTILE.replace(b"\r\n", rb"\r\n") + b" HTTP/1.1\r\n\r\n"
        )
        intruder.connection.read()
    return story(team.site, intruder.connection)


def is_inert(text):
    text = text.encode() if isinstance(text, str) else text
    return re.fullmatch(rb"[ -~\n]*", text) and not re.search(rb"(?m)^<13>", text)


def test_hostile_text_is_inert_in_the_terminal(team, hostile):
    kinds = {event["kind"] for event in hostile["events"] if ESCAPED[:45] in event["text"]}
    assert kinds == {"request", "exec", "write"}
    assert not is_inert(HOSTILE)
    for arguments in (["show", hostile["id"]], ["replay", "--speed=0", hostile["id"]], ["list"]):
        text = team.site.command("incidents", *arguments).stdout
        assert is_inert(text)
        assert MARKUP in text
    watching = [KIPPER, "--config", team.site.config, "incidents", "watch", "--since=1h"]
    with subprocess.Popen([*watching, "--source=127.0.9.1"], stdout=subprocess.PIPE) as watch:
        lines = [watch.stdout.readline() for _ in hostile["events"]]
        watch.terminate()
        watch.communicate()
    assert is_inert(b"".join(lines))
    assert ESCAPED.encode() in b"".join(lines)
    assert watch.returncode == 0


def test_hostile_text_is_inert_in_the_page(team, hostile):
    for view in (f"incident={hostile['id']}", "source=127.0.9.1", "view=source&source=127.0.9.1"):
        with console_at(f"{team.console}&{view}") as page:
            assert ESCAPED in page.text_content("main")
            assert page.locator("img").count() == page.locator("script").count() == 1
            assert page.locator("[onerror]").count() == 0


def test_hostile_text_is_inert_in_every_output(team, hostile):
    sent = sent_of(hostile, team.secured.events)
    assert len(sent) == len(hostile["events"])
    assert [each["file"]["path"] for each in sent if each["event"]["action"] == "write"] == [
        "/tmp/" + ESCAPED
    ]
    [slack, *_] = wait_for(
        lambda: [
            body["text"] for body in team.webhook.bodies("/slack") if "onerror" in body["text"]
        ],
        "the message for Slack",
    )
    assert is_inert(slack)
    assert "<" not in slack
    [line] = [each for each in slack.splitlines() if each.startswith("    ran ``` /bin/true")]
    assert "&gt;`\\x1b" in line
    assert (line.count("```"), line[-3:]) == (2, "```")
    wait_for(lambda: b"onerror" in b"".join(team.webhook.raw("/json")), "the webhook")
    assert is_inert(b"".join([*team.secured.raw(), *team.webhook.raw("/json")]))


def test_metrics_pass_promtool_and_hold_no_visitors_text(team, hostile):
    status, text = fetch(team.site.status()["metrics"]["url"])
    subprocess.run([promtool(), "check", "metrics"], input=text, check=True)
    assert status == 200
    assert is_inert(text)
    assert b"onerror" not in text
    counted = re.findall(rb'kipper_attempts_total{outcome="decoy".*} (\d+)', text)
    assert sum(map(int, counted)) == team.site.count("decoy")
