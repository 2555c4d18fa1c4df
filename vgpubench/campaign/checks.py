"""Judges a finished job: the harness's part in it, its transport, and its neighbours' load."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vgpubench.hosts.tenants import Exchange
from vgpubench.kinds.training.nccl_logs import GPUDIRECT
from vgpubench.schema.base import Check
from vgpubench.schema.records import HARNESS, Metric

_HARNESS_SHARE = 0.7
_IDLE_LIMIT_S = 0.5
_IDLE_LIMIT_SHARE = 0.01
_POISSON_GAPS = 25
"""A gap of this many mean intervals between Server queries has a chance of 1e-11."""


@dataclass(frozen=True)
class Load:
    tenant: str
    span: tuple[float, float] | None
    """When it was loaded, on its own clock."""
    clock: Exchange | None = None
    longest_idle_s: float = 0.0
    poisson_qps: float | None = None


def harness_check(metric: Metric, ceiling: float | None) -> Check:
    if ceiling is None:
        return Check(name=HARNESS, outcome="unverified", detail="the harness's ceiling could not be measured")
    if not ceiling:
        detail = "harness-bound: even a model that does nothing broke the latency bound"
        return Check(name=HARNESS, outcome="warn", detail=detail)
    share = metric.value / ceiling if metric.better == "higher" else ceiling / metric.value
    if share > _HARNESS_SHARE:
        detail = f"harness-bound: a model that does nothing reaches only {ceiling:.4g} {metric.unit}"
        return Check(name=HARNESS, outcome="warn", detail=detail)
    return Check(name=HARNESS, outcome="pass", detail=f"at {share:.1%} of the harness's ceiling")


def transport_check(transports: Sequence[str], gpudirect: bool | None) -> Check:
    found, network = ", ".join(transports), [one for one in transports if one.startswith("NET")]
    if not transports:
        outcome: Literal["fail", "unverified"] = "fail" if gpudirect else "unverified"
        return Check(name="transport", outcome=outcome, detail="NCCL's log names no transport")
    if gpudirect:
        held = bool(network) and all(GPUDIRECT in one for one in network)
        return Check.that("transport", held, f"GPUDirect RDMA was asked for, and NCCL fell back to {found}", found)
    return Check.that(
        "transport", gpudirect is None or GPUDIRECT not in found, f"NCCL used {found} though RDMA was off", found
    )


def neighbour_check(own: Load, began: float, ended: float, others: Sequence[Load]) -> Check:
    """`began` and `ended` are the timed window, on its own clock."""
    clock = own.clock or Exchange(None)
    window = began - clock.clock_offset_s, ended - clock.clock_offset_s
    problems = [p for other in others if (p := _lapse(other, *window, clock.clock_error_s))]
    return Check.that("neighbours", not problems, "; ".join(problems), "all were loaded throughout")


def _lapse(other: Load, began: float, ended: float, clock_error_s: float) -> str | None:
    if other.span is None:
        return f"{other.tenant} did not keep up its load"
    clock = other.clock or Exchange(None)
    slack_s = clock_error_s + clock.clock_error_s + 0.002  # LoadGen logs whole milliseconds
    if (late_s := other.span[0] - clock.clock_offset_s - began) > slack_s:
        return f"{other.tenant} was loaded {late_s:.2f} s too late"
    if (early_s := ended - (other.span[1] - clock.clock_offset_s)) > slack_s:
        return f"{other.tenant} stopped {early_s:.2f} s too early"
    limit_s = max(_IDLE_LIMIT_S, _IDLE_LIMIT_SHARE * (ended - began))
    if other.poisson_qps:
        limit_s += _POISSON_GAPS / other.poisson_qps
    if other.longest_idle_s > limit_s:
        return f"{other.tenant} was idle for {other.longest_idle_s:.1f} s"
    return None
