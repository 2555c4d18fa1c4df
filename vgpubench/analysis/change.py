"""Compares a campaign with an earlier one, result by result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.analysis.campaign import Analysis, Group
from vgpubench.analysis.comparison import compare_with_earlier
from vgpubench.analysis.findings import ComparedResult, Finding
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.analysis.verdicts import change_verdict, main_verdict
from vgpubench.schema.counting import Status, assess

_Key = tuple[object, ...]


@dataclass(frozen=True)
class Regressions:
    """The results that fell below a limit, in sentences."""

    clear: tuple[str, ...]
    """Results that clearly fell below it, or that counted earlier and now fail."""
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
    return replace(analysis, groups=tuple(groups), baseline=earlier_name, is_against_earlier=True)


def find_regressions(changes: Analysis, earlier: Analysis, limit_percent: float) -> Regressions:
    """Find the results of `against_earlier` that have less than `limit_percent` of their earlier performance."""
    earlier_results = _counted_results(earlier)
    counted_now = _counted_results(changes)
    clear = []
    unclear = []
    with_ratio = 0
    for compared in changes.compared:
        comparison = compared.comparison
        verdict = compared.verdict or ""
        if comparison is None or comparison.ratio is None:
            key = _key(compared.result)
            if key not in earlier_results:
                continue
            if key not in counted_now and _has_failed(compared.result):
                clear.append(_failure_sentence(earlier_results[key][0], compared.result))
            else:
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
    never_timed = _never_timed(changes)
    for key, results in earlier_results.items():
        if key in measured_again:
            continue
        failure = never_timed.get(_workload_key(results[0]))
        if failure is None:
            unclear.append(f"{_title(results[0])} was not measured again.")
        else:
            clear.append(_failure_sentence(results[0], failure))
    return Regressions(tuple(clear), tuple(unclear), with_ratio)


def _has_failed(result: Result) -> bool:
    """Whether none of its measurements counts. A disturbed one says nothing of what was measured."""
    (latest,) = assess([result.evidence.latest])
    return not result.counts and latest.status not in (Status.DISTURBED, Status.UNPAIRED)


def _never_timed(analysis: Analysis) -> dict[_Key, Result]:
    """By workload, the failures of a tuning or an accuracy run, which keep it from all its modes."""
    failures = {}
    for result in analysis.results:
        if result.evidence.latest.purpose in ("tuning", "accuracy") and _has_failed(result):
            failures[_workload_key(result)] = result
    return failures


def _failure_sentence(earlier: Result, failed: Result) -> str:
    return f"{_title(earlier)} counted earlier, and now no measurement does: {'; '.join(failed.evidence.notes)}"


def _title(result: Result) -> str:
    subject = result.subject
    return f"{subject.scenario}, {subject.workload.title}, {subject.mode}"


def _change(compared: ComparedResult, candidates: Sequence[Result], earlier_name: str) -> ComparedResult:
    """Compare a result with the earlier one of its own variant, or else with the last of the candidates."""
    result = compared.result
    if candidates and result.counts:
        same_variant = [candidate for candidate in candidates if candidate.subject.variant == result.subject.variant]
        baseline = same_variant[0] if same_variant else candidates[-1]
        comparison = compare_with_earlier(result, baseline)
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
    return *_workload_key(result), result.subject.mode


def _workload_key(result: Result) -> _Key:
    return result.scenario, result.subject.workload.point


def _counted_results(analysis: Analysis) -> dict[_Key, list[Result]]:
    results = defaultdict(list)
    for result in analysis.results:
        if result.counts:
            results[_key(result)].append(result)
    return dict(results)
