"""The rows as JSON, with each tenant's and each repeat's values."""

import json
from dataclasses import asdict

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.convergence import NEVER, QualityRun
from vgpubench.analysis.findings import ComparedResult
from vgpubench.analysis.isolation import Isolation
from vgpubench.report.columns import finding_cells, rows_of
from vgpubench.report.recommendations import Recommendation, recommendations_of

_DOCUMENT_VERSION = 1
"""The version of this document, not of the records. Its keys are only ever added to, so it stays."""


def render(analysis: Analysis) -> bytes:
    """One document with the verdicts, the rows, and what is missing."""
    rows = []
    for row, compared in zip(rows_of(analysis), analysis.compared, strict=True):
        rows.append({**row.as_dict(), **_details(compared)})
    missing = {group.title: group.missing_baselines for group in analysis.groups if group.missing_baselines}
    document = {
        "format_version": _DOCUMENT_VERSION,
        "verdicts": [finding.sentence for finding in analysis.opening_findings],
        "recommendations": [_recommendation(each) for each in recommendations_of(analysis)],
        "rows": rows,
        "missing_baselines": missing,
        "not_counted": [asdict(entry) for entry in analysis.not_counted],
        "damaged": analysis.damaged,
    }
    text = json.dumps(document, indent=1, ensure_ascii=False)
    return f"{text}\n".encode(errors="replace")


def _recommendation(recommendation: Recommendation) -> dict[str, object]:
    return {
        "workload": recommendation.workload,
        "certainty": recommendation.certainty,
        "headline": recommendation.headline,
        "reason": recommendation.reason,
        "doubts": recommendation.doubts,
    }


def _details(compared: ComparedResult) -> dict[str, object]:
    """What a row holds beside the CSV's columns."""
    result = compared.result
    return {
        "per_tenant": [asdict(tenant) for tenant in result.summary.per_tenant],
        "values": [None if value == NEVER else value for value in result.summary.repeat_values.values],
        "findings": [finding_cells(finding) for finding in compared.findings],
        "conditions": result.conditions,
        "measurements": result.evidence.measurement_ids,
        "isolation": _isolation(compared.isolation) if compared.isolation else None,
        "runs": [_quality_run(run) for run in result.summary.runs],
    }


def _quality_run(run: QualityRun) -> dict[str, object]:
    return {"measurement": run.measurement_id, "averaged": run.is_averaged, **run.convergence.model_dump()}


def _isolation(isolation: Isolation) -> dict[str, object]:
    """The held tenant, and each of its tails with the values of every pair."""
    tails = []
    for tail in isolation.tails:
        described = {
            "name": tail.name,
            "percentile": tail.percentile,
            "bound_ms": tail.limit_ms,
            "idle_ms": tail.idle_ms,
            "flat_out_ms": tail.flat_out_ms,
        }
        tails.append(described)
    return {
        "tenant": isolation.tenant,
        "profile": isolation.profile,
        "load_percent": isolation.load_percent,
        "tails": tails,
        "references": isolation.comparison.baseline.evidence.measurement_ids,
    }
