"""The live view and the plain lines."""

import math
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from rich.cells import cell_len

from vgpubench.campaign import time_left
from vgpubench.campaign.tracker import Tracker
from vgpubench.progress import Progress
from vgpubench.progress.layout import LaneTable, footer, task_line
from vgpubench.progress.state import LaneState, RunState, Task
from vgpubench.store.campaign import Campaign

LOCAL = LaneState("local", "local-cpu-split", "2 of 3", "resnet50, offline, repeat 2 of 3", fraction=0.4)
SHOW_CURSOR = "\x1b[?25h"


def on_card(bus, scenario="scenario7"):
    return replace(LOCAL, name=f"esx1.lab.example.com 0000:{bus}:00.0", scenario=scenario)


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80", "LINES": "10"}.items():
        monkeypatch.setenv(name, value)


def test_a_row_gives_the_lane_scenario_round_step_and_how_much_is_done():
    assert LaneTable().lines([LOCAL], 78) == [
        "Lane   Scenario         Round   Step                                      Done",
        "local  local-cpu-split  2 of 3  resnet50, offline, repeat 2 of 3           40%",
    ]


@pytest.mark.parametrize("width", [10, 40, 78, 118])
def test_no_line_is_wider_than_the_terminal_or_steers_it(width):
    hostile = "模型\x1b[2J\n" * 30
    task = Task(hostile)
    task.update(1, 2)

    lines = LaneTable().lines([on_card("3b"), LaneState(hostile, hostile, "10 of 100", hostile)], width)
    lines += [task_line(task, width), footer(RunState((), 90_000, time_left.with_added_rounds(600, math.inf)), width)]

    assert max(map(cell_len, lines)) <= width
    assert all(line.isprintable() for line in lines)


def test_long_names_are_shortened_to_what_tells_them_apart():
    lanes = [on_card("3b", "training-multi-node-bare-metal"), replace(on_card("d8"), name="10.0.0.12 0000:d8:00.0")]

    _, first, second = LaneTable().lines(lanes, 78)
    _, wide, _ = LaneTable().lines(lanes, 118)

    assert first.startswith("esx1 3b:00.0     trainin…e-metal  2 of 3  resnet50, offline, repeat 2")
    assert second.startswith("…0.0.12 d8:00.0")
    assert wide.startswith("esx1.lab.example.com 0000:3b:00.0  training-multi-node-bare-metal")


def test_a_lane_keeps_its_row_while_others_come_and_go():
    table = LaneTable()
    heading, _, second = table.lines([on_card("3b"), on_card("d8", "a-longer-name")], 118)

    while_one_rests = table.lines([on_card("d8", "a-longer-name")], 118)
    afterwards = table.lines([on_card("d8", "one"), on_card("3b", "two")], 118)

    assert while_one_rests[0::2] == [heading, second]
    assert while_one_rests[1].endswith("between turns")
    assert afterwards[0] == heading
    assert [line.split()[2] for line in afterwards[1:]] == ["two", "one"]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (time_left.by_estimate(41), "About 50 s left, by estimate."),
        (time_left.when_late(0), "This turn is taking longer than estimated."),
        (time_left.by_budget(7200), "At most 2.0 h left, by the budget."),
        (time_left.with_added_rounds(600, 3600), "About 10 min left, or up to 60 min if rounds are added."),
        (time_left.with_added_rounds(600, 60), "About 10 min left, by estimate."),
    ],
)
def test_the_time_left_says_whether_it_is_an_estimate_or_a_bound(sentence, expected):
    assert sentence == expected


def test_the_estimate_counts_down_admits_a_late_turn_and_learns_from_it(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("vgpubench.campaign.tracker.time", SimpleNamespace(monotonic=lambda: clock.now))
    tracker = Tracker(Campaign.for_writing(None), [600, 600])
    tracker.begin_turn("whole")

    clock.now = 300
    on_time = tracker.state().time_left
    clock.now = 900
    late = tracker.state().time_left
    tracker.end_turn("whole")

    assert on_time == "About 15 min left, by estimate."
    assert late == "This turn is late, and about 10 min more will follow it."
    assert tracker.state().time_left == "About 15 min left, by estimate."


@pytest.mark.usefixtures("terminal")
def test_an_interrupt_takes_the_view_away_and_gives_the_terminal_back(capsys):
    progress = Progress()
    standard_error = sys.stderr
    state = RunState((LOCAL,), 161, "About 5 min left, by estimate.")

    def interrupted_run():
        with progress.following(lambda: state), progress.task("Copying"):
            progress.warn("[bold]a line that stays")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted_run()

    shown, _, afterwards = capsys.readouterr().err.rpartition(SHOW_CURSOR)
    assert "Warning: [bold]a line that stays" in shown
    assert "0:02:41 so far. About 5 min left, by estimate." in shown
    assert afterwards == "\r" + "\x1b[1A\x1b[2K" * 4  # up and erase, for each of the view's lines
    assert sys.stderr is standard_error


@pytest.mark.usefixtures("terminal")
def test_a_low_terminal_counts_the_rows_that_it_has_no_room_for(capsys):
    lanes = tuple(on_card(f"{bus:02}") for bus in range(9))

    with Progress().following(lambda: RunState(lanes, 0, "About 5 min left.")):
        pass

    assert "and 4 more rows\n0:00:00 so far. About 5 min left." in capsys.readouterr().err


def test_a_log_names_a_step_that_goes_on_for_long(monkeypatch, capsys):
    monkeypatch.setattr("vgpubench.progress.plain._LONG_STEP_S", 0.01)
    lanes = (replace(LOCAL, step_s=7200), replace(LOCAL, scenario="just-begun"))
    states = [RunState(lanes, 7200, "")]
    was_printed = threading.Event()

    def read_state():
        if states:
            return states.pop()
        was_printed.set()
        return RunState((), 7200, "")

    with Progress().following(read_state):
        assert was_printed.wait(60)

    log = capsys.readouterr().err
    assert "[local] local-cpu-split, resnet50, offline, repeat 2 of 3: still running after 2.0 h, 40% done" in log
    assert "just-begun" not in log
