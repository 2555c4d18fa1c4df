"""The scenarios that a command passes over, and why."""

import textwrap
from collections import defaultdict

from vgpubench.errors import InputError

_MOST_BRIEF_REASONS = 4
_BRIEF_REASON_WIDTH = 60


class Skipped:
    """Skipped scenarios, grouped by their reason."""

    def __init__(self) -> None:
        self._names_by_reason: dict[str, list[str]] = defaultdict(list)

    def add(self, scenario: str, reason: str) -> None:
        one_line = " ".join(reason.split())
        self._names_by_reason[one_line.rstrip(".")].append(scenario)

    def add_problem(self, scenario: str, problem: InputError) -> None:
        """The message's opening, `scenario: ` or `scenario, model: `, would keep equal reasons apart."""
        reason = str(problem).removeprefix(f"{scenario}: ")
        if reason.startswith(f"{scenario}, "):
            reason = "for " + reason.removeprefix(f"{scenario}, ").replace(": ", ", ", 1)
        self.add(scenario, reason)

    def in_full(self) -> list[str]:
        """A line for each reason, with all its scenarios."""
        return [f"Skipped {', '.join(names)}: {reason}." for reason, names in self._names_by_reason.items()]

    def in_one_line(self, briefly: bool) -> list[str]:
        """One line with each reason and its count, or none if nothing was skipped.

        `briefly` shortens long reasons, and only counts the scenarios of the rarest ones.
        """
        groups = sorted(self._names_by_reason.items(), key=lambda group: -len(group[1]))
        total = sum(len(names) for _, names in groups)
        if total <= 1:
            return self.in_full()
        if briefly and len(groups) > _MOST_BRIEF_REASONS + 1:
            others = [name for _, names in groups[_MOST_BRIEF_REASONS:] for name in names]
            groups[_MOST_BRIEF_REASONS:] = [("other reasons", others)]
        parts = []
        for reason, names in groups:
            shown = textwrap.shorten(reason, _BRIEF_REASON_WIDTH, placeholder=" ...") if briefly else reason
            which = names[0] if len(names) == 1 else len(names)
            parts.append(f"{shown} ({which})")
        return [f"Skipped {total} scenarios: {'; '.join(parts)}. --dry-run lists them."]
