"""The order of a run's scenarios, and how long each may take. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum

from vgpubench.gpus.placement import fills_the_board
from vgpubench.kinds.interface import Kind
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.scenario import Scenario


class Priority(IntEnum):
    """Baselines run first, then full splits, then single slices, so that a run cut short has the most to say."""

    WHOLE_GPU = 0
    LARGEST_SLICE = 1
    FULL_SPLIT = 2
    PART_OF_THE_GPU = 3
    DISTRIBUTED = 4


def priority(scenario: Scenario) -> Priority:
    if scenario.is_distributed:
        return Priority.DISTRIBUTED
    total_share = sum(scenario.share(profile) for profile in scenario.profiles)
    if not fills_the_board(scenario.board, [profile.name for profile in scenario.per_host], total_share):
        return Priority.PART_OF_THE_GPU
    if len(scenario.profiles) > 1:
        return Priority.FULL_SPLIT
    if scenario.profiles[0].type == "mig":
        return Priority.LARGEST_SLICE
    return Priority.WHOLE_GPU


def in_order(scenarios: Sequence[Scenario]) -> list[Scenario]:
    return sorted(scenarios, key=priority)


def drift_baseline(scenarios: Sequence[Scenario]) -> Scenario | None:
    """The GPU baseline to measure again at the end: one on the platform that had most of the run."""
    on_gpu = [scenario for scenario in scenarios if not scenario.on_cpu]
    if len(on_gpu) < 2:
        return None
    scenarios_on = Counter(scenario.platform for scenario in on_gpu)
    baselines = [scenario for scenario in on_gpu if priority(scenario) < Priority.FULL_SPLIT]
    return max(baselines, key=lambda scenario: scenarios_on[scenario.platform], default=None)


def estimates_s(scenarios: Sequence[Scenario], kinds: Mapping[str, Kind]) -> list[float]:
    """Roughly how long each scenario takes to provision and measure, without first installs."""
    measuring_s = {}
    for kind in {scenario.kind for scenario in scenarios}:
        of_kind = [scenario for scenario in scenarios if scenario.kind == kind]
        for scenario, seconds in zip(of_kind, kinds[kind].estimates_s(of_kind), strict=True):
            measuring_s[scenario.name] = seconds
    return [keys_of(scenario.platform).provision_s + measuring_s[scenario.name] for scenario in scenarios]


def single_pass_s(scenario: Scenario, kind: Kind) -> float:
    """Roughly how long it takes to provision a scenario and check its drift or its accuracy."""
    return keys_of(scenario.platform).provision_s + kind.single_pass_s(scenario)
