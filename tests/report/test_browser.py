"""The HTML report in a real browser, on a desktop and on a phone."""

import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect, sync_playwright

import vgpubench
from tests.support.browser import CHROMIUM, launch
from tests.support.product import ROOT
from tests.support.records import INVALID, in_rounds, repeats, store
from vgpubench.schema.base import Check
from vgpubench.store.campaign import Campaign

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)  # other tests share the cores

SCREENS = {"desktop": {"width": 1366, "height": 768}, "phone": {"width": 375, "height": 700}}
HOSTILE = '</script><a href="x">&amp;'
UNVERIFIED = Check(name="licence", outcome="unverified", detail="the licence was not read")
SEVENTHS = ["1g.10gb"] * 7


def rounds(name, total, *arguments, **options):
    return in_rounds(repeats(name, [total, total + 2, total - 2], *arguments, **options))


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed; `make test` installs it")
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A report outside its campaign. ResNet50 has more scenarios than a chart or a table shows at first."""
    records = rounds("whole", 1000) + rounds("seven", 1200, SEVENTHS, checks=[UNVERIFIED])
    records += rounds(HOSTILE, 900, ["4g.40gb", "3g.40gb"]) + rounds("bare", 1050, platform="bare-metal")
    records += rounds("whole", 800, mode="server", qps=800, bound_ms=15)
    records += repeats("seven", [1], SEVENTHS, checks=[INVALID])
    for number in range(30):
        records += repeats(f"spare{number}", [100 + number], ["1g.10gb"], model="resnet50")
    folder = tmp_path_factory.mktemp("report")
    campaign = store(Campaign.for_writing(folder / "a campaign #1"), records)
    return vgpubench.load(campaign.folder).report(folder / "out/report.html")


def opened(browser, report, screen):
    """Yields the page, which must give no error and ask for nothing while it is used."""
    messages = []
    requests = []
    page = browser.new_page(viewport=SCREENS[screen], has_touch=screen == "phone")
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri(), timeout=120_000)
    yield page
    page.close()
    assert messages == []
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


@pytest.fixture(scope="module", params=SCREENS)
def shared_page(request, browser, report):
    yield from opened(browser, report, request.param)


@pytest.fixture
def page(shared_page):
    """Loading the chart library takes a second, so the tests share a page and each leaves it as it was."""
    yield shared_page
    shared_page.keyboard.press("Escape")
    shared_page.emulate_media(media="screen", color_scheme="light")
    shared_page.evaluate("filters.reset(); filters.dispatchEvent(new Event('change')); scrollTo(0, 0)")


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True, include_hidden=True))


def first_cells(table):
    return table.locator("tbody tr:visible > :first-child").all_inner_texts()


def open_contents(page):
    if not page.locator("nav ul").is_visible():
        page.get_by_text("Contents and filters").click()


def choose(page, **values):
    open_contents(page)
    for name, value in values.items():
        page.locator(f"select[name={name}]").select_option(value)
    if page.viewport_size == SCREENS["phone"]:
        page.get_by_text("Contents and filters").click()


def drawn_chart(page, title):
    chart = section(page, title).locator("figure").first
    chart.scroll_into_view_if_needed()
    expect(chart.locator(".barlayer .point").first).to_be_visible()
    return chart


def file_behind(link):
    return Path(unquote(urlparse(link.evaluate("link => link.href")).path))


def test_the_first_screen_has_the_recommendation_and_the_scoreboard_and_nothing_is_too_wide(page):
    recommendation = page.locator(".recommendations li").first

    expect(recommendation).to_contain_text("Use 7 × 1g.10gb. It gives 20.0% more throughput than the whole GPU")
    expect(recommendation).to_be_in_viewport(ratio=1)
    expect(page.locator(".scoreboard td.better")).to_be_in_viewport()
    expect(page.locator(".scoreboard td.better")).to_have_text("▲ better +20.0%")
    drawn_chart(page, "BERT, Offline")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_table_sorts_by_number_in_both_directions_and_by_keyboard(page):
    table = section(page, "BERT, Offline").locator("table").first

    table.get_by_role("button", name="Result").click()
    highest_first = first_cells(table)
    page.keyboard.press("Enter")

    assert highest_first == ["seven", "bare", "whole", HOSTILE]  # as text, 900 would come first
    assert first_cells(table) == highest_first[::-1]
    expect(table.locator("th[aria-sort]")).to_have_attribute("aria-sort", "ascending")


def test_the_scoreboard_sorts_under_its_baseline(page):
    block = page.locator(".scoreboard tbody").first
    heading = page.locator(".scoreboard").get_by_role("button", name="BERT Offline")

    heading.click()
    heading.click()
    worst_first = block.locator("th b").all_inner_texts()
    heading.click()

    assert worst_first == ["whole GPU", "4g.40gb + 3g.40gb", "7 × 1g.10gb"]
    assert block.locator("th b").all_inner_texts() == ["whole GPU", "7 × 1g.10gb", "4g.40gb + 3g.40gb"]


def test_the_filters_narrow_the_sections_the_scoreboard_the_tables_and_the_charts(page):
    headings = page.locator(".scoreboard thead th:visible")

    choose(page, model="BERT")
    expect(headings).to_have_text(["Layout", "BERT Offline", "BERT Server"])
    expect(section(page, "ResNet50, Offline")).to_be_hidden()

    choose(page, mode="Offline")
    expect(headings).to_have_text(["Layout", "BERT Offline"])
    expect(section(page, "BERT, Server")).to_be_hidden()

    choose(page, platform="bare metal")
    assert first_cells(section(page, "BERT, Offline").locator("table").first) == ["bare"]
    expect(page.locator(".scoreboard tbody tr:visible")).to_have_count(1)
    expect(drawn_chart(page, "BERT, Offline").locator(".barlayer .point")).to_have_count(1)


def test_filters_that_let_nothing_through_say_so(page):
    message = page.get_by_text("No result matches these filters.")
    expect(message).to_be_hidden()

    choose(page, model="ResNet50", platform="bare metal")

    expect(message).to_be_visible()
    expect(page.locator("section:visible")).to_have_count(0)


def test_every_link_of_the_contents_leads_to_its_section(page):
    links = page.locator("nav a").all()

    for link in links:
        open_contents(page)
        link.click()
        expect(page.locator(link.get_attribute("href")).locator("h1, h2")).to_be_in_viewport()

    assert len(links) == page.locator("section").count()


def test_a_cell_leads_by_keyboard_to_its_repeats_checks_and_record(page):
    cell = page.locator(".scoreboard td.better a")

    cell.press("Enter")

    dialog = page.get_by_role("dialog")
    repeats_table, checks_table = dialog.locator("table").all()
    expect(dialog).to_contain_text("seven: BERT, Offline")
    values = repeats_table.locator("tbody td:nth-child(3)").all_inner_texts()
    assert values == ["1,200 samples/s", "1,202 samples/s", "1,198 samples/s"]
    assert checks_table.locator("tbody td").all_inner_texts() == ["licence", "unverified", UNVERIFIED.detail, "all"]
    assert '"name": "seven"' in file_behind(dialog.get_by_role("link", name="record").first).read_text()
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(cell).to_be_focused()


def test_a_row_and_a_measurement_that_did_not_count_lead_to_their_evidence(page):
    assert (file_behind(section(page, "What did not count").get_by_role("link")) / "record.json").is_file()

    section(page, "BERT, Offline").get_by_role("cell", name="900 samples/s").click()

    expect(page.get_by_role("dialog").locator("h2")).to_have_text(f"{HOSTILE}: BERT, Offline")


def test_a_bar_gives_its_value_on_hover_leads_to_its_repeats_and_keeps_names_as_text(page):
    chart = drawn_chart(page, "BERT, Offline")
    bar = chart.locator(".barlayer .point").first
    bar.evaluate("bar => bar.scrollIntoView({block: 'center'})")

    bar.hover(force=True)
    expect(chart.locator(".hovertext")).to_contain_text("whole: 1,000")
    bar.click(force=True)

    expect(page.get_by_role("dialog").locator("h2")).to_have_text("whole: BERT, Offline")
    expect(chart.locator(".textpoint").nth(2)).to_contain_text(HOSTILE)


def test_long_tables_and_charts_say_what_they_fold_and_show_it_on_request(page):
    chart = drawn_chart(page, "ResNet50, Offline")
    table = section(page, "ResNet50, Offline").locator("table").first

    chart.get_by_role("button", name="20 of 30 are shown. Show all").click()
    section(page, "ResNet50, Offline").get_by_role("button", name="25 of 30 are shown. Show all").first.click()

    expect(chart.locator(".barlayer .point")).to_have_count(30)
    assert len(first_cells(table)) == 30


def test_print_has_every_row_and_dark_mode_has_light_text_in_its_charts(page):
    label = drawn_chart(page, "BERT, Offline").locator(".textpoint text").first

    page.emulate_media(color_scheme="dark")
    expect(label).to_have_css("fill", "rgb(230, 233, 237)")
    page.emulate_media(media="print")

    expect(label).to_have_css("fill", "rgb(27, 31, 36)")
    expect(page.locator(".scoreboard tbody tr:visible")).to_have_count(34)


def test_a_released_campaign_draws_all_its_charts_for_print_and_links_to_its_logs(browser):
    shutil.copytree(ROOT / "tests/release/campaign-v1", "campaign")
    report = vgpubench.load("campaign").report("campaign/report.html").absolute()

    for page in opened(browser, report, "desktop"):
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.locator(".scoreboard td a").first.click()

        assert page.locator(".plot").count() > 2
        expect(page.locator(".plot:has(.cartesianlayer .trace)")).to_have_count(page.locator(".plot").count())
        link = page.get_by_role("dialog").get_by_role("link", name="tenant1").first
        assert link.get_attribute("href").startswith("measurements/")
        assert (file_behind(link).parent / "record.json").is_file()
