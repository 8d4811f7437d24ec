"""Finding incidents and sources."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from harness.month import COUNT, PATIENT, REGULAR
from harness.team import fetch


def search(page, **fields):
    for name, value in fields.items():
        page.fill(f"[name={name}]", value)
    page.get_by_role("button", name="Search").click()


def expect_rows(page, incidents, rows="a.row"):
    expect(page.locator(rows).first).to_have_id(f"row-{incidents[0]['id']}")
    expect(page.locator(rows)).to_have_count(len(incidents))
    expect(page.locator(rows).last).to_have_id(f"row-{incidents[-1]['id']}")


def newest_first(console, picks=lambda each: True):
    return [each for each in [*console.month, console.intrusion] if picks(each)][::-1]


@pytest.mark.parametrize(
    ("fields", "picks"),
    [
        ({"source": f" {PATIENT.upper()} "}, lambda each: each["source_ip"] == PATIENT),
        ({"source": "198.18.3.0/24"}, lambda each: each["source_ip"].startswith("198.18.3.")),
        ({"patch": "PHPUnit"}, lambda each: each["patch"] == "phpunit"),
        ({"text": "stage2.sh"}, lambda each: "commands" in each),
        ({"text": "/app42/", "source": "198.18.0.0/16"}, lambda each: "/app42" in each["request"]),
    ],
    ids=["address", "prefix", "flaw", "text", "two"],
)
def test_a_search_covers_the_month_and_its_link_can_be_shared(console, page, fields, picks):
    search(page, **fields)
    expect_rows(page, newest_first(console, picks)[:50])
    assert console.token not in page.url
    other = page.context.new_page()
    other.goto(page.url)
    expect_rows(other, newest_first(console, picks)[:50])
    expect(other.locator("a.row").first).to_be_in_viewport()
    for name, value in fields.items():
        expect(other.locator(f"[name={name}]")).to_have_value(value.strip())


def test_a_time_span_reaches_the_list_the_tiles_and_the_api(console, page):
    since, until = (f"{datetime.now(UTC) - timedelta(days=age):%Y-%m-%d}" for age in (20, 19))
    wanted = newest_first(console, lambda each: each["time"].startswith(since))
    search(page, since=since, until=until)
    expect_rows(page, wanted)
    assert page.locator(".tile").first.inner_text().split("\n") == [
        "24",
        "probes",
        f"since {since} until {until}",
    ]
    answer = fetch(f"{console.url}api/incidents?since={since}&until={until}", console.token)[1]
    assert [each["id"] for each in json.loads(answer)] == [each["id"] for each in wanted]


def test_the_period_tabs_reach_the_list(console, page):
    expect(page.locator(".tile").first).to_contain_text("in the last 24 hours")
    assert 24 <= page.locator("a.row").count() <= 25
    page.get_by_role("link", name="more than probes").click()
    for tab, count in [("24 hours", 1), ("7 days", 2), ("30 days", 4)]:
        page.get_by_role("link", name=tab).click()
        expect_rows(page, newest_first(console, lambda each: "commands" in each)[:count])
        expect(page.locator(".tile.interaction b")).to_have_text(str(count))


def test_older_and_newer_page_through_it(console, page):
    page.get_by_role("link", name="30 days").click()
    everything = newest_first(console)
    expect_rows(page, everything[:50])
    for way, start in [("Older", 50), ("Older", 100), ("Newer", 50), ("Newer", 0)]:
        page.get_by_role("link", name=way).click()
        expect_rows(page, everything[start : start + 50])
    expect(page.locator("#newer")).to_have_attribute("aria-disabled", "true")


def test_a_mistake_and_an_empty_result_say_what_they_are(console, page):
    search(page, source="198.18")
    expect(page.get_by_role("alert")).to_contain_text('"198.18" is not an IP address')
    expect(page.locator("[name=source]")).to_have_value("198.18")
    search(page, source=PATIENT, since="1d")
    expect(page.locator("#incidents .empty")).to_contain_text("No incident matches since 1d")
    page.get_by_role("link", name="Search all that is stored").click()
    expect(page.locator("a.row")).to_have_count(3)


def test_by_source_puts_intruders_first_and_leads_to_all(console, page):
    page.get_by_role("link", name="30 days").click()
    total = len({each["source_ip"] for each in newest_first(console)})
    expect(page.locator("#all-sources")).to_have_text(f"8 of {total}: see all")
    first = page.locator("#by-source .rank code").all_inner_texts()[:3]
    assert first == [PATIENT, console.intrusion["source_ip"], REGULAR]
    page.click("#all-sources")
    seen = set()
    for start in range(0, total, 50):
        expect(page.locator("#sources .title")).to_contain_text(f"Sources{start + 1} to")
        seen |= set(page.locator(".rank code").all_inner_texts())
        page.locator("#next").dispatch_event("click")
    assert len(seen) == total


def test_a_sources_page_has_its_visits_in_order(console, page):
    page.locator("#by-source").get_by_text(REGULAR, exact=True).click()
    visits = newest_first(console, lambda each: each["source_ip"] == REGULAR)[::-1]
    expect_rows(page, visits[:50], "a.visit")
    expect(page.locator("#source")).to_contain_text(f"Incidents{COUNT // 10}")
    page.get_by_role("link", name="Later").click()
    expect_rows(page, visits[50:], "a.visit")
    page.get_by_role("link", name="Earlier").click()
    expect_rows(page, visits[:50], "a.visit")
    page.locator("a.visit").first.click()
    expect(page.locator("h1")).to_contain_text(visits[0]["id"])
