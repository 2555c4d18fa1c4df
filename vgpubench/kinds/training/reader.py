"""How the records of training jobs are read."""

from collections.abc import Sequence

from vgpubench.kinds.reader import DURATION, TRANSPORT, RecordReader, shared_value
from vgpubench.kinds.training.details import TrainingDetails
from vgpubench.kinds.training.recipes import in_words
from vgpubench.kinds.training.runner.job import BLEU_CASED, BLEU_UNCASED, TOP_1, TRAINING, QualityResult, TrainingResult
from vgpubench.schema.records import TIME_TO_QUALITY, Accuracy, JobRecord, Measurement, NamedMetric, Purpose

_SCORES = {TOP_1: ("Top-1", "%"), BLEU_CASED: ("BLEU, cased", ""), BLEU_UNCASED: ("BLEU, uncased", "")}
"""The name and the unit of each score."""


class TrainingReader(RecordReader):
    """Reads the records of training jobs."""

    titles = {
        "resnet50": "ResNet50",
        "transformer-base": "Transformer base",
        "transformer-big": "Transformer big",
        "resnet8": "ResNet8",
        "transformer-small": "Transformer small",
    }
    mode_order = (TRAINING, TIME_TO_QUALITY)
    verb = "trains on"
    scaling_verb = "train"
    compared_versions = {"torch": "PyTorch"}
    size_keys = ("nodes", "ranks")

    def read(self, job: JobRecord) -> JobRecord:
        return job.with_details(TrainingDetails.model_validate(job.details))

    def with_shared_fields(self, job: JobRecord) -> JobRecord:
        details = TrainingDetails.model_validate(job.details)
        facts = {}
        if details.transport:
            facts[TRANSPORT] = details.transport
        if details.settings and details.settings.recipe:
            facts["recipe"] = in_words(details.settings.recipe)
        metrics = job.metrics | _further_metrics(details)
        return job.model_copy(update={"metrics": metrics, "facts": facts, "ranks": details.ranks})

    def conditions(self, measurement: Measurement, jobs: Sequence[JobRecord]) -> dict[str, str | None]:
        durations = []
        for job in jobs:
            settings = TrainingDetails.model_validate(job.details).settings
            if settings is not None and settings.recipe is None:
                durations.append(f"{settings.min_duration_s:g} s and {settings.min_steps} steps")
        return super().conditions(measurement, jobs) | {DURATION: shared_value(durations)}

    def labels(self, job: JobRecord, accuracy: Accuracy | None) -> list[str]:
        settings = TrainingDetails.model_validate(job.details).settings
        if settings is not None and settings.recipe is not None:
            return ["time to quality, not an MLPerf result"]
        return ["training throughput, not an MLPerf result"]

    def progress_text(self, job: JobRecord, purpose: Purpose) -> str:
        run = job.convergence
        if run is None:
            return super().progress_text(job, purpose)
        epochs = "1 epoch" if run.epochs == 1 else f"{run.epochs:.3g} epochs"
        length = f"{run.seconds:.3g} s" if run.seconds < 120 else f"{run.seconds / 60:,.1f} min"
        return f"{run.outcome} after {epochs} and {length}"


READER = TrainingReader()


def _further_metrics(details: TrainingDetails) -> dict[str, NamedMetric]:
    result = details.result
    if result is None:
        return {}
    metrics = {
        "data_share": _share("Waiting for data", result.data_s, result),
        "communication_share": _share("Waiting for gradients", result.communication_s, result),
    }
    if result.quality is not None:
        metrics["evaluation_share"] = _share("Evaluating", result.quality.evaluation_s, result)
        metrics |= _scores(result.quality)
    if result.all_reduce_gb_s is not None:
        metrics["all_reduce_gb_s"] = NamedMetric(
            name="All-reduce", unit="GB/s", better="higher", value=result.all_reduce_gb_s, combine="mean"
        )
    settings = details.settings
    reads_images_on_the_clock = settings and settings.images and (settings.cold_page_cache or settings.recipe)
    if reads_images_on_the_clock and result.storage_bytes:
        read_mb_s = result.storage_bytes / result.seconds / 1e6
        metrics["storage_mb_s"] = NamedMetric(
            name="Read from storage", unit="MB/s", better="higher", value=read_mb_s, combine="sum"
        )
    return metrics


def _share(name: str, part_s: float, result: TrainingResult) -> NamedMetric:
    """A part of the timed run in which the ranks did not train."""
    return NamedMetric(name=name, unit="share", better="lower", value=part_s / result.seconds, combine="mean")


def _scores(quality: QualityResult) -> dict[str, NamedMetric]:
    metrics = {}
    for key, (name, unit) in _SCORES.items():
        if key in quality.scores:
            metrics[key] = NamedMetric(name=name, unit=unit, better="higher", value=quality.scores[key], combine="mean")
    return metrics
