"""Simulates Server campaigns, to show how often their verdicts are wrong.

The search, its confirmations and limit checks, the intervals and the decisions are the product's own. Only the queues
are made up.
"""

import math
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from statistics import fmean

from benchmarks.server_search import SimulatedServer
from benchmarks.verdicts import BASELINE, CAMPAIGNS, Rates, claims_a_difference, covers_all, decisions_of
from vgpubench.analysis.decision import Decision
from vgpubench.analysis.statistics import Family, RepeatValues

GAIN = 1.1
NOISES = (0.005, 0.02)
"""Standard deviations of a tenant's speed. Half of the variance lasts for a turn, and half is each run's own."""
SCENARIOS = (2, 8)
OFFLINE_RATES = (1000, 30_000)
"""About those of BERT and ResNet50. The fewer the queries, the more the luck of their arrivals widens an interval."""
PLANS = {
    "2 repeats": (1, 2),
    "3 repeats": (1, 2, 3),
    "6 repeats": (1, 2, 3, 4, 5, 6),
    "3 repeats in two passes": (2, 3),
}
"""For each round, how many repeats are due by its end."""
_OTHER = "1"


def measure(offline_qps: float, noise: float, plan: str, seed: str) -> RepeatValues:
    """The repeats of one scenario that count at the end of a campaign."""
    draw = random.Random(seed)
    half_noise = noise / math.sqrt(2)

    def new_turn() -> Callable[[], list[float]]:
        level = offline_qps * math.exp(draw.gauss(0, half_noise))
        return lambda: [level * math.exp(draw.gauss(0, half_noise))]

    turns = [new_turn() for _ in PLANS[plan]]
    server = SimulatedServer(["whole"], turns[0](), f"{seed} arrivals")
    values: list[float] = []
    rounds: list[str] = []
    for number, repeats_due in enumerate(PLANS[plan]):
        for confirmation in server.take_turn(turns[number], repeats_due):
            values += confirmation.completed
            rounds.append(str(number))
            if not confirmation.is_valid:
                values.clear()
                rounds.clear()
    (qps,) = confirmation.rates
    (limit_qps,) = confirmation.limits
    return RepeatValues(values, limit_qps / qps, rounds)


def simulate(noise: float, offline_qps: float, scenarios: int, plan: str, campaigns: int = CAMPAIGNS) -> Rates:
    def true_ratio(name: str, gain: float) -> float:
        return gain if name == _OTHER else 1

    def campaign(gain: float, number: int) -> dict[str, Decision]:
        results = {}
        for name in (BASELINE, *map(str, range(1, scenarios))):
            seed = f"{noise} {offline_qps} {gain} {number} {name}"
            results[name] = measure(offline_qps * true_ratio(name, gain), noise, plan, seed)
        return decisions_of(results, Family.of(list(results.values())), is_sequential=False)

    all_equal = [campaign(1, number) for number in range(campaigns)]
    with_a_gain = [campaign(GAIN, number) for number in range(campaigns)]
    return Rates(
        false_claims=fmean(map(claims_a_difference, all_equal)),
        covered=fmean(covers_all(decisions, partial(true_ratio, gain=GAIN)) for decisions in with_a_gain),
        found=fmean(decisions[_OTHER].outcome == "better" for decisions in with_a_gain),
    )


def main() -> None:
    print(f"| Noise | Offline rate | Scenarios | {' | '.join(PLANS)} |")
    print("|---" * (3 + len(PLANS)) + "|")
    with ProcessPoolExecutor() as pool:
        for noise, offline_qps, scenarios in product(NOISES, OFFLINE_RATES, SCENARIOS):
            cells = [rates.as_cell() for rates in pool.map(partial(simulate, noise, offline_qps, scenarios), PLANS)]
            print(f"| {100 * noise:g}% | {offline_qps:,} | {scenarios} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
