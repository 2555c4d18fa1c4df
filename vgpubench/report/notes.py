"""What must be said of one model and mode beside its tables. Each thing is said once, with what it holds for."""

from collections import defaultdict

from vgpubench.analysis import verdicts
from vgpubench.analysis.campaign import Group
from vgpubench.analysis.findings import ComparedResult, Finding
from vgpubench.report.blocks import Statements
from vgpubench.report.wording import joined, name_in_group, sentence

_MOST_NAMED = 6
_SAID_IN_FULL = ("isolation", "convergence")
"""The topics whose sentences say more than a table does."""


def notes_on(group: Group) -> Statements:
    """Why results were not compared, what could not be verified, what else may explain a ratio, and what is missing."""
    in_full = []
    names_by_note: dict[str, dict[str, None]] = defaultdict(dict)
    for compared in group.compared:
        in_full += [finding.sentence for finding in compared.findings if finding.topic in _SAID_IN_FULL]
        for note in _notes(compared):
            names_by_note[note][name_in_group(compared.result)] = None

    notes = []
    for note, names in names_by_note.items():
        holds_for_all = len(names) == len(group.compared) > 1
        subject = "All" if holds_for_all else joined(names, _MOST_NAMED)
        notes.append(f"{subject}: {note}")
    return Statements([*in_full, *notes, *group.missing_baselines])


def _notes(compared: ComparedResult) -> list[str]:
    result = compared.result
    notes = [] if result.never_converges else [sentence(note) for note in result.evidence.notes]
    if result.summary.harness_bound:
        return [*notes, "The harness may be the limit, so the figure is only a bound and gets no verdict."]
    for finding in compared.findings:
        if finding.topic not in _SAID_IN_FULL and result.fits:
            notes += _notes_on_finding(finding)
    return notes


def _notes_on_finding(finding: Finding) -> list[str]:
    comparison = finding.comparison
    if comparison is None:
        return []
    against = f"Against {name_in_group(comparison.baseline)}:"
    decision = comparison.decision
    if comparison.ratio is None or decision is None:
        return [f"Not compared with {name_in_group(comparison.baseline)}: {comparison.obstacle}."]
    if comparison.ratio.value == 0:
        return ["It cannot meet the latency bound at any rate."]
    remarks = verdicts.remarks_on(finding.result, comparison)
    is_main = finding.topic in ("named", "partition", "scaling")
    has_interval = comparison.ratio.low is not None and not finding.result.evidence.is_imported
    if is_main and has_interval and decision.outcome == "open":
        remarks.append(verdicts.effort_left(decision))
    return [f"{against} {remark[:1].lower()}{remark[1:]}" for remark in remarks]
