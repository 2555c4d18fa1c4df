"""Lets one lane at a time work on a search that several scenarios share, such as the tuning of one profile.

Two lanes would make the same trials twice, and would compare settings that were tried on different cards.
"""

import threading
from collections.abc import Callable

from vgpubench.interrupts import pause
from vgpubench.kinds.step import Step
from vgpubench.progress import Progress

_POLL_S = 0.2


class SharedSearches:
    """Which scenario is making which search. It also keeps two lanes from asking their plans at the same time."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._planning = threading.Lock()  # plans share what their kind has prepared
        self._searches: dict[str, str] = {}
        """By scenario."""

    def next_step(self, scenario: str, ask_plan: Callable[[], Step | None]) -> Step | None:
        """The scenario's next step. While that is part of another's search, wait for it and then ask again."""
        while True:
            with self._planning:
                step = ask_plan()
                self.leave(scenario)
                if step is None or step.search is None:
                    return step
                searcher = self._searcher(step.search)
                if searcher is None:
                    self._searches[scenario] = step.search
                    return step
            with self._progress.task(f"{scenario} waits for a tuning that it shares with {searcher}"):
                while self._searches.get(searcher) == step.search:
                    pause(_POLL_S)

    def leave(self, scenario: str) -> None:
        """Let another go on with the scenario's search, if it was making one."""
        self._searches.pop(scenario, None)

    def _searcher(self, search: str) -> str | None:
        return next((scenario for scenario, own in dict(self._searches).items() if own == search), None)
