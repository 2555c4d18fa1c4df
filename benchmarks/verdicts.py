"""Simulates campaigns, to show how often the verdicts are wrong and how soon they are right.

The order and the cards of the measurements, the intervals and the decisions are the product's own. Only the values
are made up.
"""

import math
import random
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

from vgpubench.analysis.decision import Decision, decide
from vgpubench.analysis.statistics import Family, RepeatValues, ratio_of
from vgpubench.campaign.lanes import Lanes
from vgpubench.campaign.rounds import Rounds, ScenarioWork
from vgpubench.hosts.places import ALL_OF_IT, Place

CAMPAIGNS = 1000
CAMPAIGNS_ON_CARDS = 500
NOISE = 0.02
GAIN = 1.06
TOLERANCE_PERCENT = 3
FIRST_LOOK = 3
ROUNDS_TO_FIND = 6
MOST_ROUNDS = 30
"""The budget of a simulated `--until`."""

BASELINE = "0"
DISTURBANCES = ("steady", "10% drift", "a step", "heavy tails", "one is 3 × as noisy")
METHODS = ("3 repeats", "6 repeats", "--until 3%", "6 repeats in two passes")
UNPAIRED = "6 repeats without rounds"
"""Without rounds, pairing or an allowance for the number of comparisons."""
UNROTATED = "6 repeats, each on its own card"
"""Side by side, with no rotation and no allowance for the card."""

CARD_SPREAD = 0.02
"""The standard deviation of the cards' speeds. The best and the worst of eight differ by 6% on average."""
CARD_CASES = ((2, 2), (3, 3), (8, 2), (8, 8), (19, 8))
"""How many scenarios, on how many cards."""
QUIET = "steady, at 0.5%"
SERVER = "Server rates"
CARD_NOISES = ("steady", QUIET, SERVER)
BRACKET = 1.02


class World:
    """Gives the value of each measurement of one campaign, in the order in which they are made."""

    def __init__(self, seed: str, disturbance: str, scenarios: int, planned: int, gain: float) -> None:
        """Time is counted in measurements, and `planned` of them make the 10% of drift."""
        self._random = random.Random(seed)
        self._disturbance = disturbance
        self._planned = planned
        self._made = 0
        self._step_at = self._random.uniform(0, planned)
        self._step = self._random.uniform(0.4, 0.95)
        self.other = str(self._random.randrange(1, scenarios))
        """The scenario that has the gain, or the greater noise."""
        self._gain = gain
        self._seed = seed
        self.has_chosen_rates = disturbance == SERVER

    def true_ratio(self, name: str) -> float:
        return self._gain if name == self.other else 1

    def speed_of(self, card: str | None) -> float:
        return 1 if card is None else math.exp(random.Random(f"{self._seed} {card}").gauss(0, CARD_SPREAD))

    def confirmed_rate(self, name: str, card: str | None, rate: float) -> float:
        """A Server rate if it holds on this card, and otherwise a lower one whose bracket has the card's limit."""
        limit = 1000 * self.true_ratio(name) * self.speed_of(card)
        return rate if rate <= limit else limit / self._random.uniform(1, BRACKET)

    def measure(self, name: str, card: str | None = None) -> float:
        self._made += 1
        noise = self._random.gauss(0, NOISE)
        level = 1000 * self.true_ratio(name) * self.speed_of(card)
        if self._disturbance == QUIET:
            noise /= 4
        elif self._disturbance == "10% drift":
            level *= 0.9 ** (self._made / self._planned)
        elif self._disturbance == "a step" and self._made > self._step_at:
            level *= self._step
        elif self._disturbance == "heavy tails":  # Student's t with 3 degrees of freedom, at the same variance
            noise /= math.sqrt(self._random.gammavariate(1.5, 2))
        elif self._disturbance == "one is 3 × as noisy" and name == self.other:
            noise *= 3
        return level * math.exp(noise)


class SimulatedCampaign:
    """Measures scenarios in rounds, and compares each with the first."""

    def __init__(self, world: World, scenarios: int, repeats: int, layout_change_s: float = 0, cards: int = 1) -> None:
        names = [str(number) for number in range(scenarios)]
        self._world = world
        self._rounds = Rounds([ScenarioWork(name, "lab", repeats, 60, layout_change_s) for name in names])
        self._values: dict[str, list[float]] = {name: [] for name in names}
        self._round_ids: dict[str, list[str]] = {name: [] for name in names}
        self._cards: dict[str, list[str | None]] = {name: [] for name in names}
        self._lanes = _lanes(scenarios, cards)

    def make_planned_rounds(self) -> None:
        for turn in self._rounds.planned:
            while len(self._values[turn.scenario]) < turn.repeats_due:
                self._measure(turn.scenario, turn.round_number)

    def add_rounds(self, most_rounds: int) -> None:
        """Add rounds for the open comparisons, as `--until` does."""
        for number in range(self._rounds.count + 1, most_rounds + 1):
            decisions = self.decisions(is_sequential=True)
            still_open = [name for name in decisions if decisions[name].needs_another_round]
            if not still_open:
                return
            for turn in self._rounds.added(number, [BASELINE, *still_open]):
                self._measure(turn.scenario, number)

    def decisions(self, is_sequential: bool) -> dict[str, Decision]:
        bracket = BRACKET if self._world.has_chosen_rates else 1
        results = {}
        for name, values in self._values.items():
            results[name] = RepeatValues(values, bracket, self._round_ids[name], self._cards[name])
        return decisions_of(results, Family.of(list(results.values())), is_sequential)

    def _measure(self, name: str, round_number: int) -> None:
        card = self._lanes.place_of(name, round_number - 1).name
        values = self._values[name]
        count = 1
        if self._world.has_chosen_rates:
            value = self._world.confirmed_rate(name, card, values[-1] if values else math.inf)
            if value not in values:  # the rate is lowered, and all repeats are made again in this turn
                count += len(values)
                for earlier in (values, self._round_ids[name], self._cards[name]):
                    earlier.clear()
        else:
            value = self._world.measure(name, card)
        values += [value] * count
        self._round_ids[name] += [str(round_number)] * count
        self._cards[name] += [card] * count


@cache
def _lanes(scenarios: int, cards: int) -> Lanes:
    names = [str(number) for number in range(scenarios)]
    places = [Place(holds={"the lab": ALL_OF_IT})]
    if cards > 1:
        places = [Place(name=f"card {number}", holds={str(number): ALL_OF_IT}) for number in range(cards)]
    return Lanes(dict.fromkeys(names, places), dict.fromkeys(names, 60))


def decisions_of(results: dict[str, RepeatValues], family: Family, is_sequential: bool) -> dict[str, Decision]:
    decisions = {}
    for name, result in results.items():
        if name != BASELINE:
            ratio = ratio_of(result, results[BASELINE], family, is_sequential)
            decisions[name] = decide(ratio, TOLERANCE_PERCENT, higher_is_better=True)
    return decisions


def run_campaign(world: World, scenarios: int, method: str, most_rounds: int, cards: int) -> dict[str, Decision]:
    """The decisions with which one campaign ends."""
    if method == UNPAIRED:
        results = {}
        for name in map(str, range(scenarios)):
            results[name] = RepeatValues([world.measure(name) for _ in range(ROUNDS_TO_FIND)])
        return decisions_of(results, Family(), is_sequential=False)

    if method == UNROTATED:
        results = {}
        for number in range(scenarios):
            name = str(number)
            card = f"card {number % cards}"
            if world.has_chosen_rates:
                values, bracket = [world.confirmed_rate(name, card, math.inf)] * ROUNDS_TO_FIND, BRACKET
            else:
                values, bracket = [world.measure(name, card) for _ in range(ROUNDS_TO_FIND)], 1
            results[name] = RepeatValues(values, bracket, rounds=list(map(str, range(ROUNDS_TO_FIND))))
        return decisions_of(results, Family.of(list(results.values())), is_sequential=False)

    is_sequential = method.startswith("--until")
    layout_change_s = 180 if method.endswith("two passes") else 0
    campaign = SimulatedCampaign(world, scenarios, _repeats(method), layout_change_s, cards)
    campaign.make_planned_rounds()
    if is_sequential:
        campaign.add_rounds(most_rounds)
    return campaign.decisions(is_sequential)


def _repeats(method: str) -> int:
    return FIRST_LOOK if method.startswith(("3", "--until")) else ROUNDS_TO_FIND


@dataclass(frozen=True)
class Rates:
    """Parts of the simulated campaigns."""

    false_claims: float
    """Some scenario was called better or worse, although all were equal."""
    covered: float
    """Every interval held its true ratio."""
    found: float
    """The one scenario with a gain was called better, within six rounds."""

    def as_cell(self) -> str:
        """The three as percentages, for a table."""
        return f"{100 * self.false_claims:.1f} / {100 * self.covered:.1f} / {100 * self.found:.1f}"


def simulate(disturbance: str, scenarios: int, method: str, cards: int = 1, campaigns: int = CAMPAIGNS) -> Rates:
    planned = scenarios * (FIRST_LOOK if method == "3 repeats" else ROUNDS_TO_FIND)

    def share(gain: float, most_rounds: int, holds: Callable[[World, dict[str, Decision]], bool]) -> float:
        count = 0
        for number in range(campaigns):
            world = World(f"{disturbance} {scenarios} {gain} {number}", disturbance, scenarios, planned, gain)
            if holds(world, run_campaign(world, scenarios, method, most_rounds, cards)):
                count += 1
        return count / campaigns

    return Rates(
        false_claims=share(1, MOST_ROUNDS, lambda _, decisions: claims_a_difference(decisions)),
        covered=share(GAIN, MOST_ROUNDS, lambda world, decisions: covers_all(decisions, world.true_ratio)),
        found=share(GAIN, ROUNDS_TO_FIND, _finds_the_gain),
    )


def claims_a_difference(decisions: dict[str, Decision]) -> bool:
    return any(decision.outcome in ("better", "worse") for decision in decisions.values())


def covers_all(decisions: dict[str, Decision], true_ratio: Callable[[str], float]) -> bool:
    return all(decision.statistics.estimate.covers(true_ratio(name)) for name, decision in decisions.items())


def _finds_the_gain(world: World, decisions: dict[str, Decision]) -> bool:
    return decisions[world.other].outcome == "better"


def print_table(rows: Sequence[tuple[str, int, int]], methods: Sequence[str], campaigns: int) -> None:
    """Each row is a noise, a number of scenarios and a number of cards."""
    cases = [(noise, scenarios, method, cards) for (noise, scenarios, cards), method in product(rows, methods)]
    with ProcessPoolExecutor() as pool:
        rates = dict(
            zip(cases, pool.map(partial(simulate, campaigns=campaigns), *zip(*cases, strict=True)), strict=True)
        )

    print(f"| Noise | Scenarios | {' | '.join(methods)} |")
    print("|---" * (2 + len(methods)) + "|")
    for noise, scenarios, cards in rows:
        cells = [rates[noise, scenarios, method, cards].as_cell() for method in methods]
        where = f" on {cards} cards" if cards > 1 else ""
        print(f"| {noise} | {scenarios}{where} | {' | '.join(cells)} |")


def main() -> None:
    """With the argument `cards`, only the second table is made."""
    if "cards" not in sys.argv:
        print_table(list(product(DISTURBANCES, (2, 19), [1])), (*METHODS, UNPAIRED), CAMPAIGNS)
        print()
    rows = [(noise, *case) for noise, case in product(CARD_NOISES, CARD_CASES)]
    print_table(rows, (*METHODS, UNROTATED), CAMPAIGNS_ON_CARDS)


if __name__ == "__main__":
    main()
