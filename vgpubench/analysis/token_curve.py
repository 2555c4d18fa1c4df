"""What a scenario's tokens a second cost each user in speed, as the load rises."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from vgpubench.analysis.summary import WorkloadJobs
from vgpubench.kinds.reader import TOKENS_PER_S, USER_TOKENS_PER_S


@dataclass(frozen=True)
class TokenPoint:
    """A scenario under one Server load."""

    tokens_per_s: float
    """Of all its tenants."""
    user_tokens_per_s: float
    """The speed at which a reply arrives after its first token, as the mean over its tenants."""
    keeps_bounds: bool
    """Whether every tenant kept all its bounds, each time that this load was measured."""

    def divided_by(self, gpus: int) -> "TokenPoint":
        return replace(self, tokens_per_s=self.tokens_per_s / gpus)


def token_points(measured: Sequence[WorkloadJobs]) -> tuple[TokenPoint, ...]:
    """A point for each load, from the lightest. Of several measurements at the same rates, it has the medians."""
    by_rates: dict[tuple[float, ...], list[WorkloadJobs]] = defaultdict(list)
    for workload_jobs in measured:
        if _has_token_figures(workload_jobs):
            rates = tuple(job.rate.qps for job in workload_jobs.jobs if job.rate)
            by_rates[rates].append(workload_jobs)

    points = []
    for rates in sorted(by_rates, key=sum):
        at_this_load = by_rates[rates]
        point = TokenPoint(
            tokens_per_s=median(workload_jobs.total for workload_jobs in at_this_load),
            user_tokens_per_s=median(map(_user_tokens_per_s, at_this_load)),
            keeps_bounds=all(map(_keeps_bounds, at_this_load)),
        )
        points.append(point)
    return tuple(points)


def _has_token_figures(workload_jobs: WorkloadJobs) -> bool:
    """Whether all its jobs served tokens and timed them. One whose bounds no rate meets has a headline of 0."""
    for job in workload_jobs.jobs:
        served_tokens = job.metric is not None and job.metric.unit == TOKENS_PER_S and job.metric.value > 0
        if not served_tokens or USER_TOKENS_PER_S not in job.metrics:
            return False
    return True


def _user_tokens_per_s(workload_jobs: WorkloadJobs) -> float:
    return fmean(job.metrics[USER_TOKENS_PER_S].value for job in workload_jobs.jobs)


def _keeps_bounds(workload_jobs: WorkloadJobs) -> bool:
    for job in workload_jobs.jobs:
        for bound in job.bounds:
            if bound.measured_ms is not None and bound.measured_ms > bound.limit_ms:
                return False
    return True
