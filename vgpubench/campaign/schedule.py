"""The order of a run's scenarios, and how long each may take. Pure."""

from collections.abc import Sequence

from vgpubench.campaign.ledger import assignments
from vgpubench.gpus.placement import takes_all_memory
from vgpubench.schema.loadgen import OFFLINE_SLACK
from vgpubench.spec.scenario import Scenario

_PROVISION_S = {"local": 5, "bare-metal": 60, "vsphere": 180}
_ENGINE_S = 180
"""A guess at one TensorRT engine build."""


def rank(scenario: Scenario) -> int:
    """Baselines, then full splits, then single slices, so that a run cut short has the most to say."""
    count = len(scenario.profiles)
    if scenario.trains:
        return 4
    is_full = scenario.board and takes_all_memory(scenario.board, [profile.name for profile in scenario.per_host])
    if round(sum(map(scenario.share, scenario.profiles)), 9) < 1 and not is_full:
        return 3
    return 2 if count > 1 else 1 if scenario.profiles[0].kind == "mig" else 0


def in_order(scenarios: Sequence[Scenario]) -> list[Scenario]:
    return sorted(scenarios, key=rank)


def drift_baseline(scenarios: Sequence[Scenario]) -> Scenario | None:
    """The GPU baseline to measure again at the end: one of the platform that had most of the run."""
    on_gpu = [scenario for scenario in scenarios if not scenario.on_cpu and not scenario.trains]
    platforms = [scenario.platform for scenario in on_gpu]
    baselines = [scenario for scenario in on_gpu if rank(scenario) < 2 and len(on_gpu) > 1]
    return max(baselines, key=lambda scenario: platforms.count(scenario.platform), default=None)


def estimates_s(scenarios: Sequence[Scenario]) -> list[float]:
    """Rough figures: they allow for every trial and probe and one failed confirmation, but not for first installs."""
    searched: set[object] = set()
    return [_PROVISION_S[scenario.platform] + _measuring_s(scenario, searched) for scenario in scenarios]


def drift_estimate_s(scenario: Scenario) -> float:
    return _PROVISION_S[scenario.platform] + len(assignments(scenario)) * _lengths_s(scenario)["offline"]


def _lengths_s(scenario: Scenario) -> dict[str, float]:
    """Of one measurement of each kind."""
    rules = scenario.rules
    timed_s = {
        "offline": max(rules.min_duration_s * OFFLINE_SLACK * rules.offline_margin, 5),
        "server": max(rules.min_duration_s, 5),
        "single-stream": max(rules.min_duration_s, 5),
        "calibration": rules.calibration_s,
        "probe": (rules.probe_min_s + rules.probe_max_s) / 2,
    }
    return {kind: seconds + rules.warmup_s + (3 if scenario.on_cpu else 15) for kind, seconds in timed_s.items()}


def _measuring_s(scenario: Scenario, searched: set[object]) -> float:
    """`searched` gathers what has been tuned, which later scenarios reuse."""
    rules, length_s, points, total = scenario.rules, _lengths_s(scenario), scenario.points, 0.0
    if scenario.trains:
        return len(points) * scenario.repeats * (1.3 * rules.training.min_duration_s + 20)
    engine_s = _ENGINE_S if scenario.platform != "local" and not scenario.on_cpu else 0
    for positions in assignments(scenario):
        modes = points[positions[0]].workload.modes
        total += engine_s * len(positions) + length_s["calibration"] * (1 + len(modes))
        total += sum(scenario.repeats * length_s[mode] for mode in modes)
        total += ("server" in modes) * (rules.probes * length_s["probe"] + length_s["server"])
        kinds = {
            (scenario.platform, p.name, points[i].title) for p, i in zip(scenario.profiles, positions, strict=True)
        }
        if modes != ("single-stream",):
            trial_s = length_s["calibration"] + ("server" in modes) * length_s["probe"] + engine_s / 3
            total += len(kinds - searched) * rules.tuning_trials * trial_s
            searched |= kinds
    return total
