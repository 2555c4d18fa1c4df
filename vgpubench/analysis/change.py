"""Compares a campaign with an earlier one, result by result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.comparison import compare_per_gpu
from vgpubench.analysis.findings import ComparedResult, Finding
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.analysis.verdicts import change_verdict, main_verdict

_Key = tuple[object, ...]


@dataclass(frozen=True)
class Regressions:
    """The results that fell below a limit, in sentences."""

    clear: tuple[str, ...]
    unclear: tuple[str, ...]
    """Results that could not be judged, or that fell below the limit without an interval to show it."""
    compared: int
    """How many results had a ratio."""


def against_earlier(analysis: Analysis, earlier: Analysis, earlier_name: str) -> Analysis:
    """The analysis in which each result's main baseline is the same result in `earlier`."""
    earlier_results = _counted_results(earlier)
    groups = []
    for group in analysis.groups:
        changes = []
        for compared in group.compared:
            candidates = earlier_results.get(_key(compared.result), [])
            changes.append(_change(compared, candidates, earlier_name))
        groups.append(Group(group.title, tuple(changes), missing_baselines=()))
    return replace(analysis, groups=tuple(groups), baseline=earlier_name)


def find_regressions(changes: Analysis, earlier: Analysis, limit_percent: float) -> Regressions:
    """Find the results of `against_earlier` that have less than `limit_percent` of their earlier performance."""
    earlier_results = _counted_results(earlier)
    clear = []
    unclear = []
    with_ratio = 0
    for compared in changes.compared:
        comparison = compared.comparison
        verdict = compared.verdict or ""
        if comparison is None or comparison.ratio is None:
            if _key(compared.result) in earlier_results:
                unclear.append(verdict)
            continue
        with_ratio += 1
        if 100 * comparison.gain >= limit_percent:
            continue
        if _rules_out_no_change(comparison.ratio):
            clear.append(verdict)
        else:
            unclear.append(verdict)

    measured_again = {_key(result) for result in changes.results}
    for key, results in earlier_results.items():
        if key not in measured_again:
            subject = results[0].subject
            unclear.append(f"{subject.scenario}, {subject.workload.title}, {subject.mode} was not measured again.")
    return Regressions(tuple(clear), tuple(unclear), with_ratio)


def _change(compared: ComparedResult, candidates: Sequence[Result], earlier_name: str) -> ComparedResult:
    """Compare a result with the earlier one of its own variant, or else with the last of the candidates."""
    result = compared.result
    if candidates and result.counts:
        same_variant = [candidate for candidate in candidates if candidate.subject.variant == result.subject.variant]
        baseline = same_variant[0] if same_variant else candidates[-1]
        comparison = compare_per_gpu(result, baseline, named_by_user=True)
        sentence = change_verdict(result, comparison, earlier_name)
    else:
        comparison = None
        sentence = main_verdict(result, None, f"the same in {earlier_name}") or ""
    return replace(compared, comparison=comparison, findings=(Finding("named", result, sentence, comparison),))


def _rules_out_no_change(ratio: Estimate) -> bool:
    if ratio.value == 0:
        return True
    return ratio.low is not None and not ratio.covers(1)


def _key(result: Result) -> _Key:
    """Equal for the results of two campaigns that are compared."""
    return result.scenario, result.subject.workload.point, result.subject.mode


def _counted_results(analysis: Analysis) -> dict[_Key, list[Result]]:
    results = defaultdict(list)
    for result in analysis.results:
        if result.counts:
            results[_key(result)].append(result)
    return dict(results)
