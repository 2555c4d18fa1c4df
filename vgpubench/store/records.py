"""Opens a stored measurement of any format version."""

from typing import Any

from vgpubench.kinds.reader import reader_of
from vgpubench.schema.records import Measurement

_FIRST_FORMAT_WITH_KINDS = 3


def open_measurement(stored: dict[str, Any]) -> Measurement:
    """Check a record, and give an older one the fields that it lacks. Raises `ValidationError` if it is damaged."""
    is_older = stored["format_version"] < _FIRST_FORMAT_WITH_KINDS
    if is_older:
        stored = _with_kinds(stored)
    measurement = Measurement.model_validate(stored)
    jobs = []
    for job in measurement.jobs:
        reader = reader_of(job.kind)
        checked = reader.read(job)
        jobs.append(reader.with_shared_fields(checked) if is_older else checked)
    return measurement.model_copy(update={"jobs": tuple(jobs)})


def _with_kinds(stored: dict[str, Any]) -> dict[str, Any]:
    """Name each job's kind. Formats 1 and 2 had two kinds, and told them apart by the mode."""
    jobs = stored.get("jobs")
    if not isinstance(jobs, list) or not all(isinstance(job, dict) for job in jobs):
        return stored  # validation names the damage
    kind = "training" if stored.get("mode") == "training" else "inference"
    return stored | {"jobs": [job | {"kind": kind} for job in jobs]}
