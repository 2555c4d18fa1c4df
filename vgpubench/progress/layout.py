"""Lays out the live view as lines of text that fit the terminal's width."""

import re
from collections.abc import Sequence
from datetime import timedelta

from rich.cells import cell_len, set_cell_size

from vgpubench.progress.state import LaneState, RunState, Task, duration
from vgpubench.wording import printable

IN_ASCII = str.maketrans("…━─", "~=-")
"""For a terminal that lacks these characters."""

_GAP = "  "
_DONE_WIDTH = len("100%")
_LEAST_STEP_WIDTH = 30
"""The names of lanes and scenarios are shortened to leave the step this much."""
_MOST_STEP_WIDTH = 64
_LEAST_NAME_WIDTH = 8
_BAR_WIDTH = 12
_IDLE = "between turns"
_DOMAIN = re.compile(r"(\.[a-z][\w-]*)+(?= |$)", re.IGNORECASE)
"""What follows the first dot of a host's name. It matches no IP address, and no PCI address."""


class LaneTable:
    """A row for each lane. To stay steady, a lane keeps its row, and no row or column that was needed goes away."""

    def __init__(self) -> None:
        self._rows: list[LaneState] = []
        self._lane_width = len("Lane")
        self._scenario_width = len("Scenario")
        self._round_width = len("Round")

    def lines(self, lanes: Sequence[LaneState], width: int) -> list[str]:
        """The heading, and then the rows. `lanes` are those that are taking a turn."""
        self._place(lanes)
        for lane in lanes:
            self._lane_width = max(self._lane_width, cell_len(lane.name))
            self._scenario_width = max(self._scenario_width, cell_len(lane.scenario))
            self._round_width = max(self._round_width, len(lane.round))
        widths = self._column_widths(width)
        lane_width, scenario_width, *_ = widths

        rows = [("Lane", "Scenario", "Round", "Step", "Done")]
        for lane in self._rows:
            name = _lane_name(lane.name, lane_width)
            scenario = _cut_in_the_middle(lane.scenario, scenario_width)
            done = "" if lane.fraction is None else f"{lane.fraction:4.0%}"
            rows.append((name, scenario, lane.round, lane.step, done))
        return [_cut(_in_columns(row, widths), width) for row in rows]

    def _place(self, lanes: Sequence[LaneState]) -> None:
        """Give each lane the row that last had its name, or else any idle row, or else a new one."""
        rows = [LaneState(row.name, scenario="", round="", step=_IDLE) for row in self._rows]
        idle = list(range(len(rows)))
        without_a_row = []
        for lane in lanes:
            own = [position for position in idle if rows[position].name == lane.name]
            if own:
                rows[own[0]] = lane
                idle.remove(own[0])
            else:
                without_a_row.append(lane)
        for lane in without_a_row:
            if idle:
                rows[idle.pop(0)] = lane
            else:
                rows.append(lane)
        self._rows = rows

    def _column_widths(self, width: int) -> list[int]:
        room = width - self._round_width - _DONE_WIDTH - 4 * len(_GAP)
        room_for_names = max(room - _LEAST_STEP_WIDTH, 2 * _LEAST_NAME_WIDTH)
        lane_width = min(self._lane_width, max(room_for_names // 2, room_for_names - self._scenario_width))
        scenario_width = min(self._scenario_width, room_for_names - lane_width)
        step_width = min(max(room - lane_width - scenario_width, len("Step")), _MOST_STEP_WIDTH)
        return [lane_width, scenario_width, self._round_width, step_width, _DONE_WIDTH]


def footer(state: RunState, width: int) -> str:
    """Such as `0:02:41 so far. About 5 min left, by estimate.`"""
    elapsed = timedelta(seconds=int(state.elapsed_s))
    return _cut(f"{elapsed} so far. {state.time_left}", width)


def task_line(task: Task, width: int) -> str:
    """What the task is, with a bar and the time left, or where its size is unknown, with the time so far."""
    fraction = task.fraction
    if fraction is None:
        progress = duration(task.elapsed_s)
    else:
        bar = ("━" * round(fraction * _BAR_WIDTH)).ljust(_BAR_WIDTH, "─")
        progress = f"{bar} {fraction:4.0%} {duration(task.left_s):>6} left"
    description = _cut_in_the_middle(task.description, max(width - len(progress) - len(_GAP), _LEAST_NAME_WIDTH))
    return _cut(f"{description}{_GAP}{progress}", width)


def _in_columns(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = [set_cell_size(_cut(cell, width), width) for cell, width in zip(cells, widths, strict=True)]
    return _GAP.join(padded).rstrip()


def _lane_name(name: str, width: int) -> str:
    """Where room is short, `esx1.example.com 0000:3b:00.0` becomes `esx1 3b:00.0`.

    If that is still too long it loses its start, since hosts differ at the end of their names and addresses.
    """
    if cell_len(name) > width:
        name = _DOMAIN.sub("", name).replace(" 0000:", " ")
    return _cut(name[::-1], width)[::-1]


def _cut(text: str, width: int) -> str:
    text = printable(text)
    if cell_len(text) <= width:
        return text
    return set_cell_size(text, max(width - 1, 0)) + "…"


def _cut_in_the_middle(text: str, width: int) -> str:
    """Names often differ only at their ends."""
    if cell_len(text) <= width:
        return text
    end_width = width // 2
    end = set_cell_size(text[::-1], end_width)[::-1]
    return _cut(text, width - end_width) + end
