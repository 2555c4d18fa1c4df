"""The recommendation on isolation tests: the layout whose tenant suffers least from busy neighbours."""

from vgpubench.analysis import verdicts
from vgpubench.analysis.campaign import Group
from vgpubench.analysis.isolation import Isolation
from vgpubench.analysis.statistics import Estimate
from vgpubench.report import figures
from vgpubench.report.recommendations.recommendation import (
    MOST_NAMED,
    Recommendation,
    certainty_of,
    in_brackets,
    unique_layout_name,
)
from vgpubench.report.wording import joined


def on_isolation(group: Group) -> list[Recommendation]:
    """Empty unless the group has an isolation test with a verdict. A layout is judged by its worst tail."""
    tests = {}
    for compared in group.compared:
        if compared.isolation and compared.isolation.comparison.ratio:
            tests[compared.result] = compared.isolation
    if not tests:
        return []
    best, *others = sorted(tests, key=lambda result: _worst_ratio(tests[result]).value)
    name = unique_layout_name(best, group)
    changes = []
    doubts: list[str] = []
    for tail in tests[best].tails:
        changes.append(f"{verdicts.tail_title(tail)} by {figures.change(tail.ratio)}{in_brackets(tail.ratio)}")
        doubts += filter(None, [verdicts.broken_bound(tail)])
    reason = f"Busy neighbours change a tenant's {joined(changes)}."
    if not others:
        certainty = certainty_of(best, tests[best].comparison)
        return [Recommendation(group.title, certainty, f"Isolation of {name}.", reason, doubts, best, (best,))]

    worst = others[-1]
    reason += f" On {unique_layout_name(worst, group)}, the change is {figures.change(_worst_ratio(tests[worst]))}."
    rivals = []
    for other in others:
        if not _worst_ratio(tests[best]).is_clearly_below(_worst_ratio(tests[other])):
            rivals.append(unique_layout_name(other, group))
    if not rivals:
        return [Recommendation(group.title, "clear", f"Best isolated: {name}.", reason, doubts, best, (best, worst))]
    doubts.append(f"Not ruled out: {joined(rivals, MOST_NAMED)}.")
    return [Recommendation(group.title, "open", f"Best isolated so far: {name}.", reason, doubts, best, (best, worst))]


def _worst_ratio(test: Isolation) -> Estimate:
    return max((tail.ratio for tail in test.tails), key=lambda ratio: ratio.value)
