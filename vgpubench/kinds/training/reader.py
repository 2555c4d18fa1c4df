"""How the records of training jobs are read."""

from collections.abc import Sequence

from vgpubench.kinds.reader import DURATION, TRANSPORT, RecordReader, shared_value
from vgpubench.kinds.training.details import TrainingDetails
from vgpubench.kinds.training.runner.job import TrainingResult
from vgpubench.schema.records import Accuracy, JobRecord, Measurement, NamedMetric


class TrainingReader(RecordReader):
    """Reads the records of training jobs."""

    titles = {
        "resnet50": "ResNet50",
        "transformer-base": "Transformer base",
        "transformer-big": "Transformer big",
    }
    verb = "trains on"
    scaling_verb = "train"
    compared_versions = {"torch": "PyTorch"}
    size_keys = ("nodes", "ranks")

    def read(self, job: JobRecord) -> JobRecord:
        return job.with_details(TrainingDetails.model_validate(job.details))

    def with_shared_fields(self, job: JobRecord) -> JobRecord:
        details = TrainingDetails.model_validate(job.details)
        shared_fields = {
            "metrics": job.metrics | (_waiting_metrics(details.result) if details.result else {}),
            "facts": {TRANSPORT: details.transport} if details.transport else {},
            "ranks": details.ranks,
        }
        return job.model_copy(update=shared_fields)

    def conditions(self, measurement: Measurement, jobs: Sequence[JobRecord]) -> dict[str, str | None]:
        durations = []
        for job in jobs:
            settings = TrainingDetails.model_validate(job.details).settings
            if settings is not None:
                durations.append(f"{settings.min_duration_s:g} s and {settings.min_steps} steps")
        return super().conditions(measurement, jobs) | {DURATION: shared_value(durations)}

    def labels(self, job: JobRecord, accuracy: Accuracy | None) -> list[str]:
        return ["training throughput, not an MLPerf result"]


READER = TrainingReader()


def _waiting_metrics(result: TrainingResult) -> dict[str, NamedMetric]:
    """The parts of the timed run in which the ranks did not compute."""

    def share(name: str, waiting_s: float) -> NamedMetric:
        return NamedMetric(name=name, unit="share", better="lower", value=waiting_s / result.seconds, combine="mean")

    return {
        "data_share": share("Waiting for data", result.data_s),
        "communication_share": share("Waiting for gradients", result.communication_s),
    }
