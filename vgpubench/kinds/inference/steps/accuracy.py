"""A measurement that scores a model's answers through LoadGen's accuracy mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.inference.details import InferenceDetails
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.samples import Dataset
from vgpubench.kinds.inference.models.scoring import agreement, read_answers
from vgpubench.kinds.inference.reader import READER
from vgpubench.kinds.inference.runner.job import InferenceJob
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import ACCURACY_TARGET, AGREEMENT, Accuracy, JobRecord

_PLAUSIBLE_PERCENT = 20
"""A target is relative to the FP32 score, so a broken model would meet it. Working ones score 75 to 94."""


@dataclass(frozen=True)
class Fp32Scoring:
    """The accuracy run with which another precision is compared."""

    job: JobRecord
    folder: Path
    """Of its measurement."""


@dataclass(frozen=True, kw_only=True)
class AccuracyStep(Step):
    """Scores one workload in one precision, on one tenant."""

    workload: TritonWorkload
    data: Dataset
    fp32: Fp32Scoring | None
    """None if this is the FP32 run."""

    @property
    def tenants(self) -> list[ReadyTenant]:
        return [self.workload.tenant]

    def write_jobs(self, measurement_id: str) -> list[Job]:
        return [self.workload.job(self.workload.accuracy(), measurement_id, restart=False)]

    def judge(self, ended: Sequence[EndedJob]) -> list[JobRecord]:
        (ended_job,) = ended
        job: InferenceJob = ended_job.job.details
        details = InferenceDetails(settings=job.loadgen, serving=job.serving, provider=job.provider)
        record = self._scored_record(ended_job).with_details(details)
        return [READER.with_shared_fields(record)]

    def _scored_record(self, ended: EndedJob) -> JobRecord:
        prepared = self.workload.prepared
        info = prepared.info
        try:
            answers = read_answers(ended.folder, prepared.samples.count)
        except ValueError as error:
            return ended.record(InferenceWorkload.KIND, info, f"LoadGen's accuracy log is damaged: {error}")
        accuracy = self._score(answers)
        record = ended.record(InferenceWorkload.KIND, info).model_copy(update={"accuracy": accuracy})
        return record.with_checks(*accuracy_checks(accuracy, info.precision, info.accuracy_target))

    def _score(self, answers: Sequence[bytes]) -> Accuracy | None:
        """Score against the labels, or without labels, against the answers in FP32."""
        if self.data.metric is not None:
            percent = self.data.score(answers)
            fp32_accuracy = self.fp32.job.accuracy if self.fp32 else None
            fp32_percent = fp32_accuracy.percent if fp32_accuracy else percent
            return Accuracy(metric=self.data.metric, percent=percent, fp32_percent=fp32_percent, samples=len(answers))
        if self.fp32 is None:
            return None  # the answers of this run are the ones that others are compared with

        logs = self.fp32.folder / str(self.fp32.job.folder)
        try:
            fp32_answers = read_answers(logs, len(answers))
            percent = agreement(self.workload.prepared.metadata, answers, fp32_answers)
        except ValueError as error:
            raise VgpubenchError(f"The accuracy log in {logs} is damaged: {error}. Remove {logs.parent}.") from error
        return Accuracy(metric=AGREEMENT, percent=percent, samples=len(answers))


def accuracy_checks(accuracy: Accuracy | None, precision: str | None, target: float | None) -> list[Check]:
    """Judge a score on labelled data. `target` is in percent of the FP32 score."""
    if accuracy is None or accuracy.fp32_percent is None:
        return []
    if accuracy.fp32_percent < _PLAUSIBLE_PERCENT:
        finding = f"{accuracy.metric} is only {accuracy.fp32_percent:.2f}% in FP32"
        detail = f"{finding}, so the model or its labels are broken"
        return [Check(name=ACCURACY_TARGET, outcome="fail" if target else "warn", detail=detail)]
    if target is None:
        return []
    finding = f"{accuracy.metric} is {accuracy.percent:.2f}% in {precision}"
    needed = f"{target:g}% of FP32's {accuracy.fp32_percent:.2f}%"
    is_met = accuracy.percent >= accuracy.fp32_percent * target / 100
    return [Check.that(ACCURACY_TARGET, is_met, f"{finding}, below {needed}", f"{finding}, at least {needed}")]
