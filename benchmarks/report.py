"""`make bench-report`: the time and memory of an HTML report, on 500 and 5,000 made-up measurements."""

import itertools
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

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


def time_report(folder):
    """The seconds and the peak megabytes that the command takes for a campaign."""
    started = time.perf_counter()
    process = subprocess.Popen([*COMMAND, "report", "--results", folder, "--format", "html"], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    print("Measurements  seconds  peak MB")
    for count in (500, 5000):
        with tempfile.TemporaryDirectory() as folder:
            store(Campaign.for_writing(Path(folder)), itertools.islice(records(), count))
            seconds, peak_mb = time_report(folder)
        print(f"{count:12}  {seconds:7.1f}  {peak_mb:7.0f}")


if __name__ == "__main__":
    main()
