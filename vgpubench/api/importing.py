"""From MLPerf's logs to a campaign."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.progress import Progress
from vgpubench.schema.counting import assess
from vgpubench.store.campaign import Campaign
from vgpubench.store.mlperf_import import add_new, read_places
from vgpubench.store.mlperf_training import find_training_runs, read_training_runs
from vgpubench.store.mlperf_tree import Place, find_summaries, locate


def import_results(path: Path, results: Path | None, name: str | None, model: str | None, progress: Progress) -> str:
    """Add the MLPerf results under `path` to a campaign, and say in a sentence what was added and what was not.

    `name` and `model` replace the system and the model that a log's path gives.
    """
    summaries, other_runs = find_summaries(path)
    training_runs = _renamed(find_training_runs(path), name, model, path)
    if training_runs and path.is_file():
        summaries = []
    places = _renamed([locate(summary, path) for summary in summaries], name, model, path)
    imported = read_places(places, progress.warn) + read_training_runs(training_runs, progress.warn)
    if not imported:
        problem = (
            f"{path} holds no readable MLPerf result: no mlperf_log_summary.txt of a performance run, "
            "and no result_N.txt of a training run."
        )
        if other_runs:
            problem += f" Its {other_runs} ranging, accuracy or compliance runs are not results."
        raise InputError(problem)
    if any(place.model is None for place in places):
        progress.warn("a log outside MLPerf's folder layout names no system or model. --name and --model give them.")

    campaign = _campaign_to_add_to(results)
    added = add_new(campaign, imported)
    assessments = assess(log.record for log in imported)
    invalid = [assessment for assessment in assessments if not assessment.counts]
    other_counts = {
        "already there": len(imported) - added,
        "INVALID or with errors, kept out of ratios": len(invalid),
        "ranging, accuracy or compliance runs skipped": other_runs,
        "left out": len(places) + len(training_runs) - len(imported),
    }
    what = "training runs" if added and not places else "results"
    parts = [f"Added {added} {what} to {campaign.folder}"]
    parts += [f"{count} {what}" for what, count in other_counts.items() if count]
    return "; ".join(parts) + "."


def _renamed(places: Sequence[Place], name: str | None, model: str | None, path: Path) -> list[Place]:
    """The logs' places under the names that the user gave, which must not merge several systems or models."""
    systems = {place.system for place in places}
    if name and len(systems) > 1:
        raise InputError(f"--name would merge the {len(systems)} in {path}. Import one at a time.")
    models = {place.model for place in places}
    if model and len(models) > 1:
        raise InputError(f"--model would merge the {len(models)} in {path}. Import one at a time.")
    return [replace(place, system=name or place.system, model=model or place.model) for place in places]


def _campaign_to_add_to(results: Path | None) -> Campaign:
    """The named campaign, or else the newest, or else a new one."""
    newest = Campaign.newest() if results is None else None
    return newest or Campaign.for_writing(results)
