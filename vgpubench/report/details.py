"""What lies behind one result: its verdicts, and its repeats with their checks and logs."""

from collections import defaultdict
from dataclasses import dataclass

from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.analysis.summary import WorkloadJobs
from vgpubench.report import figures, wording
from vgpubench.report.figures import MISSING
from vgpubench.schema.base import Check

_OUTCOMES_BY_WEIGHT = ("fail", "warn", "unverified", "pass")
_REPEAT_DIGITS = 4
"""One more than a mean usually has, so that repeats can be told apart."""


@dataclass(frozen=True)
class Repeat:
    """One measurement of a result."""

    measurement: str
    """Its id, which is the name of its folder."""
    started: str
    value: str
    log_folders: list[str]


@dataclass(frozen=True)
class Details:
    """All that the HTML report shows when a figure is followed."""

    title: str
    raw_name: str | None
    """Of an imported system."""
    value: str
    verdicts: list[str]
    repeats: list[Repeat]
    checks: list[tuple[str, str, str, str]]
    """Each has a name, an outcome, a detail and the repeats that it holds for. The doubtful ones come first."""


def details_of(compared: ComparedResult) -> Details:
    result = compared.result
    repeats = []
    for repeat in result.evidence.repeats:
        repeats.append(_repeat(repeat, result))
        if repeat.reference is not None:
            repeats.append(_repeat(repeat.with_neighbours_idle(), result, ", neighbours idle"))
    return Details(
        title=f"{wording.name_in_group(result)}: {result.subject.title}",
        raw_name=result.scenario if result.subject.readable_name else None,
        value=f"{result.allocation.layout}: {wording.headline_with_interval(result)}",
        verdicts=[finding.sentence for finding in compared.findings],
        repeats=repeats,
        checks=_checks(result),
    )


def _repeat(repeat: WorkloadJobs, result: Result, remark: str = "") -> Repeat:
    measurement = repeat.measurement
    folders = [job.folder for job in measurement.jobs if job.folder]
    started = MISSING if result.evidence.is_imported else f"{measurement.started:%Y-%m-%d %H:%M %Z}"
    return Repeat(measurement.id, started, _value(repeat, result) + remark, list(dict.fromkeys(folders)))


def _value(repeat: WorkloadJobs, result: Result) -> str:
    if repeat.reasons:
        return f"does not count: {'; '.join(repeat.reasons)}"
    if not result.fits:
        return wording.headline(result)
    if result.is_time_to_quality:
        outcome = repeat.slowest_run().outcome
        if outcome != "converged":
            return outcome
    unit, scale = wording.shown_unit(result)
    return f"{figures.rounded(repeat.total * scale, _REPEAT_DIGITS)} {unit}"


def _checks(result: Result) -> list[tuple[str, str, str, str]]:
    """A check that passed stands once, with its last detail. Any other stands once for each of its details."""
    positions: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    last_details: dict[tuple[str, str, str], str] = {}
    repeats = result.evidence.repeats
    for position, repeat in enumerate(repeats):
        for check in _checks_of(repeat):
            key = (check.name, check.outcome, "" if check.outcome == "pass" else check.detail)
            positions[key].add(position)
            last_details[key] = check.detail

    rows = []
    for (name, outcome, detail), own_positions in positions.items():
        holds_for = "all" if len(own_positions) == len(repeats) else f"{len(own_positions)} of {len(repeats)}"
        rows.append((name, outcome, last_details[name, outcome, detail], holds_for))
    return sorted(rows, key=lambda row: _OUTCOMES_BY_WEIGHT.index(row[1]))


def _checks_of(repeat: WorkloadJobs) -> list[Check]:
    checks = list(repeat.measurement.checks)
    if repeat.reference is not None:
        checks += repeat.reference.checks
    for job in repeat.supporting_jobs:
        checks += job.checks
    return checks
