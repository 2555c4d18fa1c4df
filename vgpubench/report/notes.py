"""What must be said of one model and mode beside its tables. Each thing is said once, with what it holds for."""

from collections import defaultdict
from typing import NamedTuple

from vgpubench.analysis import verdicts
from vgpubench.analysis.campaign import Group
from vgpubench.analysis.findings import ComparedResult, Finding
from vgpubench.report.blocks import Statements
from vgpubench.report.wording import joined, name_in_group, with_full_stop

_MOST_NAMED = 6
_SAID_IN_FULL = ("isolation", "convergence")
"""The topics whose sentences say more than a table does."""


class _Note(NamedTuple):
    text: str
    baseline: str | None = None
    """If it is about a comparison."""


def notes_on(group: Group) -> Statements:
    """Why results were not compared, what else may explain a ratio, and what is missing."""
    in_full = []
    names_by_note: dict[_Note, dict[str, None]] = defaultdict(dict)
    for compared in group.compared:
        in_full += [finding.sentence for finding in compared.findings if finding.topic in _SAID_IN_FULL]
        for note in _notes(compared):
            names_by_note[note][name_in_group(compared.result)] = None

    notes = []
    for note, names in names_by_note.items():
        holds_for_all = len(names) == len(group.compared) > 1
        subject = "Every scenario" if holds_for_all else joined(names, _MOST_NAMED)
        if note.baseline is not None:
            subject += f", against {note.baseline}"
        notes.append(f"{subject}: {note.text}")
    return Statements([*in_full, *notes, *group.missing_baselines])


def _notes(compared: ComparedResult) -> list[_Note]:
    result = compared.result
    if not result.summary.repeats:
        return [_Note(f"No measurement counts: {with_full_stop('; '.join(result.evidence.notes))}")]
    if result.summary.harness_bound:
        return [_Note("The harness may be the limit, so the figure is only a bound and gets no verdict.")]
    notes = []
    for finding in compared.findings:
        if finding.topic not in _SAID_IN_FULL and result.fits:
            notes += _notes_on_finding(finding)
    return notes


def _notes_on_finding(finding: Finding) -> list[_Note]:
    comparison = finding.comparison
    if comparison is None:
        return []
    baseline = name_in_group(comparison.baseline)
    decision = comparison.decision
    if comparison.ratio is None or decision is None:
        return [_Note(f"They are not compared, because {comparison.obstacle}.", baseline)]
    if comparison.ratio.value == 0:
        return [_Note("It cannot meet the latency bound at any rate.")]
    if finding.topic == "virtualization":
        return []  # the summary has these
    remarks = verdicts.remarks_on(finding.result, comparison)
    is_main = finding.topic in ("named", "partition", "scaling")
    has_interval = comparison.ratio.low is not None and not finding.result.evidence.is_imported
    if is_main and has_interval and decision.outcome == "open":
        remarks.append(verdicts.effort_left(decision))
    return [_Note(remark, baseline) for remark in remarks]
