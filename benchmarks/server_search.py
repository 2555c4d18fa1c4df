"""Takes the product's own search for a Server rate through made-up queues, for the simulations."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vgpubench.kinds.common.rate_bracket import RateBracket, RunAtRate
from vgpubench.kinds.common.rate_search import Probe, RateSearch
from vgpubench.spec.rulesets import RULESETS

RULES = RULESETS["screen"]
BOUND_MS = 15
IDLE_MS = 3
HIGHEST_LOAD = 1 - IDLE_MS / BOUND_MS
"""The part of its Offline rate at which a queue's tail latency reaches the bound."""
TAIL_NOISE = 0.03
"""The luck of a run's arrivals, as a standard deviation of its tail latency."""
_OVERLOADED_MS = 1000

OfflineRates = Callable[[], Sequence[float]]
"""Each call begins a run, and gives what each tenant could serve in it."""


@dataclass(frozen=True)
class Confirmation:
    """One repeat. Each list has a rate for every tenant."""

    rates: list[float]
    completed: list[float]
    """The result, which differs from the rate by the luck of the arrivals."""
    limits: list[float]
    is_valid: bool
    probes_before: int
    """Since the last confirmation."""


class SimulatedServer:
    """One scenario in Server mode. Its tenants run in step, and those of one profile share a rate."""

    def __init__(self, profiles: Sequence[str], calibrated_rates: Sequence[float], seed: str) -> None:
        self._profiles = profiles
        self._random = random.Random(seed)
        self._searches = {}
        for profile in dict.fromkeys(profiles):
            own_rates = self._of_profile(profile, calibrated_rates)
            offline_qps = sum(own_rates) / len(own_rates)
            self._searches[profile] = RateSearch(offline_qps, BOUND_MS, RULES.resolution, RULES.probes, RULES.aim)
        self._runs: dict[str, list[RunAtRate]] = {profile: [] for profile in self._searches}
        self._turns = 0
        self._counted = 0
        self._probes = 0

    def take_turn(self, offline_rates: OfflineRates, repeats_due: int) -> list[Confirmation]:
        """Confirm the rates, until that holds and so many repeats count. A failure discards the earlier repeats."""
        self._turns += 1
        if self._turns == 1:
            self._search(offline_rates)
        confirmations = []
        while not confirmations or self._counted < repeats_due:
            brackets = self._brackets()
            rates = {profile: bracket.qps or 0 for profile, bracket in brackets.items()}
            limits = {profile: bracket.limit_qps for profile, bracket in brackets.items()}
            to_check = {profile: bracket.check_qps for profile, bracket in brackets.items() if bracket.check_qps}
            if to_check and self._turns > 1:
                self._run(rates | to_check, offline_rates(), is_confirmation=False)
                continue
            is_valid = self._run(rates, offline_rates(), is_confirmation=True)
            self._counted = self._counted + 1 if is_valid else 0
            sent = self._by_tenant(rates)
            completed = [qps * self._random.gauss(1, (qps * RULES.min_duration_s) ** -0.5) for qps in sent]
            confirmations.append(Confirmation(sent, completed, self._by_tenant(limits), is_valid, self._probes))
            self._probes = 0
        return confirmations

    def _search(self, offline_rates: OfflineRates) -> None:
        while True:
            next_rates = {profile: search.next_qps() for profile, search in self._searches.items()}
            to_probe = {profile: qps for profile, qps in next_rates.items() if qps is not None}
            if not to_probe:
                return
            best_rates = {profile: search.best_qps for profile, search in self._searches.items()}
            self._run(best_rates | to_probe, offline_rates(), is_confirmation=False)
            for profile in to_probe:
                self._searches[profile] = self._searches[profile].with_probe(self._runs[profile][-1].probe)

    def _run(self, rates: dict[str, float], offline_rates: Sequence[float], is_confirmation: bool) -> bool:
        """Load every profile with its rate. Returns whether all kept the bound."""
        self._probes += not is_confirmation
        for profile, qps in rates.items():
            worst_ms = max(self._tail_ms(qps / offline_qps) for offline_qps in self._of_profile(profile, offline_rates))
            run = RunAtRate(Probe(qps, worst_ms), is_confirmation, worst_ms <= BOUND_MS)
            self._runs[profile].append(run)
        return all(runs[-1].kept_the_bound for runs in self._runs.values())

    def _tail_ms(self, load: float) -> float:
        """That of a simple queue, which grows without end as the load nears 1."""
        usual_ms = min(IDLE_MS / (1 - load), _OVERLOADED_MS) if load < 1 else _OVERLOADED_MS
        return usual_ms * math.exp(self._random.gauss(0, TAIL_NOISE))

    def _brackets(self) -> dict[str, RateBracket]:
        brackets = {}
        for profile, search in self._searches.items():
            brackets[profile] = RateBracket(search, tuple(self._runs[profile]), search.offline_qps)
        return brackets

    def _of_profile(self, profile: str, rates: Sequence[float]) -> list[float]:
        return [rate for rate, own_profile in zip(rates, self._profiles, strict=True) if own_profile == profile]

    def _by_tenant(self, by_profile: dict[str, float]) -> list[float]:
        return [by_profile[profile] for profile in self._profiles]
