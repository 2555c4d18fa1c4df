"""What opens a report and ends a run: the study, the recommendations, the scoreboard and the cost of virtualization."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.result import Result
from vgpubench.report import wording
from vgpubench.report.caveats import Caveats
from vgpubench.report.recommendations import Recommendation, recommendations_of
from vgpubench.report.scoreboard import Scoreboard, scoreboard_of
from vgpubench.report.slices import Palette
from vgpubench.report.virtualization import Virtualization, virtualization_of
from vgpubench.report.wording import counted, joined, sentence


@dataclass(frozen=True)
class Line:
    """A recommendation as the summary shows it."""

    recommendation: Recommendation
    doubt: str
    """Its doubts and caveats, but for those that all the others share. Empty if it has none."""


@dataclass(frozen=True)
class Summary:
    """All that a reader needs to decide."""

    facts: Sequence[tuple[str, str]]
    """What was measured, on what, and when."""
    label: str
    """The words that must go with the figures. Empty if there are none."""
    lines: Sequence[Line]
    shared_doubt: str
    """What is in doubt for every recommendation. Empty if nothing is."""
    scoreboard: Scoreboard
    caveats: Sequence[str]
    """What could not be verified, in numbered sentences."""
    virtualization: Virtualization


def summary_of(analysis: Analysis, palette: Palette) -> Summary:
    """The summary of a campaign. One that has no result has only a label."""
    recommendations = recommendations_of(analysis)
    caveats = Caveats(analysis.results)
    all_doubts = [_doubts(recommendation, caveats) for recommendation in recommendations]
    shared = _shared_doubts(recommendations, all_doubts)
    lines = []
    for recommendation, doubts in zip(recommendations, all_doubts, strict=True):
        own_doubts = [doubt for doubt in doubts if doubt not in shared]
        lines.append(Line(recommendation, " ".join(own_doubts)))
    return Summary(
        facts=_facts(analysis),
        label=_label(analysis.labels),
        lines=lines,
        shared_doubt=f"For each comparison above: {' '.join(shared)}" if shared else "",
        scoreboard=scoreboard_of(analysis, palette),
        caveats=caveats.sentences(),
        virtualization=virtualization_of(analysis),
    )


def _doubts(recommendation: Recommendation, caveats: Caveats) -> list[str]:
    """Its doubts, its first caveat, and the numbers of its others."""
    doubts = list(recommendation.doubts)
    notes = caveats.of(recommendation.rests_on)
    if notes:
        first, *others = notes
        doubts.append(f"Caveat {first}: {wording.with_full_stop(notes[first])}")
        if others:
            noun = "caveat" if len(others) == 1 else "caveats"
            doubts.append(f"See also {noun} {joined(map(str, others), most=len(others))}.")
    return doubts


def _shared_doubts(recommendations: Sequence[Recommendation], all_doubts: Sequence[list[str]]) -> list[str]:
    """Those that all the verdicts have, if there are several."""
    of_verdicts = []
    for recommendation, doubts in zip(recommendations, all_doubts, strict=True):
        if recommendation.certainty != "no verdict":
            of_verdicts.append(doubts)
    if len(of_verdicts) < 2:
        return []
    return [doubt for doubt in of_verdicts[0] if all(doubt in doubts for doubts in of_verdicts)]


def _facts(analysis: Analysis) -> list[tuple[str, str]]:
    results = analysis.results
    if not results:
        return []
    return [("Measured", _what(analysis)), ("On", _where(results)), ("When", _when(results))]


def _what(analysis: Analysis) -> str:
    results = analysis.results
    models = joined(result.subject.model_title for result in results)
    modes = joined(result.subject.mode_title for result in results)
    scenarios = {result.scenario for result in results}
    measurements = {each for result in results if result.summary.repeats for each in result.evidence.measurement_ids}
    noun = "system" if all(result.evidence.is_imported for result in results) else "scenario"
    text = f"{models} in {modes} mode: {counted(len(scenarios), noun)}, {counted(len(measurements), 'measurement')}"
    left_out = len(analysis.not_counted) + len(analysis.damaged)
    return f"{text}, and {left_out:,} more that did not count" if left_out else text


def _where(results: Sequence[Result]) -> str:
    hardware = joined(_hardware(result) for result in results)
    platforms = joined(result.allocation.platform.label for result in results)
    return f"{hardware} ({platforms})"


def _hardware(result: Result) -> str:
    allocation = result.allocation
    device = allocation.tenants[0].device
    device_name = device.name if device else None
    hardware = result.evidence.latest.hardware
    if result.evidence.is_imported:
        return device_name or allocation.tenants[0].host
    if hardware == "cpu":
        cores = result.conditions.get("cores")
        return f"{cores} cores of {device_name or 'a CPU'}" if cores else device_name or "CPU"
    board = allocation.board.title if allocation.board else allocation.board_name or device_name or "GPU"
    return f"a CPU that stands in for the {board}" if hardware == "rehearsal" else board


def _when(results: Sequence[Result]) -> str:
    """The days of our own measurements, and the rounds of imported ones, whose logs need not have a date."""
    days: set[date] = set()
    rounds = set()
    for result in results:
        for repeat in result.evidence.repeats:
            measurement = repeat.measurement
            if measurement.origin is None:
                days.update((measurement.started.date(), measurement.ended.date()))
            else:
                rounds.add(measurement.origin.round or "unknown")
    parts = []
    if days:
        parts.append(f"{min(days)} to {max(days)}" if len(days) > 1 else f"{min(days)}")
    if rounds:
        parts.append(f"MLPerf {'round' if len(rounds) == 1 else 'rounds'} {joined(sorted(rounds))}")
    return "; ".join(parts)


def _label(labels: Sequence[str]) -> str:
    """The parts that all the labels have, and then those of only some."""
    parts_of_labels = [label.split("; ") for label in labels]
    common = []
    others = []
    for part in dict.fromkeys(part for parts in parts_of_labels for part in parts):
        if all(part in parts for parts in parts_of_labels):
            common.append(part)
        else:
            others.append(part)
    sentences = [sentence("; ".join(common))] if common else []
    if others:
        sentences.append(f"Some results: {'; '.join(others)}.")
    return " ".join(sentences)
