"""How far a run or a piece of work has come, as the displays read it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

Update = Callable[[float, float | None], None]
"""Takes the amount done and the total, in any one unit. The total is None while unknown."""


@dataclass(frozen=True)
class LaneState:
    """What one lane is doing."""

    name: str
    scenario: str
    round: str
    """Such as `2 of 3`."""
    step: str
    """Such as `resnet50, server, probe 2`."""
    step_s: float = 0
    """How long the step has lasted."""
    fraction: float | None = None
    """How much of the step's timed part is done. None before that part, and for a step that has none."""


@dataclass(frozen=True)
class RunState:
    """A run at one moment."""

    lanes: tuple[LaneState, ...]
    """Those that are taking a turn."""
    elapsed_s: float
    time_left: str
    """A sentence, which also says how sure the time is."""


class Task:
    """A piece of work, such as a download, that estimates its time from its pace."""

    def __init__(self, description: str) -> None:
        self.description = description
        self.fraction: float | None = None
        """None until some of a known total is done."""
        self.left_s = 0.0
        self._began = time.monotonic()
        self._work_began = self._began

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    def update(self, done: float, total: float | None) -> None:
        now = time.monotonic()
        if not done:
            self._work_began = now  # the wait before the work says nothing of its pace
        elif total:
            self.left_s = (now - self._work_began) * max(total - done, 0) / done
            self.fraction = min(done / total, 1)


def duration(seconds: float) -> str:
    """A time in the unit that suits it, such as `45 s`, `12 min` or `2.5 h`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
