"""The recommendation for each model and mode, in one line."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.choices import choices_in, uncompared_splits
from vgpubench.report.recommendations.changes import on_the_change
from vgpubench.report.recommendations.choices import on_a_choice
from vgpubench.report.recommendations.isolation import on_isolation
from vgpubench.report.recommendations.nothing_to_choose import without_a_choice
from vgpubench.report.recommendations.recommendation import Recommendation

__all__ = ["Recommendation", "recommendations_of"]


def recommendations_of(analysis: Analysis) -> list[Recommendation]:
    """One for each choice. A mode that has none gets a line if a split failed in it, or if no mode of its model has."""
    by_group = [(group, _recommendations_in(group, analysis)) for group in analysis.groups]
    recommended_models = {group.results[0].subject.model for group, found in by_group if found}
    recommendations = []
    lines_without_a_choice = []
    for group, found in by_group:
        recommendations += found
        if not found and (uncompared_splits(group) or group.results[0].subject.model not in recommended_models):
            lines_without_a_choice.append(without_a_choice(group, analysis.baseline))
    return recommendations + _merged(lines_without_a_choice)


def _recommendations_in(group: Group, analysis: Analysis) -> list[Recommendation]:
    if analysis.is_against_earlier:
        return on_the_change(group, analysis.baseline or "")
    choices = choices_in(group)
    if choices:
        return [on_a_choice(choice, choices, group, is_explored=bool(analysis.screened)) for choice in choices]
    return on_isolation(group)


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
