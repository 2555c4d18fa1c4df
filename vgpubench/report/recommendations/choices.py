"""The recommendation on a choice between a baseline and its alternatives."""

from collections import Counter
from collections.abc import Sequence

from vgpubench.analysis.campaign import Group
from vgpubench.analysis.choices import Choice, faster_partial_layouts, uncompared_splits
from vgpubench.analysis.result import Result
from vgpubench.report import figures, wording
from vgpubench.report.recommendations.recommendation import (
    MOST_NAMED,
    Recommendation,
    certainty_of,
    claim,
    doubts_about,
    unique_layout_name,
)
from vgpubench.report.wording import joined, layout_name, name_in_group


def on_a_choice(choice: Choice, all_choices: Sequence[Choice], group: Group, is_explored: bool) -> Recommendation:
    """`all_choices` are those of the group, and `is_explored` says whether `explore` chose what was measured."""
    challenger = choice.challenger.result
    comparison = choice.challenger.comparison
    certainty = certainty_of(challenger, comparison)
    doubts = doubts_about(challenger, comparison)
    if choice.rivals:
        doubts.append(f"Not ruled out: {joined((_name(rival, choice, group) for rival in choice.rivals), MOST_NAMED)}.")
    if choice.topic == "partition":
        gaps = _gaps(choice, group)
        doubts += gaps
        if gaps and certainty == "clear":
            certainty = "likely"
        if choice.baseline.allocation.is_mig:
            doubts.append("The slice stands in for the whole GPU, and may have less of its compute.")
        if is_explored:
            doubts.append("These are the finalists of `explore`, whose own answer covers the other layouts too.")
    return Recommendation(
        workload=_workload(choice, all_choices, group),
        certainty=certainty,
        headline=_headline(choice, group),
        reason=_reason(choice, group),
        doubts=doubts,
        result=challenger,
        rests_on=(challenger, choice.baseline),
    )


def _workload(choice: Choice, all_choices: Sequence[Choice], group: Group) -> str:
    """The group's title. If it has other choices, also what tells this one from them."""
    if choice.topic == "sweep" and len(all_choices) > 1:
        return f"{group.title}, within {choice.baseline.subject.scenario_title}"
    baselines = [other.baseline for other in all_choices if other.topic == choice.topic]
    if len(baselines) == 1:
        return group.title
    platforms = Counter(baseline.allocation.platform for baseline in baselines)
    platform = choice.baseline.allocation.platform
    if platforms[platform] == 1:
        return f"{group.title}, on {platform.label}"
    return f"{group.title}, against {name_in_group(choice.baseline)}"


def _name(result: Result, choice: Choice, group: Group) -> str:
    """What tells a result from the others of a choice."""
    if choice.topic == "named":
        return name_in_group(result)
    if choice.topic == "sweep":
        return wording.own_variant(result)
    if choice.topic == "scheduler":
        return f"{layout_name(result)} under {result.scheduling}"
    if choice.topic == "scaling" and result.scenario == choice.baseline.scenario:
        return layout_name(result)
    name = unique_layout_name(result, group)
    return f"{name} on {result.allocation.platform.label}" if _crosses_platforms(choice) else name


def _crosses_platforms(choice: Choice) -> bool:
    return choice.baseline.allocation.platform != choice.challenger.result.allocation.platform


def _unit(choice: Choice) -> str:
    """`per GPU` if that differs from the total. The other topics compare totals."""
    if choice.topic not in ("named", "partition"):
        return ""
    return wording.per_gpu(choice.challenger.result, choice.baseline)


def _headline(choice: Choice, group: Group) -> str:
    """Only a layout is recommended. A setting of a sweep may be faster at a price that we do not see."""
    challenger = _name(choice.challenger.result, choice, group)
    baseline = _name(choice.baseline, choice, group)
    leader = challenger if choice.leader is choice.challenger.result else baseline
    unit = f" {_unit(choice)}".rstrip()
    if choice.outcome == "open":
        return f"Best so far{unit}: {leader}."
    if choice.topic != "partition":
        return (
            f"Equal{unit}: {challenger} and {baseline}." if choice.outcome == "equal" else f"Fastest{unit}: {leader}."
        )
    if choice.outcome == "equal":
        return f"Use either {challenger} or {baseline}."
    return f"Use {challenger}." if choice.outcome == "better" else f"Keep {baseline}."


def _reason(choice: Choice, group: Group) -> str:
    result = choice.challenger.result
    comparison = choice.challenger.comparison
    assert comparison.ratio is not None
    is_split = choice.topic == "partition"
    name = _name(result, choice, group)
    against = ""
    if choice.outcome != "equal" and choice.leader is result:
        subject = "In these runs it" if choice.outcome == "open" else "It"
        against = f"than {_name(choice.baseline, choice, group)}"
    elif choice.alternatives > 1:
        subject = f"The best split, {name}," if is_split else f"The best of the others, {name},"
    else:
        subject = f"The split, {name}," if is_split else f"The other, {name},"
    if result.evidence.is_imported and is_split:
        against = f"{against} on the {name_in_group(choice.baseline)}".lstrip()

    reason = f"{subject} {claim(result, comparison.ratio, _unit(choice), against)}"
    if choice.outcome == "equal":
        reason += f", which is {wording.decision(comparison)}"
    elif choice.topic == "scaling":
        (efficiency,) = [compared.effects.efficiency for compared in group.compared if compared.result is result]
        if efficiency is not None:
            reason += f", which is {efficiency.value:.0%} of the ideal speed-up"
    return f"{reason}."


def _gaps(choice: Choice, group: Group) -> list[str]:
    """What a choice between layouts leaves out, which could overturn it."""
    gaps = []
    if _crosses_platforms(choice):
        gaps.append("They ran on different platforms, so the figure also holds the difference between those.")

    platform = choice.challenger.result.allocation.platform
    left_out = []
    for split in uncompared_splits(group):
        if split.allocation.platform == platform:
            left_out.append(f"{name_in_group(split)} ({wording.headline(split)})")
    if left_out:
        gaps.append(f"Could not be compared: {joined(left_out, MOST_NAMED)}.")

    faster = []
    for partial in faster_partial_layouts(choice, group):
        assert partial.comparison.ratio is not None
        faster.append(f"{layout_name(partial.result)} ({figures.change(partial.comparison.ratio)})")
    if faster:
        gaps.append(f"Did better with only part of the hardware: {joined(faster, MOST_NAMED)}.")
    return gaps
