"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import threading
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
        self._changing_bars = threading.Lock()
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
        """Print a line that stays."""
        self._console.print(Text(printable_lines(message)))

    def warn(self, message: str) -> None:
        """Print a line that stays, as a warning."""
        self._console.print(Text(printable_lines(f"Warning: {message}")), style="yellow")

    @contextmanager
    def task(self, description: str) -> Iterator[Update]:
        """Show a piece of work while the block runs. Call what it yields to say how far the work has come."""
        # Bars take over standard error, so quiet ones would swallow what the calling program writes there.
        if self._console.quiet or not self._console.is_terminal:
            self.note(f"{description} ...")
            yield _PlainTask(description, self.note).update
            return
        with self._changing_bars:
            task = self._bars.add_task(description, total=None)
            self._bars.start()
        try:
            yield lambda done, total: self._bars.update(task, completed=done, total=total)
        finally:
            with self._changing_bars:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()


class _PlainTask:
    """A task's progress where there is no terminal: a line now and then, with the time that is left."""

    def __init__(self, description: str, note: Callable[[str], None]) -> None:
        self._description = description
        self._note = note
        self._started = time.monotonic()
        self._last_printed = self._started

    def update(self, done: float, total: float | None) -> None:
        now = time.monotonic()
        if not done:
            self._started = now  # the wait before the work says nothing of its pace
            return
        if not total or now - self._last_printed < _PLAIN_INTERVAL_S:
            return
        self._last_printed = now
        fraction = min(done / total, 1)
        left_s = (now - self._started) * max(total - done, 0) / done
        self._note(f"{self._description}: {fraction:.0%}, about {duration(left_s)} left")


def duration(seconds: float) -> str:
    """A time in the unit that suits it, such as `45 s`, `12 min` or `2.5 h`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
