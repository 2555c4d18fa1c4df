"""What there is to say of each result, and which of it opens the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from vgpubench.analysis import verdicts
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.effects import VIRTUAL, Effects, ranks_of
from vgpubench.analysis.row import Row
from vgpubench.wording import listed

Topic = Literal["named", "partition", "virtualization", "interference", "scaling", "sweep", "other"]

_HEADLINES = 4
"""For each model and mode, besides the best split and the cost of virtualization."""


@dataclass(frozen=True)
class Finding:
    topic: Topic
    sentence: str
    caveats: tuple[str, ...]
    """What could not be verified, in the result or in its baseline."""
    comparison: Comparison | None
    row: Row


def finding(topic: Topic, row: Row, sentence: str, comparison: Comparison | None) -> Finding:
    return Finding(topic, sentence, caveats(row, comparison), comparison, row)


def caveats(row: Row, comparison: Comparison | None) -> tuple[str, ...]:
    theirs = comparison.baseline.notes if comparison else ()
    name = comparison.baseline.scenario if comparison else ""
    return *row.notes, *(f"{name}: {note}" for note in theirs if note not in row.notes)


def main_comparison(row: Row, effects: Effects) -> Comparison | None:
    """The whole GPU on the same platform. For that one itself, or without it, bare metal."""
    if row.training:
        speedup = effects.speedup
        if speedup and row.gpus and speedup.ratio:
            return Comparison(speedup.baseline, effects.efficiency, speedup.differences)  # it is the ratio per GPU
        return speedup
    if effects.whole and (effects.whole.baseline is not row or not (effects.bare and effects.bare.ratio)):
        return effects.whole
    return effects.bare


def findings_of(row: Row, effects: Effects, main: Comparison | None, named: str | None) -> Iterator[Finding]:
    """The one on the main comparison comes first."""
    speedup, virtualization = effects.speedup, effects.virtualization
    restated = main and virtualization and main.baseline is virtualization.baseline and not row.harness_bound
    if named is None and speedup and speedup.baseline is not row:
        yield finding("scaling", row, verdicts.scaling_verdict(row, speedup, effects.efficiency), speedup)
    elif named is not None or not restated:
        lacking = named or ("a job of one rank" if row.training else "the whole GPU" if row.gpus else "a baseline")
        if sentence := verdicts.verdict(row, main, lacking):
            is_split = row.share and not row.is_partial and not row.is_unsplit and main and main.ratio
            yield finding("named" if named and main else "partition" if is_split else "other", row, sentence, main)
    if virtualization and not row.harness_bound:
        yield finding("virtualization", row, verdicts.virtualization_verdict(row, virtualization), virtualization)
    for profile, comparison in effects.interference.items():
        yield finding("interference", row, verdicts.interference_verdict(row, profile, comparison), comparison)
    for key, comparison in effects.sweeps.items():
        yield finding("sweep", row, verdicts.sweep_verdict(row, key, comparison), comparison)


def headlines(findings: Sequence[Finding]) -> list[Finding]:
    """Of one model and mode: the best split, the cost of virtualization, the largest job, and what was asked for."""

    def on(topic: Topic) -> list[Finding]:
        return [one for one in findings if one.topic == topic and one.comparison and one.comparison.ratio]

    def gain(one: Finding) -> float:
        assert one.comparison
        return one.comparison.gain

    if named := on("named"):
        return sorted(named, key=gain, reverse=True)[:_HEADLINES]
    chosen = [
        *sorted(on("partition"), key=gain)[-1:],
        *sorted(on("virtualization"), key=lambda one: (not one.row.is_unsplit, -ranks_of(one.row)))[:1],
        *sorted(on("scaling"), key=lambda one: -ranks_of(one.row))[:1],
        *on("sweep")[:_HEADLINES],
    ]
    return chosen or [one for one in findings if not one.row.record.origin][:2]


def missing_baselines(rows: Sequence[tuple[Row, Effects]]) -> list[str]:
    """Of one model and mode."""
    measured = [(row, effects) for row, effects in rows if row.sample and (row.gpus or row.platform == VIRTUAL)]
    served = [(row, effects) for row, effects in measured if not row.training]
    standing_in = {
        e.whole.baseline.scenario: e.whole.baseline for _, e in served if e.whole and e.whole.baseline.is_sliced
    }
    lacking = {
        "No whole GPU was measured on the same platform as": [row for row, e in served if not e.whole],
        "No whole GPU was measured on bare metal to compare with": [row for row, e in served if not e.bare],
        "The cost of virtualization needs the same layout on bare metal, which is missing for": [
            row for row, e in measured if row.platform == VIRTUAL and not e.virtualization
        ],
        "Interference needs each profile measured alone, which is missing for": [
            row for row, e in served if row.has_neighbours and len(e.interference) < len(row.per_profile)
        ],
    }
    return [
        *(
            f"No whole GPU was measured beside it, so {name}, a {row.tenants[0].profile} slice, stands in. "
            "It may lack some of the GPU's SMs."
            for name, row in standing_in.items()
        ),
        *(f"{text} {listed((row.scenario for row in found), 10)}." for text, found in lacking.items() if found),
    ]
