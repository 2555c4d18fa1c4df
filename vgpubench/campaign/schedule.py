"""The order of a run's scenarios, and how long each may take. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum

from vgpubench.campaign.rounds import Rounds, ScenarioWork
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
    own_slices = [profile.name for profile in scenario.per_host if profile.is_own_slice]
    if not fills_the_board(scenario.board, own_slices, total_share):
        return Priority.PART_OF_THE_GPU
    if len(scenario.profiles) > 1 or scenario.sharing is not None:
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


def measuring_rounds(
    scenarios: Sequence[Scenario], kinds: Mapping[str, Kind], repeats_made: Mapping[str, int]
) -> Rounds:
    """The rounds that make these scenarios' repeats. `repeats_made` gives, by name, those of a resumed run."""
    measuring_s = {}
    for kind in {scenario.kind for scenario in scenarios}:
        of_kind = [scenario for scenario in scenarios if scenario.kind == kind]
        for scenario, seconds in zip(of_kind, kinds[kind].estimates_s(of_kind), strict=True):
            measuring_s[scenario.name] = seconds

    all_work = []
    for position, scenario in enumerate(scenarios):
        platform = keys_of(scenario.platform)
        repeat_s = one_repeat_s(scenario, kinds[scenario.kind])
        work = ScenarioWork(
            name=scenario.name,
            platform=scenario.platform,
            repeats=scenario.repeats,
            repeat_s=repeat_s,
            layout_change_s=platform.layout_change_s,
            provision_s=platform.provision_s,
            searches_s=measuring_s[scenario.name] - scenario.repeats * repeat_s,
            repeats_made=repeats_made.get(scenario.name, 0),
            shared_searches_s=_shared_searches_s(scenario, scenarios[:position], kinds[scenario.kind]),
        )
        all_work.append(work)
    return Rounds(all_work)


def _shared_searches_s(scenario: Scenario, earlier: Sequence[Scenario], kind: Kind) -> dict[str, float]:
    """By name, the time that each earlier scenario's searches save this one. A search counts for its first maker."""
    makers: list[Scenario] = []
    saved_s = {}
    (left_s,) = kind.estimates_s([scenario])
    for other in earlier:
        if other.kind != scenario.kind:
            continue
        after_other_s = kind.estimates_s([*makers, other, scenario])[-1]
        if after_other_s < left_s:
            makers.append(other)
            saved_s[other.name] = left_s - after_other_s
            left_s = after_other_s
    return saved_s


def scoring_round(scenarios: Sequence[Scenario], kinds: Mapping[str, Kind]) -> Rounds:
    """The one round in which `--accuracy-only` scores these scenarios."""
    all_work = []
    for scenario in scenarios:
        scoring_s = single_pass_s(scenario, kinds[scenario.kind])
        all_work.append(ScenarioWork(scenario.name, scenario.platform, repeats=1, repeat_s=scoring_s))
    return Rounds(all_work)


def one_repeat_s(scenario: Scenario, kind: Kind) -> float:
    """Roughly how much longer a scenario takes with one more repeat."""
    with_one_more = scenario.model_copy(update={"repeats": scenario.repeats + 1})
    (longer_s,) = kind.estimates_s([with_one_more])
    (shorter_s,) = kind.estimates_s([scenario])
    return longer_s - shorter_s


def single_pass_s(scenario: Scenario, kind: Kind) -> float:
    """Roughly how long it takes to provision a scenario and check its drift or its accuracy."""
    return keys_of(scenario.platform).provision_s + kind.single_pass_s(scenario)
