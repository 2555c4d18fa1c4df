"""Made-up records for tests of the analysis and the reports."""

import itertools
from datetime import UTC, datetime

from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Device, Telemetry
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings, Seeds
from vgpubench.schema.records import (
    LOADGEN_VERDICT,
    Inference,
    JobRecord,
    Measurement,
    Metric,
    ScenarioInfo,
    Tenant,
    WorkloadInfo,
)
from vgpubench.spec.lab import Training

_NUMBERS = itertools.count(1)
INVALID = Check(name=LOADGEN_VERDICT, outcome="fail", detail="LoadGen says INVALID")


def measurement(
    name,
    values,
    *,
    profiles=None,
    mode="offline",
    model="bert",
    platform="vsphere",
    gpus=1,
    qps=None,
    limit_qps=None,
    checks=(),
    driver="570",
    ruleset="mlperf-v4.1",
    p99_ms=None,
    purpose="result",
    power_w=None,
    bound_ms=None,
    percentile=99,
):
    profiles = profiles or ["whole"] * len(values)
    device = Device(kind="gpu", name="A100 80GB PCIe", driver=driver)
    latency = mode == "single-stream"
    tenants, jobs = [], []
    for position, (profile, value) in enumerate(zip(profiles, values, strict=True)):
        share = int(profile[0]) / 7 if profile[0].isdigit() else 1 / len(values)
        tenants.append(Tenant(name=f"tenant{position + 1}", profile=profile, host="h", share=share, device=device))
        settings = LoadGenSettings(
            mode=mode,
            min_duration_s=600,
            min_queries=1,
            qps=qps,
            latency_bound_ms=bound_ms,
            percentile=percentile,
            seeds=Seeds(library=1, samples=2, schedule=3),
        )
        result = LoadGenResult(valid=INVALID not in checks, latency_ms={"p99": p99_ms[position] if p99_ms else 9})
        jobs.append(
            JobRecord(
                tenants=(tenants[-1].name,),
                workload=WorkloadInfo(model=model, precision="fp16"),
                metric=Metric(
                    name="p90 latency" if latency else "samples per second",
                    unit="ms" if latency else "samples/s",
                    better="lower" if latency else "higher",
                    value=value,
                ),
                checks=tuple(checks),
                telemetry=Telemetry(mean={"board_power_w": power_w}) if power_w else None,
                inference=Inference(settings=settings, loadgen=result, rate_limit_qps=limit_qps),
            )
        )
    now = datetime(2026, 1, 1, tzinfo=UTC)
    return Measurement(
        id=f"{next(_NUMBERS):06d}",
        run="000001",
        series=f"{name}-{model}-{ruleset}",
        purpose=purpose,
        mode=mode,
        started=now,
        ended=now,
        hardware="gpu",
        scenario=ScenarioInfo(name=name, platform=platform, gpu="a100-80gb", gpus=gpus),
        ruleset=ruleset,
        tenants=tuple(tenants),
        jobs=tuple(jobs),
        vgpubench="0",
    )


def repeats(name, totals, profiles=("whole",), **options):
    """One measurement for each total, shared equally between the tenants."""
    return [
        measurement(name, [total / len(profiles)] * len(profiles), profiles=profiles, **options) for total in totals
    ]


def trained(name, nodes, rate, platform="vsphere", **sweep):
    """One job over `nodes` tenants of one GPU."""
    record = measurement(name, [rate] * nodes, model="resnet50", platform=platform, gpus=nodes)
    sweep = {"nodes": str(nodes), **sweep}
    job = JobRecord(
        tenants=tuple(tenant.name for tenant in record.tenants),
        workload=WorkloadInfo(model="resnet50", precision=sweep.get("precision"), sweep=sweep, fixed=sweep),
        metric=Metric(name="images per second", unit="images/s", better="higher", value=rate),
        training=Training(nodes=nodes, ranks=nodes),
    )
    return record.model_copy(update={"mode": "training", "jobs": (job,)})


def store(campaign, records):
    for record in records:
        with campaign.draft() as folder:
            campaign.commit(folder, record)
    return campaign
