"""The line on how one model and mode has changed since an earlier campaign."""

from vgpubench.analysis.campaign import Group
from vgpubench.analysis.choices import Alternative
from vgpubench.analysis.decision import Outcome
from vgpubench.report.recommendations.recommendation import Recommendation, certainty_of, claim, doubts_about
from vgpubench.report.wording import joined, name_in_group, per_gpu


def on_the_change(group: Group, earlier_name: str) -> list[Recommendation]:
    """It leads with what has no result now, or else with the worst change. Empty if nothing was compared."""
    changes: dict[Outcome, list[Alternative]] = {"worse": [], "open": [], "better": [], "equal": []}
    failed = []
    uncompared = 0
    for compared in group.compared:
        change = compared.comparison
        if not compared.result.counts:
            failed.append(compared.result)
        elif change and change.decision:
            changes[change.decision.outcome].append(Alternative(compared.result, change, change.decision))
        else:
            uncompared += 1
    worst_first = [own for own in changes.values() if own]
    if not worst_first:
        return []

    counts: dict[str, int] = {outcome: len(own) for outcome, own in changes.items()}
    tally = {"without a result": len(failed), **counts, "not compared": uncompared}
    headline = f"Against {earlier_name}: {', '.join(f'{count} {word}' for word, count in tally.items() if count)}."
    if failed:
        reason = f"There is no result for {joined(map(name_in_group, failed))}."
        return [Recommendation(group.title, "no verdict", headline, reason, (), failed[0], failed)]

    worst = min(worst_first[0], key=lambda each: each.comparison.gain)
    result = worst.result
    comparison = worst.comparison
    assert comparison.ratio is not None
    recommendation = Recommendation(
        workload=group.title,
        certainty=certainty_of(result, comparison),
        headline=headline,
        reason=f"{name_in_group(result)} {claim(result, comparison.ratio, per_gpu(result, comparison.baseline))}.",
        doubts=doubts_about(result, comparison, can_add_rounds=False),
        result=result,
        rests_on=(result, comparison.baseline),
    )
    return [recommendation]
