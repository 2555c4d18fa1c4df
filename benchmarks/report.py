"""`make bench-report`: what a report on 500 and 5,000 made-up measurements takes to write, and to use."""

import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from tests.support.browser import launch
from tests.support.product import COMMAND
from tests.support.records import measurement, store
from vgpubench.store.campaign import Campaign

LAYOUTS = [
    ["whole"],
    ["1g.10gb"],
    ["2g.20gb"],
    ["4g.40gb", "2g.20gb", "1g.10gb"],
    ["2g.20gb"] * 3 + ["1g.10gb"],
    ["1g.10gb"] * 7,
]
PLATFORMS = ("vsphere", "bare-metal")
MODELS = ("resnet50", "bert")
MODES = ("offline", "server")
REPEATS = 3
RATE_PER_COMPUTE_SLICE = 500


def compute_slices(profile):
    return 7 if profile == "whole" else int(profile[0])


def records():
    """Measurements without end. Each scenario has a name of its own, and takes the next platform and layout."""
    random = np.random.default_rng(0)
    scenarios = itertools.cycle(itertools.product(PLATFORMS, LAYOUTS))
    for number, (platform, profiles) in enumerate(scenarios):
        for model, mode, _ in itertools.product(MODELS, MODES, range(REPEATS)):
            rates = []
            for profile in profiles:
                rates.append(RATE_PER_COMPUTE_SLICE * compute_slices(profile) * random.lognormal(0, 0.02))
            keys = {"model": model, "mode": mode, "platform": platform, "qps": rates[0], "power_w": 290}
            yield measurement(f"scenario{number}", rates, profiles=profiles, **keys)


def time_report(folder, output):
    """The seconds and the peak megabytes that the command takes for a campaign."""
    started = time.perf_counter()
    process = subprocess.Popen([*COMMAND, "report", "--results", folder, "--output", output], stderr=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def time_in_browser(report):
    """The seconds that each action takes in Chromium, until the page has been painted again."""
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        evidence = page.locator("section[data-model]").first
        actions = {
            "open": lambda: page.goto(report.as_uri()),
            "sort": evidence.get_by_role("button", name="Result").click,
            "unfold a table": evidence.locator(".scroll + button").first.click,
            "unfold a chart": evidence.locator("figure button").first.click,
            "filter": lambda: page.locator("select[name=platform]").select_option("vSphere"),
            "show repeats": page.locator(".scoreboard td a").first.click,
        }
        seconds = {}
        for name, act in actions.items():
            started = time.perf_counter()
            act()
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            seconds[name] = time.perf_counter() - started
    return seconds


def main():
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            store(Campaign.for_writing(folder), itertools.islice(records(), count))
            for output in (folder / "report.html", folder / "report.pdf"):
                seconds, peak_mb = time_report(folder, output)
                size_mb = output.stat().st_size / 1e6
                print(
                    f"{count} measurements, {output.suffix}: {seconds:.1f} s, {peak_mb:.0f} MB, file {size_mb:.1f} MB"
                )
            for action, seconds in time_in_browser(folder / "report.html").items():
                print(f"  {action}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
