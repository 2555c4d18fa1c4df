"""The recommendation for each model and mode, in one line."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from vgpubench.analysis import verdicts
from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.choices import Alternative, Choice, choices_in, uncompared_splits
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import Outcome
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.report import figures, wording
from vgpubench.report.wording import capitalised, joined, layout_name, name_in_group

Certainty = Literal["clear", "likely", "equal", "open", "no verdict"]
"""A difference is only `likely` if noise cannot explain it, but something that its interval leaves out could."""

_ONE_SEARCH = "The interval leaves out how much another search for the Server rates would differ."
_MOST_NAMED = 3


@dataclass(frozen=True)
class Recommendation:
    """What to do about one workload, and how sure that is."""

    workload: str
    """Such as `BERT, Offline`."""
    certainty: Certainty
    headline: str
    """Such as `Use 7 × 1g.10gb.`"""
    reason: str
    """The gain and its interval."""
    doubts: Sequence[str]
    """Sentences."""
    result: Result
    rests_on: Sequence[Result]
    """The results whose caveats apply to it."""


def recommendations_of(analysis: Analysis) -> list[Recommendation]:
    """One for each choice. A mode that has none gets a line if a split failed in it, or if no mode of its model has."""
    by_group = [(group, _recommendations_in(group, analysis)) for group in analysis.groups]
    recommended_models = {group.results[0].subject.model for group, found in by_group if found}
    recommendations = []
    lines_without_a_choice = []
    for group, found in by_group:
        recommendations += found
        if not found and (uncompared_splits(group) or group.results[0].subject.model not in recommended_models):
            lines_without_a_choice.append(_without_a_choice(group))
    return recommendations + _merged(lines_without_a_choice)


def _merged(recommendations: Sequence[Recommendation]) -> list[Recommendation]:
    """Those that say the same of one model become one line."""
    alike = defaultdict(list)
    for each in recommendations:
        alike[each.result.subject.model, each.headline, each.reason].append(each)
    merged = []
    for first, *others in alike.values():
        if others:
            rests_on = [result for each in (first, *others) for result in each.rests_on]
            first = replace(first, workload=first.result.subject.model_title, rests_on=rests_on)
        merged.append(first)
    return merged


def _recommendations_in(group: Group, analysis: Analysis) -> list[Recommendation]:
    if analysis.is_against_earlier:
        return _on_the_change(group, analysis.baseline or "")
    choices = choices_in(group)
    if choices:
        return [_on_a_choice(choice, group, choices) for choice in choices]
    return _on_isolation(group)


def _on_a_choice(choice: Choice, group: Group, all_choices: Sequence[Choice]) -> Recommendation:
    challenger = choice.challenger.result
    return Recommendation(
        workload=_workload(choice, group, all_choices),
        certainty=_certainty(challenger, choice.challenger.comparison),
        headline=_headline(choice),
        reason=_reason(choice),
        doubts=_doubts(choice, group),
        result=challenger,
        rests_on=(challenger, choice.baseline),
    )


def _certainty(result: Result, comparison: Comparison) -> Certainty:
    decision = comparison.decision
    if decision is None:
        return "no verdict"
    if decision.outcome == "equal" or decision.outcome == "open":
        return decision.outcome
    statistics = decision.statistics
    if statistics.value == 0:
        return "clear"
    is_unpaired = statistics.rounds == 0
    has_another_explanation = is_unpaired or statistics.cards_may_explain_it or bool(comparison.differences)
    return "likely" if has_another_explanation or _rests_on_one_search(result) else "clear"


def _rests_on_one_search(result: Result) -> bool:
    return result.subject.mode == "server" and not result.evidence.is_imported


def _workload(choice: Choice, group: Group, all_choices: Sequence[Choice]) -> str:
    """The group's title. If it has several baselines for one effect, also what tells this one from the others."""
    baselines = [other.baseline for other in all_choices if other.topic == choice.topic]
    if len(baselines) == 1:
        return group.title
    platforms = Counter(baseline.allocation.platform for baseline in baselines)
    platform = choice.baseline.allocation.platform
    if platforms[platform] == 1:
        return f"{group.title}, on {platform.label}"
    return f"{group.title}, against {name_in_group(choice.baseline)}"


def _name(result: Result, choice: Choice) -> str:
    """What tells a result from the others of a choice."""
    if choice.topic == "sweep":
        first_settings = choice.baseline.subject.workload.sweep
        varied = choice.challenger.result.subject.workload.sweep.items() - first_settings.items()
        varied |= result.subject.workload.sweep.items() - first_settings.items()
        keys = {key for key, _ in varied}
        settings = [f"{key} {value}" for key, value in result.subject.workload.sweep.items() if key in keys]
        return ", ".join(settings) or name_in_group(result)
    if choice.topic == "scheduler":
        return f"{layout_name(result)} under {result.scheduling}"
    if choice.topic == "named":
        return name_in_group(result)
    name = layout_name(result)
    platform = result.allocation.platform
    is_on_another_platform = platform != choice.challenger.result.allocation.platform
    return f"{name} on {platform.label}" if is_on_another_platform else name


def _headline(choice: Choice) -> str:
    """Only a layout is recommended. A setting of a sweep may be faster at a price that we do not see."""
    challenger = _name(choice.challenger.result, choice)
    baseline = _name(choice.baseline, choice)
    is_layout = choice.topic == "partition"
    if choice.outcome == "better":
        return f"Use {challenger}." if is_layout else f"Fastest: {challenger}."
    if choice.outcome == "worse":
        return f"Keep {baseline}." if is_layout else f"Fastest: {baseline}."
    if choice.outcome == "equal":
        return f"Use either {challenger} or {baseline}." if is_layout else f"Equal: {challenger} and {baseline}."
    return f"Best so far: {_name(choice.leader, choice)}."


def _reason(choice: Choice) -> str:
    result = choice.challenger.result
    comparison = choice.challenger.comparison
    assert comparison.ratio is not None
    name = _name(result, choice)
    if choice.outcome != "equal" and choice.leader is result:
        subject = "It"
    elif choice.alternatives > 1:
        subject = f"The best {'split' if choice.topic == 'partition' else 'of the others'}, {name},"
    else:
        subject = f"The split, {name}," if choice.topic == "partition" else f"The other, {name},"

    if not result.fits:
        return f"{subject} does not fit: {result.misfit}."
    if comparison.ratio.value == 0:
        return f"{subject} cannot meet the latency bound at any rate."
    verb = "gives" if result.is_throughput else "has"
    gain = f"{subject} {verb} {wording.difference(result, comparison.ratio)}"
    if subject == "It":
        gain += f" than {_name(choice.baseline, choice)}"
    if result.evidence.is_imported and choice.topic == "partition":
        gain += f" on the {result.conditions['server']}"
    gain += _interval(comparison.ratio)
    if choice.outcome == "equal":
        gain += f", which is {wording.decision(comparison)}"
    return f"{gain}."


def _interval(ratio: Estimate) -> str:
    """After a space, the interval in brackets. Empty if there is none."""
    return "" if ratio.low is None else f" (95% interval {figures.change_interval(ratio)})"


def _doubts(choice: Choice, group: Group) -> list[str]:
    result = choice.challenger.result
    doubts = _doubts_about(result, choice.challenger.comparison)
    if choice.rivals:
        doubts.append(f"Not ruled out: {_rival_names(choice)}.")
    platform = result.allocation.platform
    left_out = [split for split in uncompared_splits(group) if split.allocation.platform == platform]
    if left_out and choice.topic == "partition":
        doubts.append(f"Could not be compared: {joined(map(name_in_group, left_out), _MOST_NAMED)}.")
    return doubts


def _rival_names(choice: Choice) -> str:
    """By their layouts or settings, unless two scenarios share one."""
    names = [_name(result, choice) for result in (choice.challenger.result, *choice.rivals)]
    if len(set(names)) < len(names):
        return joined(map(name_in_group, choice.rivals), _MOST_NAMED)
    return joined(names[1:], _MOST_NAMED)


def _doubts_about(result: Result, comparison: Comparison, can_add_rounds: bool = True) -> list[str]:
    """Why a comparison that has a ratio is open, and what else could explain it."""
    decision = comparison.decision
    assert decision is not None and comparison.ratio is not None
    if comparison.ratio.value == 0:
        return []
    doubts = []
    has_interval = comparison.ratio.low is not None
    if not has_interval and result.evidence.is_imported:
        doubts.append("Each side is one published run, so there is no interval, and noise is not ruled out.")
    elif not has_interval:
        doubts.append("There is no interval yet, because that takes two repeats on each side.")
    elif decision.outcome == "open":
        doubts.append("Noise could explain the difference.")
        if can_add_rounds and not result.evidence.is_imported:
            doubts.append(verdicts.effort_left(decision))
    doubts += verdicts.remarks_on(result, comparison)
    if has_interval and _rests_on_one_search(result):
        doubts.append(_ONE_SEARCH)
    return doubts


def _on_isolation(group: Group) -> list[Recommendation]:
    """The layout whose tenant suffers least from busy neighbours. Empty unless the group has isolation tests."""
    ratios = {}
    for compared in group.compared:
        if compared.isolation and compared.isolation.comparison.ratio:
            ratios[compared.result] = (compared.isolation, compared.isolation.comparison.ratio)
    if not ratios:
        return []
    best, *others = sorted(ratios, key=lambda result: ratios[result][1].value)
    isolation, ratio = ratios[best]
    tail = verdicts.tail_title(isolation.tails[0])
    reason = f"Busy neighbours change a tenant's {tail} by {figures.change(ratio)}{_interval(ratio)}."
    if not others:
        certainty = _certainty(best, isolation.comparison)
        headline = f"Isolation of {layout_name(best)}:"
        return [Recommendation(group.title, certainty, headline, reason, (), best, (best,))]

    worst = others[-1]
    reason += f" On {layout_name(worst)}, they change it by {figures.change(ratios[worst][1])}."
    rivals = [layout_name(other) for other in others if not _is_clearly_below(ratio, ratios[other][1])]
    doubts = [f"Not ruled out: {joined(rivals, _MOST_NAMED)}."] if rivals else []
    headline = f"Best isolated{' so far' if rivals else ''}: {layout_name(best)}."
    return [Recommendation(group.title, "open" if rivals else "clear", headline, reason, doubts, best, (best, worst))]


def _is_clearly_below(estimate: Estimate, other: Estimate) -> bool:
    return estimate.high is not None and other.low is not None and estimate.high < other.low


def _on_the_change(group: Group, earlier_name: str) -> list[Recommendation]:
    """How the group's results have changed since an earlier campaign, led by the worst change that is clear."""
    changes: dict[Outcome, list[Alternative]] = {"worse": [], "open": [], "better": [], "equal": []}
    for compared in group.compared:
        change = compared.comparison
        if change and change.decision:
            changes[change.decision.outcome].append(Alternative(compared.result, change, change.decision))
    found = {outcome: own for outcome, own in changes.items() if own}
    if not found:
        return []
    worst = min(next(iter(found.values())), key=lambda each: each.comparison.gain)
    result = worst.result
    comparison = worst.comparison
    assert comparison.ratio is not None
    tally = ", ".join(f"{len(own)} {outcome}" for outcome, own in found.items())
    verb = "gives" if result.is_throughput else "has"
    difference = f"{wording.difference(result, comparison.ratio)}{_interval(comparison.ratio)}"
    recommendation = Recommendation(
        workload=group.title,
        certainty=_certainty(result, comparison),
        headline=f"Against {earlier_name}: {tally}.",
        reason=f"{name_in_group(result)} {verb} {difference}.",
        doubts=_doubts_about(result, comparison, can_add_rounds=False),
        result=result,
        rests_on=(result, comparison.baseline),
    )
    return [recommendation]


def _without_a_choice(group: Group) -> Recommendation:
    """A lone result's figure, or else why there is nothing to recommend."""
    first = group.compared[0]
    result = first.result
    if len(group.compared) == 1 and result.counts and result.fits:
        headline = f"{name_in_group(result)}: {wording.headline_with_interval(result)}."
        reason = _lone_reason(result)
        return Recommendation(group.title, "no verdict", headline, reason, (), result, (result,))

    splits = uncompared_splits(group)
    failed = [each for each in group.results if not each.counts or not each.fits or each.summary.harness_bound]
    cause = (splits or failed or [result])[0]
    (compared,) = [each for each in group.compared if each.result is cause]
    reason = _why_not_compared(compared) if splits or failed else _nothing_to_choose(group)
    return Recommendation(group.title, "no verdict", "No recommendation.", reason, (), cause, (cause,))


def _lone_reason(result: Result) -> str:
    if result.throughput == 0:
        return "It cannot meet the latency bound at any rate."
    if result.is_time_to_quality:
        return f"That is the time to reach {wording.target_of(result.summary.runs[0].convergence)}."
    if result.summary.harness_bound:
        return "The harness may be the limit."
    return "Nothing was measured beside it."


def _why_not_compared(compared: ComparedResult) -> str:
    result = compared.result
    name = name_in_group(result)
    if result.never_converges:
        return f"Too few runs of {name} reached the target."
    if not result.counts:
        return f"No measurement of {name} counts."
    if not result.fits:
        return f"The model does not fit {name}."
    if result.summary.harness_bound:
        return f"The harness may be the limit for {name}."
    if compared.comparison is not None and compared.comparison.obstacle is not None:
        return f"{capitalised(layout_name(result))} is not compared with its baseline: {compared.comparison.obstacle}."
    whole = "whole GPU" if result.allocation.gpus else "tenant with all the cores"
    return f"No {whole} that counts was measured beside {name}."


def _nothing_to_choose(group: Group) -> str:
    if any(result.is_distributed for result in group.results):
        return "No two jobs are alike enough to compare. `report --baseline NAME` compares them anyway."
    if any(result.allocation.gpus for result in group.results):
        return "No full split was measured beside a whole GPU."
    return "No two results are alike enough to compare. `report --baseline NAME` compares them anyway."
