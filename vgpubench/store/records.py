"""Opens a stored measurement of any format version."""

from typing import Any

from vgpubench.kinds.reader import reader_of
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.records import Measurement

_FIRST_FORMAT_WITH_KINDS = 3
_WORDS_FOR_NO_MEMORY = ("out of memory", "killed by signal 9")
"""In formats 1 and 2, a failed check had no cause, and these words in its detail marked a lack of memory."""


def open_measurement(stored: dict[str, Any]) -> Measurement:
    """Check a record, and give an older one the fields that it lacks. Raises `ValidationError` if it is damaged."""
    is_older = stored["format_version"] < _FIRST_FORMAT_WITH_KINDS
    if is_older:
        stored = _with_kinds(stored)
    measurement = Measurement.model_validate(stored)
    jobs = []
    for job in measurement.jobs:
        reader = reader_of(job.kind)
        workload = reader.workload_as_named_today(measurement, job.workload)
        checked = reader.read(job).model_copy(update={"workload": workload})
        if is_older:
            checked = reader.with_shared_fields(checked).model_copy(update={"checks": _with_causes(job.checks)})
        jobs.append(checked)
    checks = _with_causes(measurement.checks) if is_older else measurement.checks
    return measurement.model_copy(update={"jobs": tuple(jobs), "checks": checks})


def _with_causes(checks: tuple[Check, ...]) -> tuple[Check, ...]:
    """Give the checks of formats 1 and 2 the cause that keeps their measurement's status."""
    with_causes = []
    for check in checks:
        if check.outcome == "fail" and any(words in check.detail for words in _WORDS_FOR_NO_MEMORY):
            check = check.model_copy(update={"cause": Cause.OUT_OF_MEMORY})
        with_causes.append(check)
    return tuple(with_causes)


def _with_kinds(stored: dict[str, Any]) -> dict[str, Any]:
    """Name each job's kind. Formats 1 and 2 had two kinds, and told them apart by the mode."""
    jobs = stored.get("jobs")
    if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
        return stored  # validation names the damage
    kind = "training" if stored.get("mode") == "training" else "inference"
    return stored | {"jobs": [job | {"kind": kind} for job in jobs]}
