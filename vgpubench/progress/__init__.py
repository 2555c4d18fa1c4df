"""Progress on standard error: one live view on a terminal, and plain lines elsewhere."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from rich.console import Console

from vgpubench.progress.live import LiveView
from vgpubench.progress.plain import PlainLines
from vgpubench.progress.state import RunState, Update, duration
from vgpubench.wording import printable_lines

__all__ = ["Progress", "Update", "duration"]


class Progress:
    """Where long work reports to. Safe to use from several threads."""

    def __init__(self, *, quiet: bool = False) -> None:
        console = Console(stderr=True, quiet=quiet, soft_wrap=True)
        self._is_quiet = quiet
        # A live view takes over standard error, so a quiet one would swallow what the calling program writes there.
        self.is_live = not quiet and console.is_terminal and console.is_interactive
        self._display = LiveView(console) if self.is_live else PlainLines(console)

    def note(self, message: str) -> None:
        """Print a line that stays."""
        self._display.print(printable_lines(message))

    def warn(self, message: str) -> None:
        """Print a line that stays, as a warning."""
        self._display.print(printable_lines(f"Warning: {message}"), style="yellow")

    def log(self, message: str) -> None:
        """Print a line only where there is no live view, which shows the same."""
        if not self.is_live:
            self.note(message)

    def task(self, description: str) -> AbstractContextManager[Update]:
        """Show a piece of work while the block runs. Call what it yields to say how far the work has come."""
        return self._display.task(printable_lines(description))

    def following(self, read_state: Callable[[], RunState]) -> AbstractContextManager[None]:
        """Show a run while the block runs. `read_state` is called from other threads too."""
        if self._is_quiet:
            return nullcontext()
        return self._display.following(read_state)
