"""What a campaign folder holds. Records keep raw values; summaries are computed when read."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from vgpubench.schema.base import Check, Frozen
from vgpubench.schema.jobs import Device, Disturbance, Telemetry
from vgpubench.schema.sharing import Sharing

FORMAT_VERSION = 3
MAX_ROUNDS = 100
SCREENING = "screening"
"""How the id of a round begins in which `explore` looks for its leaders."""
VIRTUAL_MACHINE = "virtual-machine"
"""The platform of an imported result from a cloud, or from another hypervisor than vSphere."""

Purpose = Literal["result", "calibration", "probe", "drift", "tuning", "ceiling", "accuracy", "reference"]
Better = Literal["higher", "lower"]
Hardware = Literal["gpu", "cpu", "rehearsal"]

LOADGEN_VERDICT = "loadgen-valid"
"""This check judges the rate that was chosen. Failing it is no fault of the run."""
NO_RATE_MEETS_BOUND = "bound"
"""This check confirms a Server rate of 0: it passes if even one query at a time breaks the bound."""
DOES_NOT_FIT = "does not fit"
"""This check passes. It marks a job that was not run and has a rate of 0, and says which tenant lacks the memory."""
ACCURACY_TARGET = "accuracy"
"""This check judges the model. Failing it is no fault of the run."""
HARNESS = "harness"
"""Warns that a result is too near the harness's ceiling to be more than a bound."""
AGREEMENT = "agreement with FP32"
ISOLATION = "isolation"
"""The mode in which one tenant is held at a fixed rate, with its neighbours idle and with them flat out."""
TIME_TO_QUALITY = "time-to-quality"
"""The mode in which a model is trained until it reaches a target."""
EPOCHS_TO_TARGET = "epochs_to_target"
EPOCH_S = "epoch_s"
"""The keys of the metrics whose product is a time to quality."""


class Metric(Frozen):
    """A measured quantity. A report needs to know nothing else of it."""

    name: str
    """As a reader sees it, such as `samples per second`."""
    unit: str
    """Such as `samples/s` or `ms`. A `share` is a part of 1, and is shown as a percentage."""
    better: Better
    value: float


class NamedMetric(Metric):
    """A metric that stands beside a job's headline."""

    combine: Literal["sum", "mean", "worst"]
    """How the values of a result's jobs become one. A sum is over the jobs of one repeat, and then averaged."""


class Bound(Frozen):
    """A limit on a percentile of a latency, and what the job measured there."""

    name: str
    """What is bounded, such as `latency`."""
    percentile: float
    limit_ms: float
    measured_ms: float | None


class ChosenRate(Frozen):
    """The rate at which queries were sent in Server mode."""

    qps: float
    limit_qps: float | None = None
    """The upper end of the search's bracket. The lower end is `qps`."""


class Hold(Frozen):
    """Marks the job of the tenant that an isolation test holds at a fixed rate."""

    pair: str
    """Equal for a result, with the neighbours flat out, and its reference, with them idle."""
    load_percent: float
    """The rate, as a part of the tenant's Server rate."""


class TimedRun(Frozen):
    """When a job's timed run began and ended, in seconds on the wall clock of its first tenant."""

    began: float
    ended: float


RunOutcome = Literal["converged", "not converged", "diverged"]
Curve = tuple[tuple[float, float], ...]
"""Points in order of time: the seconds since the run's start, and a value."""


class Convergence(Frozen):
    """How one training run went on its way to a target quality."""

    outcome: RunOutcome
    """Each is a result, and none is a fault. A run has `not converged` if it used up its epochs."""
    seconds: float
    """From `run_start` to `run_stop`, whatever the outcome."""
    epochs: float | None
    """How many it had trained when it stopped. An imported log may not say."""
    measure: str
    """Of the quality, such as `top-1` or `BLEU`."""
    unit: Literal["%", ""]
    target: float | None
    quality: Curve = ()
    """At each evaluation."""
    loss: Curve = ()
    """The training loss, for as long as it was finite."""
    divergence: str | None = None
    """How it diverged, such as `the loss was not finite`."""
    scaling_factor: float | None = None
    """What MLPerf's review has multiplied a published time by."""
    needed_runs: int | None = 5
    """How many runs a result needs, if that is known: five of ours, or as many as MLPerf asks for."""

    @property
    def minutes(self) -> float:
        """The time that enters a result."""
        return self.seconds / 60 * (self.scaling_factor or 1)

    @property
    def best_quality(self) -> float | None:
        return max((value for _, value in self.quality), default=None)


BEST_EFFORT = "best effort"
"""The vGPU scheduler's policy on a host where none is set."""


class HostFacts(Frozen):
    """The settings of a tenant's physical host that bear on its speed.

    A fact that does not apply is None. So is one that could not be read, and `missing` then says why.
    """

    esxi_build: str | None = None
    """The version and build number, such as `8.0.3 build 24022510`."""
    vgpu_scheduler: str | None = None
    """The policy by which time-sliced vGPUs take turns: `best effort`, `equal share` or `fixed share`."""
    power_policy: str | None = None
    """ESXi's power policy, or Linux's CPU frequency governor."""
    tenant_numa_nodes: tuple[int, ...] | None = None
    """The host's NUMA nodes on which the tenant runs."""
    gpu_numa_node: int | None = None
    missing: dict[str, str] = {}
    vgpu_scheduler_option: str | None = None
    """The driver's option, such as `RmPVMRL=0x30001`, if it sets more than the policy: the length of a turn."""

    @property
    def scheduling(self) -> str | None:
        """The vGPU scheduler's policy with its option. Results that differ in it are never averaged."""
        if self.vgpu_scheduler_option is None:
            return self.vgpu_scheduler
        return f"{self.vgpu_scheduler} with {self.vgpu_scheduler_option}"


class Tenant(Frozen):
    """One share of the hardware, on one host."""

    name: str
    profile: str
    host: str
    vm: str | None = None
    cores: int | None = None
    memory_gb: int | None = None
    gpus: int = 1
    """How many of its profile it has."""
    share: float | None = None
    """Its part of the scenario's physical GPUs, or of the usable cores."""
    device: Device | None = None
    host_facts: HostFacts | None = None
    place: str | None = None
    """Its card, or on CPUs its host, if the run chose that among several. Cards of one model differ a little."""
    peer_hosts: tuple[str, ...] = ()
    """The alike hosts over which its series may go on, its own among them. Empty if there is no other."""
    sharing: Sharing | None = None
    """None if the device that `profile` names is its own."""


class ScenarioInfo(Frozen):
    """The scenario that a measurement belongs to."""

    name: str
    platform: str
    gpu: str | None = None
    gpus: int | None = None
    """Physical GPUs. None on CPUs."""
    until_percent: float | None = None
    """If rounds were added until its comparisons were decided, the tolerance within which they count as equal."""
    resolved: dict[str, Any] = {}


class WorkloadInfo(Frozen):
    """What a job ran."""

    model: str
    variant: str = ""
    """What the workload demands of the model, such as `99.9%` or `bound 20 ms`. A row's `variant` begins with it."""
    precision: str | None = None
    weights: str | None = None
    """The SHA-256 of the file that the model was made from."""
    dataset: str | None = None
    synthetic: bool = False
    sweep: dict[str, str] = {}
    """The settings that tell this point from the scenario's others."""
    fixed: dict[str, str] = {}
    """The settings that the scenario gave, and that were therefore not searched."""
    accuracy_target: float | None = None

    @property
    def title_suffix(self) -> str:
        """The variant and the swept settings, as in `99.9%, batch_size 8`."""
        parts = [self.variant] if self.variant else []
        parts += [f"{key} {value}" for key, value in self.sweep.items()]
        return ", ".join(parts)

    @property
    def title(self) -> str:
        return f"{self.model} ({self.title_suffix})" if self.title_suffix else self.model

    @property
    def point(self) -> tuple[object, ...]:
        """Equal for the jobs of one point of a sweep."""
        return self.model, self.variant, *self.sweep.items()


class Accuracy(Frozen):
    """A model's score in one precision."""

    metric: str
    """`top-1`, `F1`, or `AGREEMENT`, which is not accuracy."""
    percent: float
    fp32_percent: float | None = None
    """The score of the same weights in FP32."""
    samples: int | None = None


class JobRecord(Frozen):
    """One workload's result on one or more tenants.

    Its fields mean the same for every kind of work. What only one kind understands stands under that kind's name.
    """

    model_config = ConfigDict(extra="allow")

    kind: str
    tenants: tuple[str, ...]
    workload: WorkloadInfo
    metric: Metric | None = None
    """The headline, by which results are compared."""
    metrics: dict[str, NamedMetric] = {}
    """Further figures, by the name of their CSV column."""
    bounds: tuple[Bound, ...] = ()
    rate: ChosenRate | None = None
    hold: Hold | None = None
    facts: dict[str, str] = {}
    """How the job ran, in words, by names such as `serving` and `transport`."""
    provider: str | None = None
    """What computed. Results of different providers are never averaged."""
    ranks: int | None = None
    """The processes of a distributed job. Such jobs are compared by how they scale."""
    timed: TimedRun | None = None
    convergence: Convergence | None = None
    """Set by `with_convergence`."""
    checks: tuple[Check, ...] = ()
    accuracy: Accuracy | None = None
    telemetry: Telemetry | None = None
    disturbance: dict[str, Disturbance] = {}
    """By the name of each tenant that ended its timed run."""
    clock_offset_s: float | None = None
    """The tenant's wall clock minus the controller's."""
    versions: dict[str, str] = {}
    folder: str | None = None
    """Holds the job's logs, beside the record."""

    @property
    def details(self) -> Any:
        """What the record holds under its kind's name."""
        return (self.model_extra or {}).get(self.kind)

    def check_named(self, name: str) -> Check | None:
        """Its first check of this name, if it has one."""
        return next((check for check in self.checks if check.name == name), None)

    def with_details(self, details: object) -> Self:
        return self.model_copy(update={self.kind: details})

    def with_convergence(self, run: Convergence) -> Self:
        """The record of a run to a target quality. Only one that has converged gets a headline."""
        metrics = {}
        headline = None
        if run.outcome == "converged":
            headline = Metric(name="time to quality", unit="min", better="lower", value=run.minutes)
        if run.outcome == "converged" and run.epochs:
            metrics[EPOCHS_TO_TARGET] = NamedMetric(
                name="Epochs to target", unit="", better="lower", value=run.epochs, combine="mean"
            )
        if run.epochs:
            metrics[EPOCH_S] = NamedMetric(
                name="Each epoch", unit="s", better="lower", value=run.seconds / run.epochs, combine="mean"
            )
        return self.model_copy(update={"convergence": run, "metric": headline, "metrics": metrics | self.metrics})

    def with_checks(self, *checks: Check) -> Self:
        """The same record, with these checks after its own."""
        return self.model_copy(update={"checks": (*self.checks, *checks)})


class Origin(Frozen):
    """Where an imported result came from."""

    path: str
    digest: str
    """Of what its summary says."""
    round: str | None = None
    """MLPerf's round of submissions, such as `v4.1`."""
    submitter: str | None = None
    division: str | None = None
    system: dict[str, str] = {}
    """The system file's entries."""
    busy_neighbours: bool = False
    """The GPU's other slices ran other models."""


class Measurement(Frozen):
    """Jobs that ran at the same time, once."""

    format_version: int = FORMAT_VERSION
    id: str
    run: str
    series: str
    """Equal for measurements of one scenario, workload and ruleset on the same kind of device.

    A mode with rules of its own may have a branch of the series, named after a `/`.
    """
    purpose: Purpose
    mode: str
    repeat: int | None = None
    round_id: str | None = None
    """Equal for the repeats of all scenarios that were made in one round. Imports and older records have none."""
    started: datetime
    ended: datetime
    hardware: Hardware
    scenario: ScenarioInfo
    ruleset: str
    rules: dict[str, Any] = {}
    tenants: tuple[Tenant, ...]
    jobs: tuple[JobRecord, ...] = Field(min_length=1)
    checks: tuple[Check, ...] = ()
    origin: Origin | None = None
    vgpubench: str

    @property
    def kind(self) -> str:
        return self.jobs[0].kind

    @property
    def held_job(self) -> JobRecord | None:
        """In an isolation test, the job that is measured. The others only load it."""
        return next((job for job in self.jobs if job.hold is not None), None)

    @property
    def measured_jobs(self) -> tuple[JobRecord, ...]:
        """The jobs that it is about: the held one, or else all."""
        held_job = self.held_job
        return self.jobs if held_job is None else (held_job,)

    @property
    def pair(self) -> str | None:
        """In an isolation test, a name that it shares with the other measurement of its repeat."""
        return next((job.hold.pair for job in self.jobs if job.hold is not None), None)

    @property
    def place(self) -> str | None:
        return self.tenants[0].place if self.tenants else None

    @property
    def is_screening(self) -> bool:
        return self.round_id is not None and self.round_id.startswith(SCREENING)

    @property
    def base_series(self) -> str:
        """Its series without the branch. It is equal for all modes."""
        return self.series.partition("/")[0]


class Run(Frozen):
    """One `vgpubench run`: what was asked for."""

    format_version: int = FORMAT_VERSION
    id: str
    started: datetime
    scenarios: tuple[dict[str, Any], ...]
    overrides: dict[str, Any] = {}
    resumes: dict[str, str] = {}
    """For each of its scenarios that an earlier run began, the id of that run. Their repeats count together."""
    parallel: int | None = 1
    """The most scenarios that might run at once, or None for any number. Before there were lanes, it was 1."""
    exploration: dict[str, Any] | None = None
    """What `explore` was asked for. Such a run lists no scenarios, since it chooses them as it goes."""
    vgpubench: str
