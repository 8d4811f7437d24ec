"""Signing in, keeping one's place, and knowing when the page is stale."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness.browser import new_tab


def test_signing_in_names_a_wrong_token_and_keeps_the_incident(console):
    with new_tab(console.browser) as page:
        page.goto(f"{console.url}#incident={console.intrusion['id']}")
        expect(page.get_by_label("Token")).to_be_focused()
        for typed in ("wrong é", f" {console.link} "):
            page.get_by_label("Token").fill(typed)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(
                "That token is wrong" if "wrong" in typed else console.intrusion["id"]
            )
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto(f"{console.url}#token=an-old-one")
        expect(page.get_by_role("alert")).to_contain_text("The link's token is wrong")


def test_a_new_tab_is_signed_in_and_an_old_link_does_not_sign_it_out(console, page):
    other = page.context.new_page()
    other.goto(f"{console.url}#token=an-old-one&incident={console.intrusion['id']}")
    expect(other.locator(".timeline")).to_be_visible()
    assert "token" not in other.url


def await_news(console, page):
    with console.site.connect() as connection:
        connection.probe(console.site.exploit, ["Accept-Language: en"])
    expect(page.locator(f"#row-{console.site.incident(connection)['id']}")).to_be_attached()


@pytest.mark.parametrize("tab_options", [{"viewport": {"width": 700, "height": 600}}])
def test_news_leave_focus_selection_scroll_and_typing_alone(console, page):
    row = page.locator(f"#row-{console.month[-3]['id']}")
    page.fill("[name=text]", "half a wo")
    row.focus()
    row.evaluate("row => getSelection().selectAllChildren(row.children[3])")
    page.locator(".rows").evaluate("rows => rows.scrollLeft = 120")
    await_news(console, page)
    expect(row).to_be_focused()
    expect(page.locator("[name=text]")).to_have_value("half a wo")
    assert page.evaluate("String(getSelection())") == console.month[-3]["source_ip"]
    assert page.locator(".rows").evaluate("rows => rows.scrollLeft") == 120


def test_a_filter_older_and_back_keep_the_place(console, page):
    page.get_by_role("link", name="30 days").click()
    for control, then in [
        ("#older", "#newer[href]"),
        ("text=more than probes", "[aria-current]:text('more')"),
    ]:
        page.locator(control).scroll_into_view_if_needed()
        page.locator(control).focus()
        before = page.evaluate("scrollY")
        page.keyboard.press("Enter")
        expect(page.locator(then)).to_be_attached()
        expect(page.locator(control)).to_be_focused()
        assert page.evaluate("scrollY") == before > 0

    row = page.locator(f"#row-{console.month[5]['id']}")
    row.focus()
    before = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator(".timeline")).to_be_visible()
    page.go_back()
    expect(row).to_be_focused()
    assert page.evaluate("scrollY") == before > 0


def test_a_keyboard_is_enough(console, page):
    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {selector}")

    page.keyboard.press("/")
    page.keyboard.type("uname -a\n")
    expect(page.locator("a.row")).to_have_count(1)
    tab_to("a.row")
    expect(page.locator(".timeline")).to_be_visible()
    tab_to("li.request summary")
    expect(page.locator("li.request pre").first).to_be_visible()


def test_an_api_that_hangs_is_called_stale(page):
    hung = []
    page.route("**/api/**", lambda route: hung.append(route))
    expect(page.get_by_role("status")).to_have_text(re.compile(r"stale: no answer since \d\d:"))
    expect(page.locator("a.row").first).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.get_by_role("status")).to_have_text("live")


def test_no_incident_stays_under_anothers_address(console, page):
    page.click(f"#row-{console.intrusion['id']}")
    expect(page.locator(".timeline")).to_be_visible()
    page.route("**/api/**", lambda route: route.abort())
    page.goto(f"{console.url}#incident={console.month[0]['id']}")
    expect(page.locator("main")).to_have_text("Cannot show this. The controller does not answer.")
    expect(page.get_by_role("status")).to_contain_text("stale")
    page.unroute_all()
    expect(page.locator("h1")).to_contain_text(console.month[0]["id"])


def test_a_pool_with_none_warm_is_not_green(console, page):
    pool = page.locator(".health", has_text="apache decoys")
    expect(pool.locator(".dot.good")).to_be_visible()
    status = console.site.status()
    status["pools"][0]["warm"] = 0
    page.route("**/api/status*", lambda route: route.fulfill(body=json.dumps(status)))
    expect(pool.locator(".dot.interaction")).to_be_visible()
