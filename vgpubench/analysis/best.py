"""Finds the best of the ways to share a GPU, and those that cannot be told from it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from vgpubench.analysis.comparison import Comparison, compare_per_gpu
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Family


@dataclass(frozen=True)
class Ranking:
    """A whole GPU and the full splits that are compared with it, for one model and mode."""

    candidates: tuple[Result, ...]
    """From the best mean to the worst."""
    tied_for_best: tuple[Result, ...]
    """The first candidate, and all that are not clearly worse. The true best is among them at least 95% of the time."""
    is_paired: bool
    """Whether every candidate shares its rounds with the first."""


def rankings(against_whole: Iterable[tuple[Result, Comparison | None]], family: Family) -> list[Ranking]:
    """One for each whole GPU that has a split to compare. Each result comes with its comparison with a whole GPU."""
    gains_by_whole: dict[Result, dict[Result, float]] = defaultdict(dict)
    for result, comparison in against_whole:
        if comparison is not None and comparison.ratio is not None and _can_be_ranked(result):
            gains_by_whole[comparison.baseline][result] = comparison.gain

    found = []
    for whole, gains in gains_by_whole.items():
        if whole in gains and len(gains) > 1:
            best_first = sorted(gains, key=gains.__getitem__, reverse=True)
            found.append(_ranking(best_first, family))
    return found


def _can_be_ranked(result: Result) -> bool:
    """Whether it uses all the hardware. An imported result has no repeats that could show it to be worse."""
    allocation = result.allocation
    return bool(allocation.share) and not allocation.is_partial and not result.evidence.is_imported


def _ranking(best_first: Sequence[Result], family: Family) -> Ranking:
    """The true best drops out only if one of the others seems clearly better, so the intervals allow for them all."""
    leader, *others = best_first
    family = replace(family, size=max(family.size, len(others)))
    tied = [leader]
    is_paired = True
    for other in others:
        decision = compare_per_gpu(other, leader, family).decision
        is_worse = decision is not None and decision.outcome == "worse"
        if other.fits and not is_worse:
            tied.append(other)
        if decision is not None and decision.statistics.rounds == 0 and decision.statistics.value > 0:
            is_paired = False
    return Ranking(tuple(best_first), tuple(tied), is_paired)
