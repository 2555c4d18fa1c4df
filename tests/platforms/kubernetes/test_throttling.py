"""The check that a CPU limit did not hold a tenant up."""

import pytest

from vgpubench.platforms.kubernetes.in_pod.relay import throttled_s
from vgpubench.platforms.kubernetes.throttling import Reading, ThrottlingWatch
from vgpubench.schema.control import AgentStatus, Control, Stage


def watched(*throttled):
    """A watch that has seen a job's polls, 10 s apart: warming up, ready, being timed, timed, and stopped."""
    allowed = (Stage.UNDER_LOAD, Stage.UNDER_LOAD, Stage.TIMED, Stage.TIMED, Stage.LOAD_STOPPED)
    reached = (Stage.STARTED, Stage.UNDER_LOAD, Stage.UNDER_LOAD, Stage.TIMED, Stage.LOAD_STOPPED)
    watch = ThrottlingWatch()
    for poll, counter_s in enumerate(throttled):
        control = Control(beat=poll, number=1, stage=allowed[poll])
        watch.note(control, AgentStatus(number=1, stage=reached[poll]), Reading(10 * poll, counter_s))
    return watch


def test_only_the_timed_run_counts():
    watch = watched(0, 30, 30.1, 30.4, 60)

    check = watch.take_check("tenant1", cores=2)

    assert (check.outcome, check.detail) == ("pass", "its CPU limit stopped tenant1 for 1.0% of its cores' time")
    assert watch.take_check("tenant1", cores=2) is None


def test_a_throttled_run_fails_and_an_unread_one_is_unverified():
    assert watched(0, 0, 1, 2, 2).take_check("tenant1", cores=2).outcome == "fail"
    assert watched(*[None] * 5).take_check("tenant1", cores=2).outcome == "unverified"
    assert watched(0, 0, 9).take_check("tenant1", cores=2) is None


@pytest.mark.parametrize(
    ("file", "text", "seconds"),
    [
        ("cpu.stat", "usage_usec 9\nnr_periods 40\nnr_throttled 4\nthrottled_usec 1500000\n", 1.5),
        ("cpu/cpu.stat", "nr_periods 40\nnr_throttled 4\nthrottled_time 2500000000\n", 2.5),
        ("cpu.stat", "usage_usec 9\n", None),
    ],
)
def test_both_versions_of_cgroups_are_read(tmp_path, file, text, seconds):
    (tmp_path / "cpu").mkdir()
    (tmp_path / file).write_text(text)

    assert throttled_s(tmp_path) == pytest.approx(seconds)
