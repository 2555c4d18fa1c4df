"""The HTML report in a real browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.support.product import ROOT, vgpubench

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def test_it_opens_with_no_error_and_no_request_and_fits_a_phone():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed; `make test` installs it")
    vgpubench("report", "--results", ROOT / "tests/release/campaign-v1", "--output", "report.html")
    address = Path("report.html").absolute().as_uri()
    messages = []
    requests = []

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 375, "height": 700}
        )
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", messages.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        verdict = page.locator(".leading li").first

        assert not messages
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert len(widths) > 3
        assert min(widths) > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert verdict.inner_text().startswith("For ")
        assert verdict.bounding_box()["y"] < 600
