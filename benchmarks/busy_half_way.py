"""Real runs on this computer, in which other work must not pass for a difference, and a handicap must show."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import vgpubench
from vgpubench.store.campaign import Campaign

TRIALS = 5
REPEATS = 4
HANDICAP = {"batch_size": 1, "instances": 1, "in_flight": 1}
"""One sample at a time leaves the cores idle between requests."""


def scenario(name: str, **settings: int) -> dict[str, Any]:
    workload = {"model": "resnet50", "modes": "offline", **settings}
    return {"name": name, "platform": "local", "tenants": {"profile": "cpu"}, "workloads": workload}


def keep_cores_busy_from_half_way(folder: Path, ended: threading.Event) -> None:
    """Once half of the two scenarios' repeats are made, run a busy loop on each core until `ended`."""
    while len(list(folder.glob("measurements/*result"))) < REPEATS:
        if ended.wait(0.2):
            return
    loops = []
    for core in os.sched_getaffinity(0):
        loops.append(subprocess.Popen(["sh", "-c", "while :; do :; done"]))
        os.sched_setaffinity(loops[-1].pid, {core})
    ended.wait()
    for loop in loops:
        loop.kill()
        loop.wait()


def identical_scenarios(folder: Path) -> bool:
    """Whether two identical scenarios get no verdict that they differ."""
    ended = threading.Event()
    other_work = threading.Thread(target=keep_cores_busy_from_half_way, args=(folder, ended))
    other_work.start()
    try:
        campaign = vgpubench.run([scenario("first"), scenario("second")], repeats=REPEATS, results=folder)
    finally:
        ended.set()
        other_work.join()
    second = campaign.rows[1]
    disturbed = len(campaign.analysis.not_counted)
    print(f"{disturbed} of {len(Campaign(folder).read().measurements)} do not count. {second.verdict}", flush=True)
    return disturbed > 0 and second.decision in ("equal", "open")


def handicapped_scenario(folder: Path) -> bool:
    """Whether a scenario with a handicap is found worse."""
    vgpubench.run([scenario("plain"), scenario("handicapped", **HANDICAP)], repeats=6, results=folder)
    handicapped = vgpubench.load(folder, baseline="plain").rows[1]
    print(handicapped.verdict, flush=True)
    return handicapped.decision == "worse"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        held = [handicapped_scenario(Path(folder, "handicap"))]
        held += [identical_scenarios(Path(folder, f"trial{number}")) for number in range(TRIALS)]
    sys.exit(0 if all(held) else "A verdict was wrong, or the busy loops went unnoticed.")


if __name__ == "__main__":
    main()
