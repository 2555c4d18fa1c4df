"""What an exploration's records say of its candidates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from vgpubench.analysis.allocation import PlatformFacts
from vgpubench.analysis.comparison import Comparison, compare_per_gpu
from vgpubench.analysis.effects import Baselines
from vgpubench.analysis.exploring.candidates import Candidate, Choices, Entry
from vgpubench.analysis.grouping import gather_results
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import RepeatValues
from vgpubench.schema.counting import Assessment, Status, assess
from vgpubench.schema.records import Measurement


class Measured:
    """The results of one exploration so far. Those of the screening are kept apart, and enter no comparison."""

    def __init__(
        self, choices: Choices, run_id: str, measurements: Sequence[Measurement], platforms: Mapping[str, PlatformFacts]
    ) -> None:
        """`measurements` may hold those of other runs, which are passed over."""
        self.choices = choices
        own = [assessment for assessment in assess(measurements) if assessment.measurement.run == run_id]
        self._attempts: dict[str, list[Assessment]] = defaultdict(list)
        for assessment in own:
            self._attempts[assessment.measurement.scenario.name].append(assessment)
        self._by_scenario = _with_most_repeats(gather_results(own, platforms))

        self.ruled_out: dict[str, str] = {}
        """By part, why it cannot serve the model."""
        self.results: dict[Entry, Result] = {}
        """Those that count, and that were run."""
        self.candidates = self._read_candidates()
        """Those that have no part that is ruled out. The baseline comes first."""

        compared = list(self.results_of_rounds.values())
        family = Baselines(compared).family
        # A candidate that left after one round had its chance to win as well.
        self._family = replace(family, size=max(family.size, len(compared) - 1))

    @property
    def results_of_rounds(self) -> dict[Entry, Result]:
        return {entry: result for entry, result in self.results.items() if not entry.is_screening}

    @property
    def results_to_choose_by(self) -> dict[Entry, Result]:
        """Those of the rounds, and of each screening that they have not replaced. A mixed layout's bears on others."""
        kept = {}
        for entry, result in self.results.items():
            is_replaced = entry.is_screening and Entry(entry.candidate) in self.results
            if not is_replaced or len(entry.candidate.parts) > 1:
                kept[entry] = result
        return kept

    def in_rounds(self, candidate: Candidate) -> Result | None:
        """Its result from the rounds after the screening."""
        return self.results.get(Entry(candidate))

    def rounds_of(self, candidate: Candidate) -> int:
        """The rounds that gave it a result. One that confirmed a Server rate which was lowered later is among them."""
        result = self.in_rounds(candidate)
        if result is None:
            return 0
        attempts = self._attempts[Entry(candidate).scenario]
        superseded = {attempt.measurement.round_id for attempt in attempts if attempt.status is Status.SUPERSEDED}
        return len(superseded | result.summary.repeat_values.by_round.keys())

    def compare(self, candidate: Candidate, other: Candidate) -> Comparison | None:
        """One over the other, with an interval that allows for all who took part. None unless both have had a round."""
        result = self.in_rounds(candidate)
        other_result = self.in_rounds(other)
        if result is None or other_result is None:
            return None
        return compare_per_gpu(result, other_result, self._family)

    def screened_rates(self) -> dict[str, float]:
        """By part, the mean rate of one tenant in the screening."""
        rates: dict[str, list[float]] = defaultdict(list)
        for entry, result in self.results.items():
            if entry.is_screening:
                for part, values in rates_by_part(entry.candidate, result).items():
                    rates[part] += values.values
        return {part: fmean(values) for part, values in rates.items()}

    def _read_candidates(self) -> list[Candidate]:
        """Ruling out a part makes room for other layouts, which may have records too. So read until nothing changes."""
        while True:
            ruled_out_before = len(self.ruled_out)
            candidates = self.choices.candidates(without=self.ruled_out)
            for candidate in candidates:
                self._read(Entry(candidate, is_screening=True))
                self._read(Entry(candidate))
            if len(self.ruled_out) == ruled_out_before:
                return candidates

    def _read(self, entry: Entry) -> None:
        result = self._by_scenario.get(entry.scenario)
        if result is None:
            if self._ran_out_of_memory(entry):
                self._rule_out_smallest(entry.candidate, "it ran out of memory")
        elif not result.fits:
            self._rule_out_smallest(entry.candidate, f"the model does not fit ({result.misfit})")
        else:
            self.results[entry] = result
            for part, rates in rates_by_part(entry.candidate, result).items():
                if max(rates.values) == 0:
                    self.ruled_out.setdefault(part, "it meets the latency bound at no rate")

    def _ran_out_of_memory(self, entry: Entry) -> bool:
        """Whether that is how its last attempt ended. One tuning trial may lack memory, and the next have enough."""
        attempts = self._attempts[entry.scenario]
        return len(attempts) > 1 and all(attempt.status is Status.OUT_OF_MEMORY for attempt in attempts[-2:])

    def _rule_out_smallest(self, candidate: Candidate, reason: str) -> None:
        """Blame its part with the least memory, and with a MIG profile, all others that have no more."""
        least_gb = min(map(self.choices.memory_gb, candidate.parts))
        for part in self.choices.slices if candidate.is_mig else candidate.parts:
            if self.choices.memory_gb(part) <= least_gb:
                self.ruled_out.setdefault(part, reason)


def rates_by_part(candidate: Candidate, result: Result) -> dict[str, RepeatValues]:
    """The rate of one tenant of each part, in each repeat."""
    if candidate.is_mig:
        return {profile: own.repeat_values for profile, own in result.summary.per_profile.items()}
    return {candidate.name: result.summary.repeat_values.scaled(1 / len(candidate.profiles))}


def _with_most_repeats(results: Sequence[Result]) -> dict[str, Result]:
    """By scenario, the result that counts. It has several if its conditions changed on the way."""
    fewest_first = sorted(results, key=lambda result: result.summary.repeats)
    return {result.scenario: result for result in fewest_first if result.counts}
