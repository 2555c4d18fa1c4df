"""What there is to say of each result, and which of it opens the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from vgpubench.analysis import verdicts
from vgpubench.analysis.best import Ranking
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import decide
from vgpubench.analysis.effects import Baselines, Effects
from vgpubench.analysis.isolation import Isolation
from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate
from vgpubench.wording import listed

Topic = Literal[
    "named",
    "best",
    "partition",
    "virtualization",
    "interference",
    "isolation",
    "scheduler",
    "scaling",
    "sweep",
    "convergence",
    "other",
]
"""What a finding is about. `named` is a comparison with the baseline that the user named."""

_MOST_OPENING_FINDINGS = 4
"""For each model and mode: of sweeps, or of comparisons with a named baseline."""


@dataclass(frozen=True)
class Finding:
    """One sentence about a result, with the comparison that it rests on."""

    topic: Topic
    result: Result
    sentence: str
    comparison: Comparison | None

    @property
    def caveats(self) -> tuple[str, ...]:
        """Those that the sentence does not state itself."""
        return tuple(caveat for caveat in _caveats(self.result, self.comparison) if caveat not in self.sentence)


@dataclass(frozen=True)
class ComparedResult:
    """A result with its comparisons, and what they show."""

    result: Result
    comparison: Comparison | None
    """With the main baseline."""
    effects: Effects
    findings: tuple[Finding, ...]
    """The one on the main comparison comes first."""
    isolation: Isolation | None = None

    @property
    def verdict(self) -> str | None:
        return self.findings[0].sentence if self.findings else None

    @property
    def caveats(self) -> tuple[str, ...]:
        return _caveats(self.result, self.comparison)

    @property
    def has_less_hardware(self) -> bool:
        """Whether it has part of the GPU and its main baseline all, which says nothing of splitting."""
        if self.comparison is None or self.result.is_distributed:
            return False
        return self.result.allocation.is_partial and not self.comparison.baseline.allocation.is_partial


def compare_with_baselines(result: Result, baselines: Baselines, named_baseline: str | None) -> ComparedResult:
    """Make all of a result's comparisons. If the user named a scenario, that is the main baseline."""
    effects = baselines.effects(result)
    if result.never_converges:
        finding = Finding("convergence", result, verdicts.convergence_verdict(result), comparison=None)
        return ComparedResult(result, None, effects, (finding,))
    if named_baseline is None:
        comparison = _main_comparison(result, effects)
        main_finding = _main_finding(result, effects, comparison)
    else:
        comparison = baselines.against_named(result, named_baseline)
        topic: Topic = "other" if comparison is None else "named"
        main_finding = _finding_if_any(topic, result, comparison, named_baseline)
    findings = _findings_on_effects(result, effects) if result.fits else []
    if main_finding is not None:
        findings.insert(0, main_finding)
    return ComparedResult(result, comparison, effects, tuple(findings))


def compare_with_reference(
    result: Result, isolation: Isolation, baselines: Baselines, named_baseline: str | None
) -> ComparedResult:
    """An isolation test's baseline is its own reference. If the user named a scenario, that comes first."""
    finding = Finding("isolation", result, verdicts.isolation_verdict(result, isolation), isolation.comparison)
    if named_baseline is None:
        return ComparedResult(result, isolation.comparison, Effects(), (finding,), isolation)
    comparison = baselines.against_named(result, named_baseline)
    named = _finding_if_any("other" if comparison is None else "named", result, comparison, named_baseline)
    findings = (finding,) if named is None else (named, finding)
    return ComparedResult(result, comparison, Effects(), findings, isolation)


def findings_on_the_best(rankings: Sequence[Ranking]) -> list[Finding]:
    """One for each ranking of three or more that have intervals. Of two, the split's own verdict says as much."""
    findings = []
    for ranking in rankings:
        with_interval = [result for result in ranking.candidates if result.summary.repeats > 1]
        if len(with_interval) > 2:
            findings.append(Finding("best", ranking.candidates[0], verdicts.best_verdict(ranking), comparison=None))
    return findings


def opening_findings(findings: Sequence[Finding]) -> list[Finding]:
    """Choose, of one model and mode, the findings that open the report.

    They are the best against a named baseline. Without one, they are the best split, those tied with it, the cost of
    virtualization, the largest distributed job, the first policies and sweeps, what never converges, or the
    isolation tests.
    """
    by_topic: dict[Topic, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.topic in ("best", "convergence") or (finding.comparison and finding.comparison.ratio):
            by_topic[finding.topic].append(finding)
    if by_topic["named"]:
        return sorted(by_topic["named"], key=_gain, reverse=True)[:_MOST_OPENING_FINDINGS]

    chosen = []
    if by_topic["partition"]:
        chosen.append(sorted(by_topic["partition"], key=_gain)[-1])
    chosen += by_topic["best"]
    if by_topic["virtualization"]:
        chosen.append(max(by_topic["virtualization"], key=_unsplit_then_ranks))
    if by_topic["scaling"]:
        chosen.append(max(by_topic["scaling"], key=lambda finding: finding.result.ranks))
    chosen += by_topic["scheduler"][:_MOST_OPENING_FINDINGS]
    chosen += by_topic["sweep"][:_MOST_OPENING_FINDINGS]
    chosen += by_topic["convergence"][:_MOST_OPENING_FINDINGS]
    most_isolated_first = sorted(by_topic["isolation"], key=_gain, reverse=True)
    if len(most_isolated_first) > _MOST_OPENING_FINDINGS:
        most_isolated_first = [most_isolated_first[0], most_isolated_first[-1]]
    chosen += most_isolated_first
    if chosen:
        return chosen
    measured_here = [finding for finding in findings if not finding.result.evidence.is_imported]
    return measured_here[:2]


def missing_baselines(compared_results: Sequence[ComparedResult]) -> list[str]:
    """Sentences on the baselines that the results of one model and mode lack."""
    stand_ins = {}
    no_whole = []
    no_bare_metal = []
    no_same_layout = []
    no_lone_tenant = []
    for compared in compared_results:
        result = compared.result
        effects = compared.effects
        allocation = result.allocation
        if not result.counts or not result.fits or not (allocation.gpus or allocation.platform.uses_vms):
            continue
        if compared.isolation is not None:
            continue
        name = result.subject.scenario_title
        if allocation.platform.uses_vms and effects.virtualization is None:
            no_same_layout.append(name)
        if result.is_distributed:
            continue
        if effects.whole is None:
            no_whole.append(name)
        elif effects.whole.baseline.allocation.is_mig:
            stand_in = effects.whole.baseline
            stand_ins[stand_in.subject.scenario_title] = stand_in.allocation.first_profile
        if effects.bare_metal is None:
            no_bare_metal.append(name)
        can_be_alone = allocation.sharing_mode != "time-slice"  # alone, it is the whole device
        if allocation.has_neighbours and can_be_alone and len(effects.interference) < len(result.summary.per_profile):
            no_lone_tenant.append(name)

    sentences = []
    for scenario, profile in stand_ins.items():
        sentences.append(
            f"No whole GPU was measured beside it, so {scenario}, a {profile} slice, stands in. "
            "It may lack some of the GPU's SMs."
        )
    scenarios_by_opening = {
        "No whole GPU was measured on the same platform as": no_whole,
        "No whole GPU was measured on bare metal to compare with": no_bare_metal,
        "The cost of virtualization needs the same layout on bare metal, which is missing for": no_same_layout,
        "Interference needs each profile measured alone, which is missing for": no_lone_tenant,
    }
    for opening, scenarios in scenarios_by_opening.items():
        if scenarios:
            sentences.append(f"{opening} {listed(scenarios, 10)}.")
    return sentences


def _caveats(result: Result, comparison: Comparison | None) -> tuple[str, ...]:
    """What could not be verified, in a result or in its baseline."""
    own_notes = result.evidence.notes
    if comparison is None:
        return own_notes
    baseline = comparison.baseline
    baseline_notes = [f"{baseline.scenario}: {note}" for note in baseline.evidence.notes if note not in own_notes]
    return (*own_notes, *baseline_notes)


def _main_comparison(result: Result, effects: Effects) -> Comparison | None:
    """With the whole GPU on the same platform. For that one itself, or without it, with bare metal.

    A distributed job is compared with the smallest one.
    """
    if result.is_distributed:
        speedup = effects.speedup
        if speedup and speedup.ratio and result.allocation.gpus and result.is_throughput:
            # Each rank has a GPU, so the ratio per GPU is the efficiency.
            return _per_rank(result, speedup, effects.efficiency)
        return speedup
    if effects.whole is None:
        return effects.bare_metal
    is_the_whole_gpu = effects.whole.baseline is result
    if is_the_whole_gpu and effects.bare_metal and effects.bare_metal.ratio:
        return effects.bare_metal
    return effects.whole


def _per_rank(result: Result, speedup: Comparison, efficiency: Estimate | None) -> Comparison:
    decision = speedup.decision
    if decision is not None:
        ratio = decision.statistics.scaled(speedup.baseline.ranks / result.ranks)
        decision = decide(ratio, decision.tolerance_percent, decision.higher_is_better)
    return replace(speedup, ratio=efficiency, decision=decision)


def _main_finding(result: Result, effects: Effects, comparison: Comparison | None) -> Finding | None:
    """The finding on the main comparison, when the user named no baseline."""
    speedup = effects.speedup
    if speedup and speedup.baseline is not result:
        return Finding("scaling", result, verdicts.scaling_verdict(result, speedup, effects.efficiency), speedup)

    virtualization = _stated_virtualization(result, effects)
    if comparison and virtualization and comparison.baseline is virtualization.baseline:
        return None  # the finding on virtualization says the same

    topic: Topic = "partition" if result.allocation.is_full_split and comparison and comparison.ratio else "other"
    return _finding_if_any(topic, result, comparison, _usual_baseline(result))


def _usual_baseline(result: Result) -> str:
    if result.is_distributed:
        return "a job of one rank"
    return "the whole GPU" if result.allocation.gpus else "a baseline"


def _finding_if_any(topic: Topic, result: Result, comparison: Comparison | None, baseline_name: str) -> Finding | None:
    sentence = verdicts.main_verdict(result, comparison, baseline_name)
    return None if sentence is None else Finding(topic, result, sentence, comparison)


def _stated_virtualization(result: Result, effects: Effects) -> Comparison | None:
    """The comparison with the same layout on bare metal, unless the result gets no verdict."""
    return None if result.summary.harness_bound or not result.fits else effects.virtualization


def _findings_on_effects(result: Result, effects: Effects) -> list[Finding]:
    findings = []
    virtualization = _stated_virtualization(result, effects)
    if virtualization is not None:
        sentence = verdicts.virtualization_verdict(result, virtualization)
        findings.append(Finding("virtualization", result, sentence, virtualization))
    for profile, comparison in effects.interference.items():
        sentence = verdicts.interference_verdict(result, profile, comparison)
        findings.append(Finding("interference", result, sentence, comparison))
    if effects.scheduler is not None:
        sentence = verdicts.scheduler_verdict(result, effects.scheduler)
        findings.append(Finding("scheduler", result, sentence, effects.scheduler))
    for key, comparison in effects.sweeps.items():
        sentence = verdicts.sweep_verdict(result, key, comparison)
        findings.append(Finding("sweep", result, sentence, comparison))
    return findings


def _gain(finding: Finding) -> float:
    assert finding.comparison is not None
    return finding.comparison.gain


def _unsplit_then_ranks(finding: Finding) -> tuple[bool, int]:
    return finding.result.allocation.is_unsplit, finding.result.ranks
