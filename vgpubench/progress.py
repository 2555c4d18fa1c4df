"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars
from rich.text import Text

from vgpubench.wording import printable_lines

Update = Callable[[float, float | None], None]
"""Takes the amount done and the total, in any one unit. The total is None while unknown."""

_PLAIN_INTERVAL_S = 30


class Progress:
    """Where long work reports to. Safe to use from several threads."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True)
        self._bars = Bars(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,  # drawing takes CPU time from local tenants
        )

    def note(self, message: str) -> None:
        self._console.print(Text(printable_lines(message)))

    def warn(self, message: str) -> None:
        self._console.print(Text(printable_lines(f"Warning: {message}")), style="yellow")

    @contextmanager
    def task(self, description: str) -> Iterator[Update]:
        if not self._console.is_terminal:
            yield self._plain(description)
            return
        task = self._bars.add_task(description, total=None)
        self._bars.start()
        try:
            yield lambda done, total: self._bars.update(task, completed=done, total=total)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks:
                self._bars.stop()

    def _plain(self, description: str) -> Update:
        self.note(f"{description} ...")
        started = printed = time.monotonic()

        def update(done: float, total: float | None) -> None:
            nonlocal printed, started
            now = time.monotonic()
            if not done:
                started = now  # the wait before the work says nothing of its pace
            if total and done and now - printed >= _PLAIN_INTERVAL_S:
                printed = now
                left_s = (now - started) * max(total - done, 0) / done
                self.note(f"{description}: {min(done / total, 1):.0%}, about {duration(left_s)} left")

        return update


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
