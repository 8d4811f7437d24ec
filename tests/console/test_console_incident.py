"""Reading one incident."""

import tarfile

import pytest
from playwright.sync_api import expect

from harness.browser import new_tab
from harness.site import Site
from harness.story import export, story


@pytest.fixture
def incident(console, page):
    page.click(f"#row-{console.intrusion['id']}")
    expect(page.locator(".timeline")).to_be_visible()
    return page


def unfolded_response(page, place):
    response = page.locator("li.response").nth(place)
    response.locator("summary").click()
    return response


def test_a_response_stands_after_its_commands_and_has_no_chunk_sizes(incident):
    steps = [
        " ".join(each.split()[2:]) for each in incident.locator(".timeline li").all_inner_texts()
    ]
    first = next(place for place, step in enumerate(steps) if step.startswith("response"))
    assert steps[first - 1].startswith("exec uname -a")
    assert sum(step.startswith("response") for step in steps) == 5
    assert sum(step.startswith("request POST") for step in steps) == 5
    head, body = unfolded_response(incident, 0).locator("pre").inner_text().split("\n\n")
    assert "Transfer-Encoding: chunked" in head
    assert [line.split()[0] for line in body.splitlines()] == ["uid=33(www-data)", "Linux"]


def test_a_long_response_is_marked_and_can_be_read_whole(incident):
    response = unfolded_response(incident, 2)
    expect(response.locator("summary")).to_contain_text("KiB")
    expect(response).to_contain_text("Cut short")
    response.get_by_role("button", name="Show all").click()
    expect(response).not_to_contain_text("Cut short")
    body = response.locator("pre").inner_text().split("\n\n")[1]
    assert body.split() == [str(number) for number in range(1, 20001)]


def test_a_packed_response_is_unpacked(incident):
    expect(unfolded_response(incident, 3)).to_contain_text("decoded from gzip")
    expect(incident.locator("li.response").nth(3).locator("pre")).to_contain_text("packed words")


def test_what_is_folded_away_can_be_opened(incident):
    last = incident.locator(".digest.exec code", has_text="chmod +x")
    expect(last).to_be_hidden()
    incident.locator(".digest.exec summary").click()
    expect(last).to_be_visible()
    expect(incident.locator("li.read", has_text="/etc/passwd")).to_have_count(0)
    incident.get_by_role("link", name="routine reads").click()
    expect(incident.locator("li.read", has_text="/etc/passwd").first).to_be_visible()


def test_the_bundle_downloads_where_there_was_a_decoy(console, incident):
    with incident.expect_download() as download:
        incident.get_by_role("button", name="Download the bundle").click()
    name = console.intrusion["id"]
    assert download.value.suggested_filename == f"kipper-{name}.tar.gz"
    with tarfile.open(download.value.path()) as archive:
        answers = archive.extractfile(f"{name}/decoy.bin").read()
    assert answers == export(console.site, console.intrusion)["decoy.bin"]

    incident.goto(f"{console.url}#incident={console.month[0]['id']}")
    expect(incident.locator("#facts")).to_contain_text("observed")
    expect(incident.locator("#evidence")).to_have_count(0)


def test_http2_is_read_whole_too(console):
    with Site("nginx", "--settings=decoys.warm = 1") as site, new_tab(console.browser) as page:
        with site.connect(http2=True) as connection:
            site.enter_decoy(connection)
            connection.request("PUT /dav/long.txt", "a" * 5000 + "the end")
        told = story(site, connection)
        page.goto(f"{site.command('console').stdout.strip()}&incident={told['id']}")
        expect(page.locator("li.request")).to_have_count(2)
        expect(page.locator("li.response")).to_have_count(2)
        upload = page.locator("li.request").last
        upload.locator("summary").click()
        upload.get_by_role("button", name="Show all").click()
        expect(upload.locator("pre")).to_contain_text("a" * 5000 + "the end")
