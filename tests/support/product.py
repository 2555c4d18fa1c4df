"""Runs the command as a user would, and looks at what it leaves."""

import csv
import io
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest

from vgpubench import cli
from vgpubench.schema.counting import assess
from vgpubench.store.activity import read_activity
from vgpubench.store.campaign import Campaign

COMMAND = [sys.executable, "-m", "vgpubench"]
ROOT = Path(__file__).parents[2]
SHARED_MEMORY = Path("/dev/shm")


def vgpubench(*arguments, status=0, input="", variables=None, **options):
    """Run the command, and check its exit status and that it did not crash.

    It runs in this process, because its imports take longer than most commands do. With `options`, which are
    those of `subprocess.run`, it gets a process of its own.
    """
    words = list(map(str, arguments))
    if options:
        done = subprocess.run([*COMMAND, *words], input=input, capture_output=True, text=True, **options)
    else:
        with patch.dict(os.environ, variables or {}):
            done = _in_this_process(words, input)
    assert status in (None, done.returncode), done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert "Unexpected error" not in done.stderr
    return done


def _in_this_process(words, input):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        patch.multiple(sys, argv=["vgpubench", *words], stdin=io.StringIO(input), stdout=out, stderr=err),
        patch.object(cli, "interrupt_on_termination"),  # the signals are pytest's
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    return subprocess.CompletedProcess(words, ended.value.code, *(one.buffer.getvalue().decode() for one in (out, err)))


@contextmanager
def running(*arguments, env=None):
    """The command in the background, with its output in `output.txt`."""
    with Path("output.txt").open("w") as output:
        process = psutil.Popen([*COMMAND, *map(str, arguments)], stdout=output, stderr=output, env=env)
    try:
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait(60)


@contextmanager
def busy_loops():
    """A process on each core that takes all the time it gets."""
    loops = [psutil.Popen(["sh", "-c", "while :; do :; done"]) for _ in os.sched_getaffinity(0)]
    try:
        for loop, core in zip(loops, os.sched_getaffinity(0), strict=True):
            loop.cpu_affinity([core])
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def write_scenario(name, **keys):
    path = Path(f"{name}.yaml")
    scenario = {"name": name, "platform": "local", "tenants": [{"profile": "cpu"}], "repeats": 1} | keys
    path.write_text(json.dumps(scenario, default=str, indent=1))
    return path


def csv_rows(*arguments, status=0):
    return list(csv.DictReader(io.StringIO(vgpubench("report", "--format", "csv", *arguments, status=status).stdout)))


def measurements(folder=None, purpose=None):
    """The records of a campaign, which is the latest unless its folder is given."""
    records = Campaign.existing(folder and Path(folder)).read().measurements
    return [record for record in records if purpose in (None, record.purpose)]


def counted(*purposes):
    """The latest campaign's records with these purposes that count. On busy cores, any run may have been INVALID."""
    assessments = assess(measurements())
    return [each.measurement for each in assessments if each.counts and each.measurement.purpose in purposes]


def reasons_against_results():
    """For each result of the latest campaign, why it does not count. The text is empty if it counts."""
    assessments = assess(measurements())
    return ["; ".join(assessment.reasons) for assessment in assessments if assessment.measurement.purpose == "result"]


def wait_for(condition, limit_s=120):
    """Call `condition` until it returns something true, and return that."""
    deadline = time.monotonic() + limit_s
    while True:
        asked_at = time.monotonic()
        answer = condition()
        if answer:
            return answer
        assert time.monotonic() < deadline, "waited in vain"
        # A costly question is asked less often, or it would take the cores from what it waits for.
        cost_s = time.monotonic() - asked_at
        time.sleep(min(0.05 + 3 * cost_s, 1))


def wait_for_step(run, title):
    """Wait until the run in the background is at a step whose title ends so, as `status` would show it."""

    def is_at_the_step():
        campaign = Campaign.newest()
        activity = campaign and read_activity(campaign)
        return activity and activity.pid == run.pid and activity.doing.endswith(title)

    wait_for(is_at_the_step)


def descendants(process, word):
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if any(part.endswith(word) for part in child.cmdline()):
                found.append(child)
    return found


def harnesses(process):
    """They are forked, so only their folder tells them from the other processes."""
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            if Path(child.cwd(), "harness.log").exists():
                found.append(child)
    return found


def alive(processes):
    """Those that still run. Any of them may end while we look at it."""
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Footprint:
    """The processes and the shared memory that a run has been seen to use. Other runs may go on beside it."""

    def __init__(self):
        self._processes = []
        self._tokens = set()

    def add(self, run):
        """Note what the run uses now. Its tenants must be serving."""
        processes = run.children(recursive=True)
        regions = set()
        for process in processes:
            with suppress(psutil.Error):
                mapped_files = [Path(mapping.path) for mapping in process.memory_maps()]
                regions.update(file.name for file in mapped_files if file.parent == SHARED_MEMORY)
        assert regions, "a tenant that is serving has shared memory"
        self._processes += processes
        # The names of all of a tenant's regions begin with its token, `vgpubench-<id>`.
        self._tokens.update("-".join(region.split("-")[:2]) for region in regions)

    def left_behind(self):
        regions = [file for file in SHARED_MEMORY.iterdir() if file.name.startswith(tuple(self._tokens))]
        return [*alive(self._processes), *regions]


def shared_data(name):
    """Public reference data that is kept outside the repository."""
    path = Path(os.environ.get("VGPUBENCH_TEST_DATA", ROOT.parent / "shared/data")) / name
    if not path.exists():
        pytest.skip(f"the reference data {name} is not in {path.parent}; VGPUBENCH_TEST_DATA names its folder")
    return path
