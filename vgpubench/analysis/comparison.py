"""Divides one result by another, or says why not."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from vgpubench.analysis.conditions import DECISIVE, differences
from vgpubench.analysis.row import Row
from vgpubench.analysis.statistics import Estimate, Sample, ratio_of


@dataclass(frozen=True)
class Comparison:
    baseline: Row
    ratio: Estimate | None
    differences: tuple[str, ...] = ()
    obstacle: str | None = None
    """Why there is no ratio."""

    @property
    def gain(self) -> float:
        """The ratio, turned so that more is better for a latency too."""
        assert self.ratio is not None
        return self.ratio.value if self.baseline.better == "higher" or not self.ratio.value else 1 / self.ratio.value


def per_gpu(row: Row) -> Sample:
    """A latency is never divided."""
    return total(row).scaled(1 / row.gpus) if row.gpus and row.better == "higher" else total(row)


def total(row: Row) -> Sample:
    assert row.sample is not None
    return row.sample


def compare(
    row: Row,
    baseline: Row,
    measure: Callable[[Row], Sample] = per_gpu,
    asked: bool = False,
    varied: Collection[str] = (),
) -> Comparison:
    """`asked`: the user named the baseline. `varied` are the conditions whose effect this is."""
    if baseline is row:
        return Comparison(row, Estimate(1.0) if min(total(row).values) > 0 and not row.harness_bound else None)
    unlike = {
        name: text for name, text in differences(row.conditions, baseline.conditions).items() if name not in varied
    }
    if measure is per_gpu and row.better == "higher" and bool(row.gpus) != bool(baseline.gpus):
        unlike["gpus"], measure = "that only one has a known count of GPUs, so totals are divided", total
    obstacle = None
    if (row.unit, row.better) != (baseline.unit, baseline.better):
        obstacle = f"they differ in their unit ({row.unit} against {baseline.unit})"
    elif not asked and (decisive := [text for name, text in unlike.items() if name in DECISIVE]):
        obstacle = f"they differ in {'; '.join(decisive)}"
    elif min(measure(baseline).values) <= 0:
        obstacle = f"{baseline.scenario} cannot meet the latency bound at any rate"
    elif bound := next((one for one in (row, baseline) if one.harness_bound), None):
        obstacle = f"{bound.scenario} is harness-bound"
    ratio = None if obstacle else ratio_of(measure(row), measure(baseline))
    return Comparison(baseline, ratio, tuple(unlike.values()), obstacle)
