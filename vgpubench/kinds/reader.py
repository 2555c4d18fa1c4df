"""What the store, the analysis and the reports may ask of a kind of work's records."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import ClassVar

from vgpubench.plugins import kind_module, kind_names
from vgpubench.schema.records import Accuracy, Bound, JobRecord, Measurement, Purpose, WorkloadInfo

SERVING = "serving"
"""The name of the fact, and of the condition, that says with which settings a model was served."""
TRANSPORT = "transport"
"""The name of the fact that says what carried the data between a distributed job's ranks."""
HUB_NAME = "hub name"
DATA_FILE = "data file"
"""The names of the facts that say where a user's model and its data came from."""
BOUND = "bound"
"""The name of the condition that says which limits on a latency applied, and at which percentiles."""
DURATION = "duration"
"""The name of the condition that says how long a timed run had to last."""
P99_MS = "p99_ms"
"""The key of the metric that holds the 99th percentile of a job's latency."""
TTFT_P99_MS = "ttft_p99_ms"
TPOT_P99_MS = "tpot_p99_ms"
"""The keys of the metrics that hold the 99th percentile of the time to the first token, and for each later one."""
REQUESTS_PER_S = "requests_per_s"
"""The key of the metric that counts requests, where the headline counts tokens."""
USER_TOKENS_PER_S = "user_tokens_per_s"
"""The key of the metric that holds the speed at which one reply arrives."""
TOKENS_PER_S = "tokens/s"
"""The unit of a headline that counts tokens."""
LATENCY = "latency"
FIRST_TOKEN = "TTFT"
EACH_TOKEN = "TPOT"
"""The names of the bounds on a whole answer, on its first token, and on each later one."""
P99_METRICS = {LATENCY: P99_MS, FIRST_TOKEN: TTFT_P99_MS, EACH_TOKEN: TPOT_P99_MS}
"""By the name of a bound, the key of the metric that holds the 99th percentile of what it bounds."""


class RecordReader:
    """How to read one kind's records. Each kind has an instance, named `READER`, in its module `reader`.

    The defaults suit a kind whose records say everything through their named metrics. They also serve for the
    records of a kind that is not installed.
    """

    titles: ClassVar[Mapping[str, str]] = {}
    """How reports spell its models and modes."""
    mode_order: ClassVar[tuple[str, ...]] = ()
    """The order of its modes in a report. Other modes follow by name."""
    verb: ClassVar[str] = "serves"
    """Completes a verdict such as "seven slices ... 5% more than the whole GPU"."""
    scaling_verb: ClassVar[str] = "run"
    """Completes a verdict such as "4 ranks ... 3.87 times as fast as 1"."""
    rate_unit: ClassVar[str] = "samples/s"
    """The unit of a job's chosen `rate`."""
    has_samples_per_joule: ClassVar[bool] = True
    """Whether its headline over the power fills that column. `tokens_per_joule` goes by the headline's unit."""
    lists_bounds: ClassVar[bool] = True
    """Whether reports give each of its bounds two columns: the limit, and what was measured."""
    compared_versions: ClassVar[Mapping[str, str]] = {}
    """The software whose version is a condition of a result: its title, by its key in a job's `versions`."""
    size_keys: ClassVar[tuple[str, ...]] = ()
    """The swept keys that change a distributed job's ranks. They are compared as scaling, and not as a sweep."""

    def read(self, job: JobRecord) -> JobRecord:
        """Check the details of a stored job. Raises `ValidationError` if they are damaged."""
        return job

    def with_shared_fields(self, job: JobRecord) -> JobRecord:
        """Derive the job's `metrics`, `bounds`, `rate`, `facts`, `provider` and `ranks` from its details."""
        return job

    def workload_as_named_today(self, measurement: Measurement, workload: WorkloadInfo) -> WorkloadInfo:
        """A stored job's workload, with what an earlier release left out and the record's scenario still tells."""
        return workload

    def conditions(self, measurement: Measurement, jobs: Sequence[JobRecord]) -> dict[str, str | None]:
        """Its own conditions that must be equal before two repeats are averaged. `jobs` run one workload."""
        conditions = {BOUND: shared_value(_in_words(self.applied_bounds(job)) for job in jobs)}
        for key, title in self.compared_versions.items():
            conditions[title] = shared_value(job.versions.get(key) for job in jobs)
        return conditions

    def applied_bounds(self, job: JobRecord) -> Sequence[Bound]:
        """The bounds by which the job was judged."""
        return job.bounds

    def settings(self, jobs: Sequence[JobRecord]) -> dict[str, str]:
        """The scenario's settings that are conditions too. The precision and the provider are so for every kind."""
        fixed = jobs[0].workload.fixed
        return {key: value for key, value in fixed.items() if key not in ("precision", "provider")}

    def is_outdated(self, measurement: Measurement) -> bool:
        """Whether the release that stored it computed something else under the same name. It is not added to."""
        return False

    def labels(self, job: JobRecord, accuracy: Accuracy | None) -> list[str]:
        """What every output must say of a result that we measured."""
        return []

    def service_name(self, workload: WorkloadInfo) -> str:
        """What a service calls a workload that we measured. Advice never mixes the results of two names."""
        if workload.accuracy_target:
            return f"{workload.model}-{workload.accuracy_target:g}"
        return workload.model

    def progress_text(self, job: JobRecord, purpose: Purpose) -> str:
        """What a job has found, in a few words for the progress lines."""
        if job.accuracy is not None:
            return f"{job.accuracy.metric} {job.accuracy.percent:.2f}%"
        if job.metric is not None:
            return f"{three_digits(job.metric.value)} {job.metric.unit}"
        return "done"


@cache
def reader_of(kind: str) -> RecordReader:
    """How to read the records of the kind with this name."""
    if kind not in kind_names():
        return RecordReader()
    reader: RecordReader = kind_module(kind, "reader").READER
    return reader


def three_digits(value: float) -> str:
    """A figure for a progress line, such as `0.0123`, `45.7` or `31,200`. One measurement supports no more digits."""
    rounded = Decimal(f"{value:.3g}")
    return f"{rounded:,f}" if abs(value) >= 10_000 else f"{rounded:f}"


def shared_value(values: Iterable[str | None]) -> str | None:
    """One condition's value over several jobs or tenants: each distinct value once, or None if none has one."""
    known = {value for value in values if value}
    return ", ".join(sorted(known)) or None


def _in_words(bounds: Sequence[Bound]) -> str:
    """Such as `p99 latency of 130 ms`."""
    return " and ".join(f"p{bound.percentile:g} {bound.name} of {bound.limit_ms:g} ms" for bound in bounds)
