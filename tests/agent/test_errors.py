"""A failure's cause is a value that is passed on. Its words decide nothing."""

import errno
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.product import ROOT
from tests.support.records import measurement
from vgpubench.agent import stages
from vgpubench.agent.devices import Worker
from vgpubench.agent.errors import JobFailed, count_memory_kills
from vgpubench.agent.runners import JobContext
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.counting import Status, assess
from vgpubench.store.records import open_measurement


class FailingJob(stages.StagedJob):
    worker = Worker("nothing", on_cpu=True, processes=list)
    warm_up = run_timed = stop_load = outcome = None

    def __init__(self, error):
        self._error = error

    def start(self, tick):
        raise self._error


def outcome_after(error):
    context = JobContext(None, Path.cwd(), (), SimpleNamespace(tick_in_job=None), None)
    return stages.run_stages(FailingJob(error), context)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), Cause.OUT_OF_MEMORY),
        (OSError(errno.ENOMEM, "Cannot allocate"), Cause.OUT_OF_MEMORY),
        (JobFailed("no room", Cause.OUT_OF_MEMORY), Cause.OUT_OF_MEMORY),
        (FileNotFoundError(errno.ENOENT, "No such file", "/data/out of memory"), None),
    ],
)
def test_a_job_that_fails_tells_its_cause(error, cause):
    outcome = outcome_after(error)

    assert outcome.error
    assert outcome.cause is cause


def test_a_job_that_fails_while_the_kernel_kills_for_memory_lacked_memory(monkeypatch):
    counts = iter([3, 4])

    def count():
        Path("vmstat").write_text(f"pgfault 9\noom_kill {next(counts)}\n")
        return count_memory_kills(Path("vmstat"))

    monkeypatch.setattr(stages, "count_memory_kills", count)

    assert outcome_after(JobFailed("a request failed")).cause is Cause.OUT_OF_MEMORY


def test_the_status_follows_the_cause_and_not_the_words():
    typed = Check(name="completed", outcome="fail", detail="the harness ended", cause=Cause.OUT_OF_MEMORY)
    worded = Check(name="completed", outcome="fail", detail="cannot read /data/out of memory")

    assessments = assess(measurement("whole", [1], checks=[check]) for check in (typed, worded))

    assert [each.status for each in assessments] == [Status.OUT_OF_MEMORY, Status.FAULT]


@pytest.mark.parametrize("campaign", ["campaign-v1", "campaign-v2"])
@pytest.mark.parametrize(
    ("name", "detail", "status"),
    [
        ("completed", "out of memory: a request failed", Status.OUT_OF_MEMORY),
        ("completed", "Triton was killed by signal 9", Status.OUT_OF_MEMORY),
        ("completed", "the agent's container ran out of memory", Status.OUT_OF_MEMORY),
        ("completed", "the harness ended with status -9.", Status.FAULT),
        ("no-stranger", "other processes used the GPU: [1]", Status.FAULT),
    ],
)
def test_a_released_record_keeps_its_status(campaign, name, detail, status):
    file = min((ROOT / "tests/release" / campaign).glob("measurements/*-calibration/record.json"))
    stored = json.loads(file.read_text())
    stored["jobs"][0]["checks"] = [{"name": name, "outcome": "fail", "detail": detail}]

    (assessment,) = assess([open_measurement(stored)])

    assert assessment.status is status
