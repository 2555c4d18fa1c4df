"""Roughly how long the scenarios of served models take to measure. Pure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vgpubench.kinds.common.serving.keys import ServedWorkload
from vgpubench.kinds.common.serving.serving_search import FINALISTS
from vgpubench.schema.loadgen import OFFLINE_SLACK
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.scenario import Scenario

_SHORTEST_RUN_S = 5
_SERVER_LOAD = 0.6
"""A usual Server rate, as a part of the Offline rate."""
_CURVE_PROBES = 2
"""A search seldom tries a light load, and may not break the bound."""


@dataclass(frozen=True)
class TimeGuesses:
    """A kind's guesses at what the parts of a scenario's measurements take."""

    server_s: float
    """Starting the server."""
    build_s: float = 0
    """Building an engine for one model and batch size."""
    query_s: float = 0
    """The slowest tenant's time for each query at full load. 0 where a run's duration decides, and not its queries."""


def estimates_s(scenarios: Sequence[Scenario], guesses_for: Callable[[Scenario], TimeGuesses]) -> list[float]:
    """A figure for each scenario. It allows for every trial and probe, and for one INVALID Server repeat."""
    tuned: set[tuple[str, str, str]] = set()
    built: set[tuple[str, str, str]] = set()
    seconds = []
    for scenario in scenarios:
        guesses = guesses_for(scenario)
        seconds.append(guesses.build_s * _builds(scenario, built) + _measuring_s(scenario, guesses, tuned))
    return seconds


def single_pass_s(scenario: Scenario, guesses: TimeGuesses) -> float:
    """One Offline run of each series. A drift check of Server results alone is a calibration, and shorter."""
    return len(scenario.assignments) * _measurement_s(scenario, guesses)["offline"]


def _measurement_s(scenario: Scenario, guesses: TimeGuesses) -> dict[str, float]:
    """The length of one measurement, by its mode or purpose, with the server's start and the warm-up."""
    rules = scenario.rules
    timed_s = {
        "offline": max(rules.min_duration_s * OFFLINE_SLACK * rules.offline_margin, _SHORTEST_RUN_S),
        "server": max(rules.min_duration_s, _SHORTEST_RUN_S),
        "single-stream": max(rules.min_duration_s, _SHORTEST_RUN_S),
        "calibration": rules.calibration_s,
        "probe": (rules.probe_min_s + rules.probe_max_s) / 2,
        "curve": rules.probe_min_s,
    }
    fewest_queries = {
        "offline": rules.own_model.offline_samples,
        "server": rules.server_queries / _SERVER_LOAD,
        "probe": rules.fewest_probe_queries / _SERVER_LOAD,
    }
    for name, queries in fewest_queries.items():
        timed_s[name] = max(timed_s[name], queries * guesses.query_s)
    return {name: guesses.server_s + rules.warmup_s + seconds for name, seconds in timed_s.items()}


def _builds(scenario: Scenario, built: set[tuple[str, str, str]]) -> int:
    """How many engines it builds. Every VM builds its own. Other tenants reuse those that `built` gathers."""
    if keys_of(scenario.platform).uses_vms:
        return sum(map(len, scenario.assignments))
    points = scenario.points
    engines = set()
    for positions in scenario.assignments:
        for profile, position in zip(scenario.profiles, positions, strict=True):
            engines.add((scenario.platform, profile.title, points[position].title))
    new_engines = engines - built
    built |= engines
    return len(new_engines)


def _measuring_s(scenario: Scenario, guesses: TimeGuesses, tuned: set[tuple[str, str, str]]) -> float:
    """`tuned` gathers each platform, profile and workload that has been tuned, since later scenarios reuse those."""
    rules = scenario.rules
    points = scenario.points_as(ServedWorkload)
    length_s = _measurement_s(scenario, guesses)

    total_s = 0.0
    for positions in scenario.assignments:
        workload = points[positions[0]].workload
        modes = workload.modes
        total_s += length_s["calibration"] * (1 + len(_modes_with_a_ceiling(modes)))
        total_s += sum(scenario.repeats * length_s[mode] for mode in modes if mode != "isolation")
        trial_s = length_s["calibration"] + guesses.build_s / 3  # a third of the trials need a new engine
        if workload.needs_server_rate:
            total_s += rules.probes * length_s["probe"]
            trial_s += length_s["probe"]
        if "server" in modes:
            total_s += length_s["probe"] + length_s["server"]  # a check of the limit, and an INVALID repeat
            total_s += _CURVE_PROBES * length_s["curve"]
        if "isolation" in modes:
            for position in set(positions):
                total_s += scenario.repeats * _pair_s(scenario, points[position].workload, guesses)
        if modes != ("single-stream",) and rules.tuning_trials > 0:
            pairs = zip(scenario.profiles, positions, strict=True)
            searches = {(scenario.platform, profile.title, points[position].title) for profile, position in pairs}
            total_s += len(searches - tuned) * (rules.tuning_trials + FINALISTS) * trial_s
            tuned |= searches
    return total_s


def _modes_with_a_ceiling(modes: Sequence[str]) -> set[str]:
    """An isolation test needs the ceiling of the held tenant's mode, and that of its neighbours'."""
    if "isolation" in modes:
        return {*modes, "offline", "server"} - {"isolation"}
    return set(modes)


def _pair_s(scenario: Scenario, workload: ServedWorkload, guesses: TimeGuesses) -> float:
    """One repeat of an isolation test: two Server runs, whose queries take longer at its lower rate."""
    rules = scenario.rules
    load = _SERVER_LOAD * workload.isolation_load_percent / 100
    timed_s = max(rules.min_duration_s, _SHORTEST_RUN_S, rules.server_queries / load * guesses.query_s)
    return 2 * (guesses.server_s + rules.warmup_s + timed_s)
