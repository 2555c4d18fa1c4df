"""Made-up records for tests of the analysis and the reports."""

import itertools
from datetime import UTC, datetime

from vgpubench.analysis.campaign import analyse as analyse_on_platforms
from vgpubench.api.reporting import platform_facts
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.kinds.llm.details import LlmDetails
from vgpubench.kinds.reader import reader_of
from vgpubench.kinds.training.details import TrainingDetails
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.jobs import Device, Telemetry
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings, Seeds
from vgpubench.schema.records import (
    DOES_NOT_FIT,
    LOADGEN_VERDICT,
    TIME_TO_QUALITY,
    Convergence,
    JobRecord,
    Measurement,
    Metric,
    ScenarioInfo,
    Tenant,
    WorkloadInfo,
)
from vgpubench.spec.workload import parse_workload

_NUMBERS = itertools.count(1)
INVALID = Check(name=LOADGEN_VERDICT, outcome="fail", detail="LoadGen says INVALID")
DISTURBED = Check(name="undisturbed", outcome="fail", detail="other processes took 50%", cause=Cause.DISTURBANCE)


def analyse(records, **options):
    """The analysis of these records, with the installed platforms."""
    return analyse_on_platforms(records, platform_facts(), **options)


def compared_result(scenario, records, **options):
    """The one result of a scenario, with its comparisons."""
    (compared,) = [each for each in analyse(records, **options).compared if each.result.scenario == scenario]
    return compared


def with_details(job, details):
    """The job with its kind's details, and with the shared fields that follow from them."""
    return reader_of(job.kind).with_shared_fields(job.with_details(details))


def _headline(mode, value):
    if mode == "single-stream":
        return Metric(name="p90 latency", unit="ms", better="lower", value=value)
    return Metric(name="samples per second", unit="samples/s", better="higher", value=value)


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
    """An inference measurement on an A100, with one tenant for each of the `values`."""
    profiles = profiles or ["whole"] * len(values)
    device = Device(kind="gpu", name="A100 80GB PCIe", driver=driver)
    settings = LoadGenSettings(
        mode=mode,
        min_duration_s=600,
        min_queries=1,
        qps=qps,
        latency_bound_ms=bound_ms,
        percentile=percentile,
        seeds=Seeds(library=1, samples=2, schedule=3),
    )
    tenants = []
    jobs = []
    for position, (profile, value) in enumerate(zip(profiles, values, strict=True)):
        share = int(profile[0]) / 7 if profile[0].isdigit() else 1 / len(values)
        tenant = Tenant(name=f"tenant{position + 1}", profile=profile, host="h", share=share, device=device)
        tenants.append(tenant)
        job = JobRecord(
            kind="inference",
            tenants=(tenant.name,),
            workload=WorkloadInfo(model=model, precision="fp16"),
            metric=_headline(mode, value),
            checks=tuple(checks),
            telemetry=Telemetry(mean={"board_power_w": power_w}) if power_w else None,
        )
        result = LoadGenResult(
            valid=INVALID not in checks,
            samples_per_s=value if mode == "offline" else None,
            latency_ms={"p99": p99_ms[position] if p99_ms else 9},
        )
        jobs.append(with_details(job, InferenceDetails(settings=settings, loadgen=result, rate_limit_qps=limit_qps)))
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


def in_rounds(records, first=1, until_percent=None):
    """The records of one result, as if each had been made in the next round."""
    changed = []
    for number, record in enumerate(records, start=first):
        scenario = record.scenario.model_copy(update={"until_percent": until_percent})
        changed.append(record.model_copy(update={"round_id": f"round-{number}", "scenario": scenario}))
    return changed


def swept(records, **settings):
    """The records, as if they were of one point of a sweep."""
    changed = []
    for record in records:
        workload = record.jobs[0].workload.model_copy(update={"sweep": settings, "fixed": settings})
        jobs = tuple(job.model_copy(update={"workload": workload}) for job in record.jobs)
        changed.append(record.model_copy(update={"jobs": jobs, "series": f"{record.series} {settings}"}))
    return changed


def trained(name, nodes, rate, platform="vsphere", **sweep):
    """One job over `nodes` tenants of one GPU."""
    record = measurement(name, [rate] * nodes, model="resnet50", platform=platform, gpus=nodes)
    sweep = {"nodes": str(nodes), **sweep}
    job = JobRecord(
        kind="training",
        tenants=tuple(tenant.name for tenant in record.tenants),
        workload=WorkloadInfo(model="resnet50", precision=sweep.get("precision"), sweep=sweep, fixed=sweep),
        metric=Metric(name="images per second", unit="images/s", better="higher", value=rate),
    )
    job = with_details(job, TrainingDetails(nodes=nodes, ranks=nodes))
    return record.model_copy(update={"mode": "training", "jobs": (job,)})


def runs_to_quality(name, minutes, nodes=1, epochs=35, **options):
    """A measurement for each run of ResNet50 to 75.9%. In place of its minutes, a run may have its outcome."""
    records = []
    for time in minutes:
        converged = not isinstance(time, str)
        seconds = 60 * time if converged else 30
        run = Convergence(
            outcome="converged" if converged else time,
            seconds=seconds,
            epochs=epochs,
            measure="top-1",
            unit="%",
            target=75.9,
            quality=((seconds / 2, 40), (seconds, 76 if converged else 71.2)),
            loss=((1, 6.9), (seconds, 1e30 if time == "diverged" else 2.1)),
        )
        record = trained(name, nodes, 1, **options)
        job = record.jobs[0].with_convergence(run)
        records.append(record.model_copy(update={"mode": TIME_TO_QUALITY, "jobs": (job,)}))
    return records


def served(
    name,
    total,
    profiles=("whole",),
    *,
    mode="server",
    ttft_ms=900,
    tpot_ms=40,
    bounds_ms=(2000, 100),
    percentile=99,
    lengths=(1024, 128),
    misfit=None,
    **options,
):
    """An LLM measurement of `total` tokens a second. Its tails are `ttft_ms` and `tpot_ms`, and its means half that.

    With a `misfit`, which is the reason, it was not run.
    """
    record = measurement(name, [1] * len(profiles), profiles=profiles, mode=mode, **options)
    tokens_per_s = total / len(profiles)
    requests_per_s = tokens_per_s / lengths[1]
    settings = LoadGenSettings(
        mode=mode,
        min_duration_s=600,
        min_queries=1,
        qps=requests_per_s,
        latency_bound_ms=None,
        percentile=percentile,
        seeds=Seeds(library=1, samples=2, schedule=3),
        ttft_bound_ms=bounds_ms[0],
        tpot_bound_ms=bounds_ms[1],
    )
    result = LoadGenResult(
        valid=True,
        samples_per_s=requests_per_s if mode == "offline" else None,
        completed_per_s=requests_per_s if mode == "server" else None,
        tokens_per_s=tokens_per_s,
        ttft_ms={"mean": ttft_ms / 2, "p90": 0.8 * ttft_ms, "p99": ttft_ms},
        tpot_ms={"mean": tpot_ms / 2, "p90": 0.8 * tpot_ms, "p99": tpot_ms},
    )
    details = LlmDetails() if misfit else LlmDetails(settings=settings, engine="vllm", loadgen=result)
    jobs = []
    for template in record.jobs:
        job = JobRecord(
            kind="llm",
            tenants=template.tenants,
            workload=WorkloadInfo(model="Qwen3-8B", variant=f"{lengths[0]} in, {lengths[1]} out", precision="bf16"),
            metric=Metric(name="output tokens per second", unit="tokens/s", better="higher", value=tokens_per_s),
            checks=(Check(name=DOES_NOT_FIT, outcome="pass", detail=misfit),) if misfit else (),
            telemetry=template.telemetry,
        )
        jobs.append(with_details(job, details))
    keys = {"model": "Qwen/Qwen3-8B", "input_tokens": lengths[0], "output_tokens": lengths[1]}
    scenario = record.scenario.model_copy(update={"resolved": {"workloads": [parse_workload(keys).resolved()]}})
    return record.model_copy(update={"jobs": tuple(jobs), "scenario": scenario, "series": f"{name}-{lengths}"})


def store(campaign, records):
    """Commit the records to the campaign, and return it."""
    for record in records:
        with campaign.draft() as folder:
            campaign.commit(folder, record)
    return campaign
