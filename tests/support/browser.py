"""Debian's Chromium, driven by Playwright."""

import shutil

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def launch(playwright):
    """A browser that contacts nothing by itself."""
    return playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
