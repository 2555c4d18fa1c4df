"""Checks that a tenant's engine continues a few prompts as the baseline's did. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from statistics import fmean

from vgpubench.kinds.history import History
from vgpubench.kinds.llm.details import details_of
from vgpubench.kinds.llm.keys import LlmWorkload
from vgpubench.schema.base import Cause, Check

_CHECK = "outputs"
_LEAST_AGREEMENT = 0.5
"""Rounding differs between batch sizes and devices, and one changed token changes all that follow it."""


@dataclass(frozen=True)
class Continuations:
    """What one scenario's engine made of the greedy prompts."""

    scenario: str
    texts: tuple[str, ...]


def first_continuations(history: History, model: str) -> Continuations | None:
    """Those of the campaign's first job of this model that did not go wrong. A run measures its baseline first."""
    for assessment in history.assessments:
        measurement = assessment.measurement
        if measurement.kind != LlmWorkload.KIND or assessment.went_wrong:
            continue
        for job in measurement.jobs:
            counts = details_of(job).counts
            if job.workload.model == model and counts is not None and counts.greedy_texts:
                return Continuations(measurement.scenario.name, counts.greedy_texts)
    return None


def greedy_check(texts: Sequence[str], reference: Continuations | None) -> Check:
    """Passes if, on average, the texts keep to the reference's for most of their length."""
    if reference is None:
        return Check(name=_CHECK, outcome="pass", detail="its greedy continuations are the campaign's reference")
    shares = []
    for text, expected in zip(texts, reference.texts, strict=False):
        longer = max(len(text), len(expected))
        in_common = len(commonprefix([text, expected]))  # noqa: RUF071 - these are texts, not paths
        shares.append(in_common / longer if longer else 1)
    agreement = fmean(shares) if shares else 0
    finding = f"its greedy continuations agree with those of {reference.scenario} for {agreement:.0%} of their length"
    otherwise = f"{finding}, so it may be another model"
    return Check.that(_CHECK, agreement >= _LEAST_AGREEMENT, otherwise, finding, cause=Cause.WRONG_OUTPUT)
