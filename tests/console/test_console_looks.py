"""Light and dark, on a desk and on a phone. The screenshots go to build/screenshots."""

import itertools

import pytest
from playwright.sync_api import expect

from harness.month import PATIENT
from harness.site import TOP

SIZES = {"desk": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
PHONE = [{"viewport": SIZES["phone"], "is_mobile": True, "has_touch": True}]
# Paints each text's backgrounds and then its colour, and returns WCAG's ratio for each.
CONTRASTS = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255).map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ground = (at) => (at.parentElement && ground(at.parentElement), paint(getComputedStyle(at).backgroundColor));
  const hasText = (each) => each.checkVisibility() && [...each.childNodes].some((node) => node.data?.trim());
  return [...document.querySelectorAll("body *")].filter(hasText).map((each) => {
    const ratio = ground(each) / paint(getComputedStyle(each).color);
    return [Math.max(ratio, 1 / ratio), each.outerHTML.slice(0, 80)];
  });
}"""


def is_dark(page):
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    return int(colour.removeprefix("rgb(").split(",")[0]) < 128


def views(console):
    return {
        "overview": ("period=month", "#older[href]"),
        "search": (f"source={PATIENT}/32&text=wget+http&since=2020-01-01+00:00&until=1h", ".chip"),
        "sources": ("view=sources&period=month", "#sources"),
        "source": (f"view=source&source={PATIENT}", ".visit"),
        "incident": (f"incident={console.intrusion['id']}", ".timeline"),
    }


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("size", SIZES)
def test_every_view_fits_and_can_be_read(console, page, size, scheme):
    page.set_viewport_size(SIZES[size])
    page.emulate_media(color_scheme=scheme)
    for name, (address, sign) in views(console).items():
        page.goto(f"{console.url}#{address}")
        expect(page.locator(sign).first).to_be_visible()
        if name == "incident":
            page.locator("li.response summary").nth(1).click()
        page.evaluate("scrollTo(0, 0)")
        page.screenshot(path=TOP / f"build/screenshots/{name}-{size}-{scheme}.png", full_page=True)
        assert is_dark(page) == (scheme == "dark")
        assert page.evaluate("document.documentElement.scrollWidth") <= SIZES[size]["width"], name
        worst, where = min(page.evaluate(CONTRASTS))
        assert worst >= 4.5, where


def test_a_chosen_theme_beats_the_systems_and_lasts(page):
    assert not is_dark(page)
    page.click("#theme")
    page.click("#theme")
    page.reload()
    expect(page.locator("#theme")).to_have_text("Theme: dark")
    assert is_dark(page)


@pytest.mark.parametrize("tab_options", PHONE)
def test_on_a_phone_chips_wrap_labels_stand_apart_and_times_stay_with_their_steps(console, page):
    def boxes(selector):
        return [each.bounding_box() for each in page.locator(selector).filter(visible=True).all()]

    page.get_by_role("link", name="30 days").tap()
    expect(page.locator("#older[href]")).to_be_attached()
    labels = boxes(".columns span")
    assert len(labels) > 2
    assert all(a["x"] + a["width"] + 8 < b["x"] for a, b in itertools.pairwise(labels))

    page.goto(f"{console.url}#{views(console)['search'][0]}")
    expect(page.locator(".chip")).to_have_count(4)
    assert len({box["y"] for box in boxes(".chip")}) > 1

    page.goto(f"{console.url}#incident={console.intrusion['id']}")
    expect(page.locator(".timeline")).to_be_visible()
    before, time, own = (
        boxes(each)[place]
        for each, place in [("li > :last-child", 2), ("li time", 3), ("li > :last-child", 3)]
    )
    assert own["y"] - (time["y"] + time["height"]) < time["y"] - (before["y"] + before["height"])
