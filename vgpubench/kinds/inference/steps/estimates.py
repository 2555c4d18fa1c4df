"""Roughly how long inference scenarios take to measure. Pure."""

from collections.abc import Sequence

from vgpubench.kinds.inference.steps.serving_search import FINALISTS
from vgpubench.schema.loadgen import OFFLINE_SLACK
from vgpubench.spec.scenario import Scenario

_ENGINE_BUILD_S = 180
"""A guess at one TensorRT engine build."""
_SHORTEST_RUN_S = 5
_CURVE_PROBES = 2
"""A search seldom tries a light load, and may not break the bound."""


def estimates_s(scenarios: Sequence[Scenario]) -> list[float]:
    """A figure for each scenario. It allows for every trial and probe, and for one INVALID Server repeat."""
    tuned: set[tuple[str, str, str]] = set()
    return [_measuring_s(scenario, tuned) for scenario in scenarios]


def single_pass_s(scenario: Scenario) -> float:
    """One Offline run of each series. A drift check of Server results alone is a calibration, and shorter."""
    return len(scenario.assignments) * _measurement_s(scenario)["offline"]


def _measurement_s(scenario: Scenario) -> dict[str, float]:
    """The length of one measurement, by its mode or purpose, with Triton's start and the warm-up."""
    rules = scenario.rules
    timed_s = {
        "offline": max(rules.min_duration_s * OFFLINE_SLACK * rules.offline_margin, _SHORTEST_RUN_S),
        "server": max(rules.min_duration_s, _SHORTEST_RUN_S),
        "single-stream": max(rules.min_duration_s, _SHORTEST_RUN_S),
        "calibration": rules.calibration_s,
        "probe": (rules.probe_min_s + rules.probe_max_s) / 2,
        "curve": rules.probe_min_s,
    }
    start_s = 3 if scenario.on_cpu else 15
    return {name: start_s + rules.warmup_s + seconds for name, seconds in timed_s.items()}


def _measuring_s(scenario: Scenario, tuned: set[tuple[str, str, str]]) -> float:
    """`tuned` gathers each platform, profile and workload that has been tuned, since later scenarios reuse those."""
    rules = scenario.rules
    points = scenario.points
    length_s = _measurement_s(scenario)
    engine_s = _ENGINE_BUILD_S if scenario.uses_containers and not scenario.on_cpu else 0

    total_s = 0.0
    for positions in scenario.assignments:
        modes = points[positions[0]].workload.modes
        total_s += engine_s * len(positions)
        total_s += length_s["calibration"] * (1 + len(modes))  # and a ceiling run for each mode
        total_s += sum(scenario.repeats * length_s[mode] for mode in modes)
        trial_s = length_s["calibration"] + engine_s / 3  # a third of the trials need a new engine
        if "server" in modes:
            total_s += (rules.probes + 1) * length_s["probe"] + length_s["server"]  # one more checks the limit
            total_s += _CURVE_PROBES * length_s["curve"]
            trial_s += length_s["probe"]
        if modes != ("single-stream",) and rules.tuning_trials > 0:
            pairs = zip(scenario.profiles, positions, strict=True)
            searches = {(scenario.platform, profile.name, points[position].title) for profile, position in pairs}
            total_s += len(searches - tuned) * (rules.tuning_trials + FINALISTS) * trial_s
            tuned |= searches
    return total_s
