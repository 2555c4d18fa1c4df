"""The analysis of a whole campaign, which every report renders."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from vgpubench.analysis.allocation import PlatformFacts
from vgpubench.analysis.best import Ranking, rankings
from vgpubench.analysis.effects import Baselines
from vgpubench.analysis.findings import (
    ComparedResult,
    Finding,
    compare_with_baselines,
    compare_with_reference,
    findings_on_the_best,
    missing_baselines,
    opening_findings,
)
from vgpubench.analysis.grouping import gather_results, should_have_counted
from vgpubench.analysis.isolation import isolations_of
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Family
from vgpubench.errors import InputError
from vgpubench.schema.counting import assess
from vgpubench.schema.records import Measurement
from vgpubench.wording import listed

Readings = Mapping[str, Sequence[tuple[float, float]]]
"""Telemetry by the name of what was read: seconds since the first reading, and the value."""


@dataclass(frozen=True)
class Group:
    """The results of one model, accuracy target and mode, which can be set side by side."""

    title: str
    compared: tuple[ComparedResult, ...]
    missing_baselines: tuple[str, ...]
    """In sentences."""
    rankings: tuple[Ranking, ...] = ()
    family: Family = field(default_factory=Family)
    """What its intervals allow for, so that a further comparison can do the same."""

    @property
    def results(self) -> list[Result]:
        return [compared.result for compared in self.compared]

    @property
    def findings(self) -> list[Finding]:
        findings: list[Finding] = []
        for compared in self.compared:
            findings += compared.findings
        return findings + findings_on_the_best(self.rankings)

    def is_tied_for_best(self, result: Result) -> bool | None:
        """None for a result that is in no ranking, such as one that uses part of the GPU."""
        for ranking in self.rankings:
            if result in ranking.candidates:
                return result in ranking.tied_for_best
        return None


@dataclass(frozen=True)
class NotCounted:
    """A measurement that was meant to count, and why it does not."""

    measurement: str
    scenario: str
    reasons: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.measurement}: {'; '.join(self.reasons)}"


@dataclass(frozen=True)
class Analysis:
    """A campaign's results with their comparisons, and what had to be left out."""

    groups: tuple[Group, ...]
    not_counted: tuple[NotCounted, ...]
    damaged: tuple[str, ...]
    """A sentence for each record that could not be read."""
    baseline: str | None = None
    """The scenario or the earlier campaign that the user asked to compare with."""
    telemetry: Callable[[Measurement], Readings] = lambda _: {}
    """Reads the telemetry of a measurement's first tenant. Only the charts need it."""
    screened: tuple[Result, ...] = ()
    """The results by which `explore` chose its leaders. They would flatter those, so they enter no comparison."""
    is_against_earlier: bool = False
    """Whether each result's baseline is the same result in an earlier campaign."""
    folder: str = ""
    """The absolute path of the campaign, so that a report can link to its logs."""

    @property
    def compared(self) -> list[ComparedResult]:
        compared: list[ComparedResult] = []
        for group in self.groups:
            compared += group.compared
        return compared

    @property
    def results(self) -> list[Result]:
        return [compared.result for compared in self.compared]

    @property
    def findings(self) -> list[Finding]:
        findings: list[Finding] = []
        for group in self.groups:
            findings += group.findings
        return findings

    @property
    def labels(self) -> list[str]:
        """The words that must go with the results, each once."""
        if not self.groups:
            return ["the campaign holds no result yet"]
        labels = dict.fromkeys(result.evidence.label for result in self.results)
        return [label for label in labels if label]

    @property
    def opening_findings(self) -> list[Finding]:
        """The findings that open a report."""
        findings = []
        for group in self.groups:
            findings += opening_findings(group.findings)
        return findings


def analyse(
    measurements: Sequence[Measurement],
    platforms: Mapping[str, PlatformFacts],
    baseline: str | None = None,
    damaged: Sequence[str] = (),
) -> Analysis:
    """Sum up and compare a campaign's measurements. `baseline` names a scenario to compare all others with."""
    assessments = assess(measurements)
    gathered = gather_results(assessments, platforms)
    screened = [result for result in gathered if result.evidence.latest.is_screening]
    results = [result for result in gathered if not result.evidence.latest.is_screening]
    scenarios = [result.scenario for result in results]
    if baseline is not None and baseline not in scenarios:
        by_title = {result.subject.scenario_title: result.scenario for result in results}
        baseline = by_title.get(baseline, baseline)
    if baseline is not None and baseline not in scenarios:
        raise InputError(f"--baseline: the campaign has no scenario {baseline!r}. It has: {listed(scenarios, 50)}.")

    results_by_title = defaultdict(list)
    for result in results:
        results_by_title[result.subject.title].append(result)
    groups = [_group(title, own_results, baseline) for title, own_results in results_by_title.items()]

    not_counted = []
    for assessment in assessments:
        if should_have_counted(assessment):
            measurement = assessment.measurement
            not_counted.append(NotCounted(measurement.id, measurement.scenario.name, assessment.reasons))
    return Analysis(tuple(groups), tuple(not_counted), tuple(damaged), baseline, screened=tuple(screened))


def _group(title: str, results: Sequence[Result], named_baseline: str | None) -> Group:
    baselines = Baselines(results)
    isolations = isolations_of(results)
    compared = []
    for result in results:
        if result in isolations:
            compared.append(compare_with_reference(result, isolations[result], baselines, named_baseline))
        else:
            compared.append(compare_with_baselines(result, baselines, named_baseline))
    against_whole = [(each.result, each.effects.whole) for each in compared]
    ranked = rankings(against_whole, baselines.family)
    return Group(title, tuple(compared), tuple(missing_baselines(compared)), tuple(ranked), baselines.family)
