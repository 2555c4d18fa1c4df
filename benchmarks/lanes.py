"""Times one rehearsal on one bare-metal machine and on two. Each machine is an SSH server with one of our cores."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.rehearsal.lab import Rehearsal
from tests.rehearsal.servers import DockerDaemon
from tests.support.product import COMMAND

SCENARIOS = ["scenario2", "scenario3", "scenario4", "scenario5"]
"""The shipped ones with one slice each, for which a machine's one core is enough."""
REPEATS = 8
"""Changing the MIG state starts containers, for which the two machines share one Docker daemon and both cores. With the
default of three repeats, which last seconds here and minutes on hardware, that is over a third of the time."""
TARGET = 0.6


def write_scenarios(lab: Rehearsal, repeats: int) -> None:
    lab.write_scenarios(SCENARIOS, ["offline"], repeats)
    for file in Path("scenarios").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text()) | {"platform": "bare-metal"}))


def use(lab: Rehearsal, machines: list) -> None:
    lab.write_lab(vsphere=None, bare_metal=[{"address": machine.address} for machine in machines])


def vgpubench(lab: Rehearsal, *arguments: str) -> None:
    subprocess.run([*COMMAND, *arguments], env=lab.environment, stdout=sys.stderr, check=True)


def timed_run_s(lab: Rehearsal, machines: list) -> float:
    """The whole command, with its tuning. No run gains from an earlier one's."""
    use(lab, machines)
    shutil.rmtree(Path(lab.environment["VGPUBENCH_CACHE"], "tuning"), ignore_errors=True)
    began = time.monotonic()
    vgpubench(lab, "run", *SCENARIOS)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=REPEATS)
    repeats = parser.parse_args().repeats
    cores = sorted(os.sched_getaffinity(0))
    reason = DockerDaemon.obstacle() or ("two machines need two cores" if len(cores) < 2 else None)
    if reason:
        sys.exit(f"Cannot rehearse: {reason}.")
    with Rehearsal() as lab, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        machines = [lab.bare_metal, lab.spare_machine()]
        write_scenarios(lab, repeats)
        for machine, core in zip(machines, cores[-2:], strict=True):
            machine.confine_to(core)
            use(lab, [machine])
            vgpubench(lab, "provision", SCENARIOS[0])  # first installs are not timed
        two_s = timed_run_s(lab, machines)  # first, so that it is this one which prepares the model
        one_s = timed_run_s(lab, machines[:1])
    share = two_s / one_s
    print(f"One machine: {one_s:.0f} s. Two: {two_s:.0f} s, which is {share:.1%}. The target is {TARGET:.0%}.")
    if share > TARGET:
        sys.exit(1)


if __name__ == "__main__":
    main()
