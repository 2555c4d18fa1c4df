"""Matches a result with a point of a baseline that was measured as a sweep."""

from vgpubench.analysis.result import Result

MATCHED_AS_CONDITIONS = ("dataset", "precision", "provider")
"""A result has a value of these even if its scenario gives none, and the nearest baseline shares it."""


def unmatched_settings(result: Result, baseline: Result) -> dict[str, str]:
    """The baseline's swept settings that the result does not hold at the same value."""
    workload = result.subject.workload
    own_settings = workload.fixed | workload.sweep
    ignored = (*MATCHED_AS_CONDITIONS, *result.reader.size_keys)
    unmatched = {}
    for key, value in baseline.subject.workload.sweep.items():
        if key not in ignored and own_settings.get(key) != value:
            unmatched[key] = value
    return unmatched
