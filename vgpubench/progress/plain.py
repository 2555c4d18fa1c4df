"""Progress where there is no terminal, such as in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from rich.console import Console
from rich.text import Text

from vgpubench.progress.state import RunState, Task, Update, duration
from vgpubench.progress.ticker import Ticker
from vgpubench.wording import printable

_TASK_INTERVAL_S = 30
_LONG_STEP_S = 15 * 60
"""Longer than a measurement of MLPerf's ten minutes, which therefore takes one line."""


class PlainLines:
    """Lines that are never redrawn. During a run, each starts with the date and time."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._is_following = False

    def print(self, message: str, style: str | None = None) -> None:
        if self._is_following:
            message = f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S} {message}"
        self._console.print(Text(message), style=style)

    @contextmanager
    def task(self, description: str) -> Iterator[Update]:
        """A line as it begins, and one now and then with the time that is left."""
        task = Task(description)
        last_printed = time.monotonic()

        def update(done: float, total: float | None) -> None:
            nonlocal last_printed
            task.update(done, total)
            if task.fraction is not None and time.monotonic() - last_printed >= _TASK_INTERVAL_S:
                last_printed = time.monotonic()
                self.print(f"{description}: {task.fraction:.0%}, about {duration(task.left_s)} left")

        self.print(f"{description} ...")
        yield update

    @contextmanager
    def following(self, read_state: Callable[[], RunState]) -> Iterator[None]:
        """A step gets its line when it ends. So a long one is named meanwhile, or a log would not show what hangs."""
        ticker = Ticker(_LONG_STEP_S, lambda: self._name_long_steps(read_state()))
        self._is_following = True
        try:
            yield
        finally:
            self._is_following = False
            ticker.stop()

    def _name_long_steps(self, state: RunState) -> None:
        for lane in state.lanes:
            if lane.step_s < _LONG_STEP_S:
                continue
            line = f"[{lane.name}] {lane.scenario}, {lane.step}: still running after {duration(lane.step_s)}"
            if lane.fraction is not None:
                line += f", {lane.fraction:.0%} done"
            self.print(printable(line))
