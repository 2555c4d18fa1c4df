"""What `explore --dry-run` says."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from vgpubench.analysis.exploring.candidates import Entry
from vgpubench.analysis.exploring.choosing import (
    FEWEST_ROUNDS,
    Round,
    least_plan,
    next_round,
    plan_with_whole_screening,
)
from vgpubench.api.exploring.request import ExploreRequest
from vgpubench.api.exploring.start import Start, as_budget, prepare
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress, duration
from vgpubench.spec.lab import Lab
from vgpubench.wording import printable


def preview(request: ExploreRequest, lab: Lab, progress: Progress) -> list[str]:
    """The hardware, the candidates, the screening, and rough times."""
    with open_platforms(lab, progress) as platforms:
        start = prepare(request, platforms, open_kinds(lab, progress))
        plan = start.plan
        measured = start.measured
        count = len(measured.candidates) - 1
        ways = "is 1 way" if count == 1 else f"are {count} ways"
        lines = [f"There {ways} to share {plan.hardware}. The baseline is {plan.choices.baseline.title}."]
        baseline = plan.setting.scenario(Entry(plan.choices.baseline))
        missing_files = _missing_files(plan.setting.workload)
        lines += [f"  {line}" for line in start.kind.describe(baseline)]
        if not missing_files:
            lines += [f"  {printable(line)}" for line in start.kind.check(baseline)]
        lines += plan.left_out
        lines += [f"{path} does not exist, so it would be refused." for path in missing_files]
        if lab.rehearsal:
            lines.append("This is a rehearsal: it serves on the CPU, and gives no GPU result.")
        return lines + (_new_plan_lines(start) if start.first_run is None else _resumed_plan_lines(start))


def _missing_files(workload: Mapping[str, Any]) -> list[Path]:
    """A workload's paths are absolute, which tells them from its other values."""
    paths = [Path(value) for value in workload.values() if isinstance(value, str)]
    return [path for path in paths if path.is_absolute() and not path.exists()]


def _first_round(start: Start) -> Round:
    left_s = math.inf if start.budget_s is None else start.budget_s - start.closing_s
    return next_round(start.measured, failed=(), has_time_for=partial(start.timetable.fits, left_s))


def _new_plan_lines(start: Start) -> list[str]:
    timetable = start.timetable
    screening = _first_round(start)
    screening_s = timetable.expected_s([screening])
    lines = [f"The screening, under the ruleset {start.plan.setting.ruleset}, about {duration(screening_s)}:"]
    lines += [f"  {entry.candidate.title}" for entry in screening]

    _, *rounds = least_plan(start.measured)
    longest_plan = plan_with_whole_screening(start.measured)
    further = [entry.candidate.title for entry in longest_plan[0] if entry not in screening]
    is_refused = start.budget_s is not None and start.budget_s < start.least_s
    if further and not is_refused:
        needed = as_budget(timetable.expected_s(longest_plan) + start.closing_s)
        lines.append(f"If that goes faster, or with --budget {needed}, also: {', '.join(further)}.")
    rounds_s = timetable.expected_s([screening, *rounds]) - screening_s
    lines.append(
        f"Then rounds of the leaders and {start.plan.choices.baseline.title}, until the choice is decided or the "
        f"budget is spent. The first {FEWEST_ROUNDS} take about {duration(rounds_s)}. A comparison is seldom "
        "decided in fewer than six."
    )
    lines.append("These times include tuning. Downloads and first installs add to them, and may shorten the screening.")
    least = f"It takes at least --budget {as_budget(start.least_s)}"
    if is_refused:
        return [*lines, f"{least}, so {duration(start.budget_s or 0)} would be refused."]
    return [*lines, f"{least}."]


def _resumed_plan_lines(start: Start) -> list[str]:
    entries = _first_round(start)
    lines = [f"{duration(start.budget_s or 0)} of the budget is left."]
    if not entries:
        return [*lines, "There is nothing more to measure in that time."]
    titles = "; ".join(entry.candidate.title for entry in entries)
    what = "The screening goes on with" if entries[0].is_screening else "The next round is"
    return [*lines, f"{what} {titles}: about {duration(start.timetable.expected_s([entries]))}."]
