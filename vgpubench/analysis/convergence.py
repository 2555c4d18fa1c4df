"""Makes one time to quality of several runs, by MLPerf Training's rule, and compares two such times."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from vgpubench.analysis.statistics import Estimate, Family, RatioStatistics, RepeatValues, mean_of, ratio_of
from vgpubench.schema.records import Convergence

NEVER = math.inf
"""The time of a run that did not reach its target."""

_RUNS_FOR_EACH_DROPPED = 10
"""At each end MLPerf drops one of five or ten runs, and four of forty."""


@dataclass(frozen=True)
class QualityRun:
    """One of the runs behind a time to quality."""

    measurement_id: str
    convergence: Convergence
    is_averaged: bool


def minutes_of(run: Convergence) -> float:
    """A run's time to its target, or `NEVER`."""
    return run.minutes if run.outcome == "converged" else NEVER


def averaged_runs(times: Sequence[float]) -> list[int]:
    """The positions of the runs that are left when the fastest and the slowest are dropped. Of two, both are."""
    dropped = max(len(times) // _RUNS_FOR_EACH_DROPPED, 1) if len(times) > 2 else 0
    fastest_first = sorted(range(len(times)), key=times.__getitem__)
    return sorted(fastest_first[dropped : len(times) - dropped])


def time_to_quality(runs: RepeatValues) -> Estimate | None:
    """The mean of the `averaged_runs`, with its interval. None if one of those never converged.

    The interval takes the spread of all runs, and the count of those that are averaged. Runs end on whole epochs,
    so the middle ones alone often agree far better than the next five would.
    """
    value = _score(runs.values)
    if value == NEVER:
        return None
    plain = mean_of(replace(_finite(runs), rounds=[str(number) for number in range(len(runs.values))]))
    if plain.high is None:
        return Estimate(value)
    factor = (plain.high / plain.value) ** math.sqrt(_variance_factor(runs))
    return Estimate(value, low=value / factor, high=value * factor)


def ratio_of_times(top: RepeatValues, bottom: RepeatValues, family: Family, is_sequential: bool) -> RatioStatistics:
    """One `time_to_quality` over another. If two shared rounds or more give each a time, only those are used."""
    has_failed_runs = NEVER in top.values or NEVER in bottom.values
    shared_rounds = set(top.by_round) & set(bottom.by_round)
    paired = [_in_rounds(runs, shared_rounds) for runs in (top, bottom)]
    if len(shared_rounds) > 1 and all(_score(runs.values) != NEVER for runs in paired):
        top, bottom = paired
    elif len(shared_rounds) > 1:
        top = replace(top, rounds=())
    plain = ratio_of(_finite(top), _finite(bottom), Family(family.size), is_sequential)
    noise = plain.noise
    if noise is not None:
        noise = replace(noise, value=noise.value * max(_variance_factor(top), _variance_factor(bottom)))
    value = _score(top.values) / _score(bottom.values)
    return replace(plain, value=value, noise=noise, has_failed_runs=has_failed_runs)


def notes_on(runs: Sequence[QualityRun], has_a_time: bool) -> list[str]:
    """What a reader must know of these runs: which failed, and whether there are too few."""
    failures = Counter(run.convergence.outcome for run in runs if run.convergence.outcome != "converged")
    of_all = "of 1 run" if len(runs) == 1 else f"of {len(runs)} runs"
    notes = []
    for outcome, count in failures.items():
        failed = [run.convergence for run in runs if run.convergence.outcome == outcome]
        what = f"did not reach the target{_best_quality(failed)}"
        if outcome == "diverged":
            what = f"diverged{_first_divergence(failed)}"
        consequence = ", which counts as the slowest" if has_a_time else ""
        notes.append(f"{count} {of_all} {what}{consequence}")
    needed = runs[0].convergence.needed_runs if runs else None
    if has_a_time and needed is not None and len(runs) < needed:
        averaged = sum(run.is_averaged for run in runs)
        dropped = f", and on {averaged} once the fastest and the slowest are dropped" if averaged < len(runs) else ""
        notes.append(f"it rests on {len(runs)} of the {needed} runs that the method asks for{dropped}")
    return notes


def _first_divergence(runs: Sequence[Convergence]) -> str:
    """After a space, such as `(in epoch 2: the loss was not finite)`. Empty if the first of the runs does not say."""
    first = runs[0]
    if first.divergence is None or first.epochs is None:
        return ""
    which = "the first " if len(runs) > 1 else ""
    return f" ({which}in epoch {math.ceil(first.epochs)}: {first.divergence})"


def _best_quality(runs: Sequence[Convergence]) -> str:
    """After a space, such as `(best top-1 71.2%)`. Empty if none of the runs was evaluated."""
    qualities = [run.best_quality for run in runs if run.best_quality is not None]
    if not qualities:
        return ""
    return f" (best {runs[0].measure} {max(qualities):.4g}{runs[0].unit})"


def _in_rounds(runs: RepeatValues, rounds: Collection[str]) -> RepeatValues:
    """Those of the runs that were made in these rounds."""
    kept = [position for position, round_id in enumerate(runs.rounds) if round_id in rounds]
    return RepeatValues(
        values=[runs.values[position] for position in kept],
        rounds=[runs.rounds[position] for position in kept],
        cards=[runs.cards[position] for position in kept] if runs.cards else (),
    )


def _score(times: Sequence[float]) -> float:
    return fmean(times[position] for position in averaged_runs(times))


def _finite(runs: RepeatValues) -> RepeatValues:
    """For the spread, a run that never converged is taken to be as slow as the slowest that did."""
    slowest = max(time for time in runs.values if time != NEVER)
    return replace(runs, values=[min(time, slowest) for time in runs.values])


def _variance_factor(runs: RepeatValues) -> float:
    """How many times the variance of the mean of all runs is allowed for that of the averaged ones."""
    return len(runs.values) / len(averaged_runs(runs.values))
