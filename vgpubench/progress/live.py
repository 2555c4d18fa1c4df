"""Progress on a terminal: a view that is redrawn in place, under the lines that stay."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.live import Live
from rich.text import Text

from vgpubench.progress.layout import IN_ASCII, LaneTable, footer, task_line
from vgpubench.progress.state import RunState, Task, Update
from vgpubench.progress.ticker import Ticker

_REDRAW_S = 1
"""Drawing takes CPU time from local tenants."""
_MARGIN = 2
"""Columns that stay free. The terminal echoes `^C`, and a line that wrapped then would be left behind."""


class LiveView:
    """The lanes of a run and the tasks that are under way. It is on the screen only while there is one of them."""

    def __init__(self, console: Console) -> None:
        self._console = console
        # Rich's own lock lets a redraw come between a printed line's erasing of the view and its drawing of it.
        self._lock = threading.RLock()
        self._tasks: list[Task] = []
        self._read_state: Callable[[], RunState] | None = None
        self._table = LaneTable()
        self._shown: tuple[Live, Ticker] | None = None

    def print(self, message: str, style: str | None = None) -> None:
        with self._lock:
            self._console.print(Text(message), style=style, soft_wrap=False)  # a long line breaks between words

    @contextmanager
    def task(self, description: str) -> Iterator[Update]:
        task = Task(description)
        self._tasks.append(task)
        try:
            self._show_or_hide()
            yield task.update
        finally:
            self._tasks.remove(task)
            self._show_or_hide()

    @contextmanager
    def following(self, read_state: Callable[[], RunState]) -> Iterator[None]:
        self._table = LaneTable()
        self._read_state = read_state
        try:
            self._show_or_hide()
            yield
        finally:
            self._read_state = None
            self._show_or_hide()

    def _show_or_hide(self) -> None:
        with self._lock, suppress(OSError):  # a closed terminal must not get in the way of cleaning up
            is_needed = bool(self._tasks) or self._read_state is not None
            if is_needed and self._shown is None:
                live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
                self._shown = (live, Ticker(_REDRAW_S, self._redraw))
                live.start()
                self._redraw()
            elif not is_needed and self._shown is not None:
                live, ticker = self._shown
                self._shown = None
                ticker.stop()
                live.stop()

    def _redraw(self) -> None:
        with self._lock:
            if self._shown is not None:
                live, _ = self._shown
                live.update(self._picture(), refresh=True)

    def _picture(self) -> Text:
        width = self._console.width - _MARGIN
        tasks = [self._text(task_line(task, width)) for task in list(self._tasks)]
        read_state = self._read_state
        if read_state is None:
            return Text("\n").join(tasks)
        state = read_state()
        heading, *lanes = self._table.lines(state.lanes, width)
        rows = [*map(self._text, lanes), *tasks]
        room = max(self._console.height - 4, 2)
        if len(rows) > room:
            rows[room - 1 :] = [Text(f"and {len(rows) - room + 1} more rows")]
        return Text("\n").join([Text(), self._text(heading, "bold"), *rows, self._text(footer(state, width))])

    def _text(self, line: str, style: str = "") -> Text:
        if self._console.options.ascii_only:
            line = line.translate(IN_ASCII)
        return Text(line, style)
