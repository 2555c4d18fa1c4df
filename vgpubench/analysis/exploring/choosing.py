"""Chooses what an exploration measures next, from its records and the time that is left."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from vgpubench.analysis.exploring.candidates import Candidate, Entry
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.prediction import Forecast
from vgpubench.schema.records import MAX_ROUNDS

Round = tuple[Entry, ...]
"""Each has one turn, in this order."""
HasTimeFor = Callable[[Sequence[Round]], bool]
"""Whether these rounds would end within the budget."""

FEWEST_ROUNDS = 3
"""The leader gets this many, unless the budget ends first."""
ROUNDS_TO_RECOMMEND = 2
"""With fewer there is no interval, so a candidate joins only if there is time for these."""
_MOST_PER_ROUND = 4
"""Beside the baseline."""
_WORTH_A_TURN = 0.0005
"""A candidate is measured while the expected gain from that is at least this part of the throughput."""
_LONE_SLICES_WAIT = 3
"""The largest slice is screened only if that leaves time for so many times the fewest rounds."""
_MOST_FAILED_SCREENINGS = 2
"""A MIG profile is left out once this many layouts with it have failed."""


def next_round(measured: Measured, failed: Collection[str], has_time_for: HasTimeFor) -> Round:
    """The next round, which is empty at the end. `failed` names the scenarios that get no more turns."""
    baseline = measured.choices.baseline
    usable = [candidate for candidate in measured.candidates if not _has_failed(candidate, failed)]
    if baseline not in usable or baseline.parts.keys() & measured.ruled_out:
        return ()

    screening = _screening(measured, usable, failed, has_time_for)
    if screening:
        return screening
    leaders = _that_fit(_worth_a_turn(measured, usable), measured, has_time_for)
    if not leaders:
        return ()
    is_backwards = measured.rounds_of(baseline) % 2 == 1
    in_order = sorted([baseline, *leaders], key=usable.index, reverse=is_backwards)
    return _round_of(in_order)


def repeats_due(entry: Entry, measured: Measured) -> int:
    """How many repeats should count after its turn. A lowered Server rate discards all, and an interval takes two."""
    has_had_a_round = not entry.is_screening and measured.rounds_of(entry.candidate) > 0
    return ROUNDS_TO_RECOMMEND if has_had_a_round else 1


def has_an_interval(candidate: Candidate, measured: Measured) -> bool:
    """Whether enough of its repeats count. In Server mode it may have had more rounds than that."""
    result = measured.in_rounds(candidate)
    return result is not None and result.summary.repeats >= ROUNDS_TO_RECOMMEND


def least_plan(measured: Measured) -> list[Round]:
    """The rounds for which a new exploration must have time. The leaders are not known yet, so others stand in."""
    needed, _ = _screening_order(measured, measured.candidates, failed=())
    return [_round_of(needed, is_screening=True), *_fewest_rounds(needed)]


def plan_with_whole_screening(measured: Measured) -> list[Round]:
    """All that a new exploration can screen, and the rounds for which that must leave time."""
    needed, further = _screening_order(measured, measured.candidates, failed=())
    everything = [*needed, *further]
    return [_round_of(everything, is_screening=True), *_rounds_to_leave(everything[-1], needed)]


def _has_failed(candidate: Candidate, failed: Collection[str]) -> bool:
    return Entry(candidate).scenario in failed or Entry(candidate, is_screening=True).scenario in failed


def _round_of(candidates: Sequence[Candidate], is_screening: bool = False) -> Round:
    return tuple(Entry(candidate, is_screening) for candidate in candidates)


# The screening


def _screening(
    measured: Measured, usable: Sequence[Candidate], failed: Collection[str], has_time_for: HasTimeFor
) -> Round:
    """The candidates that would give the parts their first rates, as far as they leave time for the rounds."""
    needed, further = _screening_order(measured, usable, failed)
    screened = [entry.candidate for entry in measured.results if entry.is_screening]
    stand_ins = list(dict.fromkeys([measured.choices.baseline, *screened, *needed]))

    has_a_rival = any(candidate in screened for candidate in usable[1:])
    chosen = [] if has_a_rival else needed
    for candidate in [*needed, *further]:
        longer = [*chosen, candidate]
        plan = [_round_of(longer, is_screening=True), *_rounds_to_leave(candidate, stand_ins)]
        if candidate not in chosen and has_time_for(plan):
            chosen = longer
    if usable[0] not in screened and usable[0] not in chosen:
        chosen = [usable[0], *chosen]
    return _round_of(chosen, is_screening=True)


def _screening_order(
    measured: Measured, usable: Sequence[Candidate], failed: Collection[str]
) -> tuple[list[Candidate], list[Candidate]]:
    """The candidates that have parts without a rate: first those that are needed, then the further ones.

    Needed are the baseline and the MIG layouts that cover all profiles, or without MIG, one other candidate.
    """
    failures: Counter[str] = Counter()
    for candidate in measured.candidates:
        if Entry(candidate, is_screening=True).scenario in failed:
            failures.update(candidate.parts.keys())
    rates = measured.screened_rates()
    hopeless = {part for part, count in failures.items() if count >= _MOST_FAILED_SCREENINGS and part not in rates}

    baseline, *others = usable
    splits = []
    single_parts = []
    for candidate in others:
        if candidate.is_mig and len(candidate.profiles) > 1:
            if hopeless.isdisjoint(candidate.parts):
                splits.append(candidate)
        elif not candidate.parts.keys() <= rates.keys():
            single_parts.append(candidate)

    needed = [] if baseline.parts.keys() <= rates.keys() else [baseline]
    if splits:
        return needed + _covering(splits, known=rates.keys()), single_parts
    return needed + single_parts[:1], single_parts[1:]


def _covering(layouts: Sequence[Candidate], known: Collection[str]) -> list[Candidate]:
    """A few layouts that hold every profile that is not known yet. Among equals, the first of the list is taken."""
    covered = set(known)
    chosen: list[Candidate] = []
    while True:
        best = max(layouts, key=lambda layout: len(layout.parts.keys() - covered))
        if best.parts.keys() <= covered:
            return chosen
        chosen.append(best)
        covered.update(best.parts)


def _fewest_rounds(stand_ins: Sequence[Candidate]) -> list[Round]:
    """The rounds to keep time for: the baseline, which comes first, and two leaders."""
    return [_round_of(stand_ins[:3])] * FEWEST_ROUNDS


def _rounds_to_leave(candidate: Candidate, stand_ins: Sequence[Candidate]) -> list[Round]:
    """The rounds for which the screening of a candidate must leave time.

    The largest slice alone is the whole GPU less a few SMs. It seldom wins, so further rounds come before it.
    """
    is_lone_slice = candidate.is_mig and len(candidate.profiles) == 1
    if is_lone_slice:
        return _fewest_rounds(stand_ins) * _LONE_SLICES_WAIT
    return _fewest_rounds(stand_ins)


# The rounds


def _worth_a_turn(measured: Measured, usable: Sequence[Candidate]) -> list[Candidate]:
    """The candidates to measure beside the baseline, the most important first."""
    baseline = measured.choices.baseline
    forecast = Forecast(measured.results_to_choose_by)
    ranked = forecast.best_first(usable)
    rivals = [candidate for candidate in ranked if candidate != baseline]
    if not rivals or measured.rounds_of(baseline) >= MAX_ROUNDS:
        return []
    leader = ranked[0]
    best_rival, *other_rivals = rivals

    undecided = [candidate for candidate in other_rivals if _is_open(measured, candidate, leader)]
    gains = {candidate: forecast.expected_gain(candidate, leader) for candidate in undecided}
    challengers = [candidate for candidate in undecided if gains[candidate] >= _WORTH_A_TURN]
    challengers.sort(key=gains.__getitem__, reverse=True)
    if not challengers:  # the choice is made, and what time is left can lessen the doubt
        challengers = [candidate for candidate in undecided if measured.rounds_of(candidate)]

    is_settled = measured.rounds_of(best_rival) >= FEWEST_ROUNDS and not _is_open(measured, best_rival, baseline)
    if is_settled and not challengers:
        return []
    return [best_rival, *challengers]


def _is_open(measured: Measured, candidate: Candidate, other: Candidate) -> bool:
    """Whether another round could tell more of how the two compare."""
    comparison = measured.compare(candidate, other)
    if comparison is None:
        return True
    if comparison.decision is None:  # one of them is harness-bound, say
        return measured.rounds_of(candidate) < FEWEST_ROUNDS
    return comparison.decision.needs_another_round


def _that_fit(wanted: Sequence[Candidate], measured: Measured, has_time_for: HasTimeFor) -> list[Candidate]:
    """Those of the wanted candidates for which there is time, also for the rounds that they need after this one."""
    chosen: list[Candidate] = []
    for candidate in wanted:
        if len(chosen) < _MOST_PER_ROUND and has_time_for(_rounds_with([*chosen, candidate], measured)):
            chosen.append(candidate)
    has_an_answer = any(has_an_interval(candidate, measured) for candidate in measured.candidates[1:])
    if not chosen and not has_an_answer:
        return list(wanted[:1])  # the estimates may be too long, and there is nothing else to do with the time
    return chosen


def _rounds_with(leaders: Sequence[Candidate], measured: Measured) -> list[Round]:
    """A round of these leaders, and those that it commits us to."""
    baseline = measured.choices.baseline
    rounds = [_round_of([baseline, *leaders])]
    newcomers = [candidate for candidate in leaders if measured.rounds_of(candidate) + 1 < ROUNDS_TO_RECOMMEND]
    if newcomers:
        rounds.append(_round_of(list(dict.fromkeys([baseline, leaders[0], newcomers[0]]))))
    for _ in range(measured.rounds_of(baseline) + len(rounds), FEWEST_ROUNDS):
        rounds.append(_round_of([baseline, leaders[0]]))
    return rounds
