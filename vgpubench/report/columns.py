"""A result as one flat row, for programs and spreadsheets."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.comparison import Comparison
from vgpubench.analysis.decision import Outcome
from vgpubench.analysis.findings import ComparedResult, Finding
from vgpubench.analysis.isolation import Isolation
from vgpubench.analysis.result import Result, per_compute_slice, per_joule
from vgpubench.analysis.statistics import Estimate
from vgpubench.kinds.reader import P99_MS, REQUESTS_PER_S, TOKENS_PER_S, TPOT_P99_MS, TRANSPORT, TTFT_P99_MS
from vgpubench.schema.records import AGREEMENT, Accuracy, Better

Cell = str | float | int | bool | None

_METRIC_COLUMNS = (P99_MS, "data_share", "communication_share", TTFT_P99_MS, TPOT_P99_MS, REQUESTS_PER_S)
"""The fixed columns that hold a job's further metric of the same name."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Row:
    """One result. Its attributes are the CSV's columns, which the manual's page on reports describes.

    A value that is not known is None.
    """

    scenario: str
    model: str
    mode: str
    variant: str
    metric: str | None
    better: Better | None
    value: float | None
    unit: str | None
    p99_ms: float | None
    valid: bool
    tenants: int
    gpus: int | None
    gpu_share: float | None
    repeats: int
    ruleset: str | None
    precision: str | None
    label: str
    baseline: str | None
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    value_low: float | None
    value_high: float | None
    layout: str
    platform: str
    whole_baseline: str | None
    whole_ratio: float | None
    whole_ratio_low: float | None
    whole_ratio_high: float | None
    bare_metal_baseline: str | None
    bare_metal_ratio: float | None
    bare_metal_ratio_low: float | None
    bare_metal_ratio_high: float | None
    virtualization_baseline: str | None
    virtualization_ratio: float | None
    virtualization_ratio_low: float | None
    virtualization_ratio_high: float | None
    interference_baseline: str | None
    interference_ratio: float | None
    interference_ratio_low: float | None
    interference_ratio_high: float | None
    speedup_baseline: str | None
    speedup_ratio: float | None
    speedup_ratio_low: float | None
    speedup_ratio_high: float | None
    harness_bound: bool
    per_compute_slice: float | None
    samples_per_joule: float | None
    tenant_spread: float | None
    accuracy_metric: str | None = None
    accuracy_percent: float | None = None
    accuracy_fp32_percent: float | None = None
    fp32_agreement_percent: float | None = None
    ranks: int | None
    efficiency: float | None
    efficiency_low: float | None
    efficiency_high: float | None
    data_share: float | None
    communication_share: float | None
    transport: str | None
    differences: str | None
    verdict: str | None
    notes: str
    provider: str | None
    decision: Outcome | None
    tolerance_percent: float | None
    paired_rounds: int | None
    rounds_needed: int | None
    tied_for_best: bool | None
    ttft_p99_ms: float | None
    tpot_p99_ms: float | None
    requests_per_s: float | None
    tokens_per_joule: float | None
    isolation_ratio: float | None
    isolation_ratio_low: float | None
    isolation_ratio_high: float | None
    idle_tail_ms: float | None
    held_rate: float | None
    sharing: str | None
    vgpu_scheduler: str | None
    scheduler_baseline: str | None
    scheduler_ratio: float | None
    scheduler_ratio_low: float | None
    scheduler_ratio_high: float | None

    further: dict[str, float | None]
    """The columns that the campaign's kinds of work add after the fixed ones. Each is an attribute too."""

    def as_dict(self) -> dict[str, Cell]:
        """The row by its columns, in the CSV's order."""
        fixed = {column: getattr(self, column) for column in COLUMNS}
        return fixed | self.further

    def __repr__(self) -> str:
        shown = ("scenario", "model", "mode", "variant", "value", "unit", "ratio")
        cells = ", ".join(f"{column}={getattr(self, column)!r}" for column in shown)
        return f"Row({cells}, ...)"

    if not TYPE_CHECKING:  # so that a type checker still finds a misspelt column

        def __getattr__(self, column):
            further = vars(self).get("further", {})
            if column not in further:
                raise AttributeError(f"a row has no column {column!r}", name=column, obj=self)
            return further[column]


COLUMNS = tuple(field.name for field in fields(Row) if field.name != "further")
"""The columns that every CSV has."""


def rows_of(analysis: Analysis) -> list[Row]:
    """One row for each result. All have the same further columns."""
    empty_columns: dict[str, float | None] = {}
    for compared in analysis.compared:
        empty_columns.update(dict.fromkeys(_further_cells(compared)))
    rows = []
    for group in analysis.groups:
        for compared in group.compared:
            further = empty_columns | _further_cells(compared)
            rows.append(_row(compared, group.is_tied_for_best(compared.result), further))
    return rows


def finding_cells(finding: Finding) -> dict[str, Cell]:
    """A finding as one flat row."""
    return {
        "topic": finding.topic,
        **_comparison_cells("", finding.comparison),
        **_decision_cells(finding.comparison),
        "sentence": finding.sentence,
        "notes": "; ".join(finding.caveats),
    }


def _row(compared: ComparedResult, tied_for_best: bool | None, further: dict[str, float | None]) -> Row:
    result = compared.result
    effects = compared.effects
    allocation = result.allocation
    summary = result.summary
    return Row(
        scenario=result.scenario,
        model=result.subject.model,
        mode=result.subject.mode,
        variant=result.subject.variant,
        metric=result.metric.name if result.metric else None,
        better=result.metric.better if result.metric else None,
        unit=result.unit,
        valid=result.counts,
        repeats=summary.repeats,
        harness_bound=summary.harness_bound,
        tenants=len(allocation.tenants),
        gpus=allocation.gpus,
        gpu_share=allocation.share if allocation.gpus else None,
        layout=allocation.layout,
        sharing=allocation.sharing_mode,
        vgpu_scheduler=result.scheduling,
        platform=allocation.platform.name,
        ruleset=result.conditions.get("ruleset"),
        precision=result.conditions.get("precision"),
        provider=result.conditions.get("provider"),
        label=result.evidence.label,
        per_compute_slice=per_compute_slice(result),
        samples_per_joule=per_joule(result) if result.reader.has_samples_per_joule else None,
        tokens_per_joule=per_joule(result) if result.unit == TOKENS_PER_S else None,
        tenant_spread=summary.tenant_spread,
        ranks=result.ranks or None,
        transport=result.evidence.latest_job.facts.get(TRANSPORT),
        differences="; ".join(compared.comparison.differences) if compared.comparison else None,
        verdict=compared.verdict,
        notes="; ".join(compared.caveats),
        tied_for_best=tied_for_best,
        further=further,
        **_decision_cells(compared.comparison),
        **_metric_cells(result),
        **_accuracy_cells(result.accuracy),
        **_estimate_cells("value", summary.estimate),
        **_estimate_cells("efficiency", effects.efficiency),
        **_comparison_cells("", compared.comparison),
        **_comparison_cells("whole_", effects.whole),
        **_comparison_cells("bare_metal_", effects.bare_metal),
        **_comparison_cells("virtualization_", effects.virtualization),
        **_comparison_cells("interference_", effects.worst_interference),
        **_comparison_cells("scheduler_", effects.scheduler),
        **_speedup_cells(effects.speedup),
        **_isolation_cells(compared.isolation),
    )


def _metric_cells(result: Result) -> dict[str, Any]:
    metrics = result.summary.metrics
    return {column: metrics[column].value if column in metrics else None for column in _METRIC_COLUMNS}


def _further_cells(compared: ComparedResult) -> dict[str, float | None]:
    """The further metrics that have no fixed column, and the ratios of an isolation test's further tails.

    A metric whose name is taken gets its kind's name in front.
    """
    result = compared.result
    cells: dict[str, float | None] = {}
    for key, metric in result.summary.metrics.items():
        if key not in _METRIC_COLUMNS:
            column = f"{result.subject.kind}_{key}" if key in COLUMNS else key
            cells[column] = metric.value
    if compared.isolation and compared.isolation.comparison.ratio:
        for tail in compared.isolation.tails[1:]:
            cells |= _estimate_cells(f"{tail.name.lower()}_isolation_ratio", tail.ratio)
    return cells


def _speedup_cells(speedup: Comparison | None) -> dict[str, Any]:
    gain = speedup.gain_estimate if speedup else None
    return _comparison_cells("speedup_", speedup) | _estimate_cells("speedup_ratio", gain)


def _isolation_cells(isolation: Isolation | None) -> dict[str, Any]:
    return {
        **_estimate_cells("isolation_ratio", isolation.comparison.ratio if isolation else None),
        "idle_tail_ms": isolation.tails[0].mean_idle_ms if isolation else None,
        "held_rate": isolation.qps if isolation else None,
    }


def _accuracy_cells(accuracy: Accuracy | None) -> dict[str, Any]:
    if accuracy is None:
        return {}
    if accuracy.metric == AGREEMENT:
        return {"fp32_agreement_percent": accuracy.percent}
    return {
        "accuracy_metric": accuracy.metric,
        "accuracy_percent": accuracy.percent,
        "accuracy_fp32_percent": accuracy.fp32_percent,
    }


def _estimate_cells(column: str, estimate: Estimate | None) -> dict[str, Any]:
    return {
        column: estimate.value if estimate else None,
        f"{column}_low": estimate.low if estimate else None,
        f"{column}_high": estimate.high if estimate else None,
    }


def _decision_cells(comparison: Comparison | None) -> dict[str, Any]:
    decision = comparison.decision if comparison else None
    return {
        "decision": decision.outcome if decision else None,
        "tolerance_percent": decision.tolerance_percent if decision else None,
        "paired_rounds": decision.statistics.rounds if decision else None,
        "rounds_needed": decision.rounds_needed if decision else None,
    }


def _comparison_cells(prefix: str, comparison: Comparison | None) -> dict[str, Any]:
    """The baseline is named only where there is a ratio."""
    if comparison is None or comparison.ratio is None:
        return {f"{prefix}baseline": None, **_estimate_cells(f"{prefix}ratio", None)}
    return {f"{prefix}baseline": comparison.baseline.scenario, **_estimate_cells(f"{prefix}ratio", comparison.ratio)}
