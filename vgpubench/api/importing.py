"""From MLPerf's logs to a campaign."""

from dataclasses import replace
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.progress import Progress
from vgpubench.schema.counting import failures
from vgpubench.store.campaign import Campaign
from vgpubench.store.mlperf_import import add_new, read_places
from vgpubench.store.mlperf_tree import find_summaries, locate


def import_results(path: Path, results: Path | None, name: str | None, model: str | None, progress: Progress) -> str:
    summaries, others = find_summaries(path)
    places = [locate(summary, path) for summary in summaries]
    for flag, given, found in (
        ("--name", name, {p.system for p in places}),
        ("--model", model, {p.model for p in places}),
    ):
        if given and len(found) > 1:
            raise InputError(f"{flag} would merge the {len(found)} in {path}. Import one at a time.")
    places = [replace(place, system=name or place.system, model=model or place.model) for place in places]
    if not (read := read_places(places, progress.warn)):
        skipped = f" Its {others} ranging, accuracy or compliance runs are not results." if others else ""
        raise InputError(
            f"{path} holds no readable MLPerf result: no mlperf_log_summary.txt of a performance run.{skipped}"
        )
    if any(place.model is None for place in places):
        progress.warn("a log outside MLPerf's folder layout names no system or model. --name and --model give them.")
    campaign = (None if results else Campaign.newest()) or Campaign.for_writing(results)
    added = add_new(campaign, read)
    counts = {
        "already there": len(read) - added,
        "INVALID or with errors, kept out of ratios": sum(bool(failures(one.record)) for one in read),
        "ranging, accuracy or compliance runs skipped": others,
        "left out": len(places) - len(read),
    }
    return (
        "; ".join([f"Added {added} results to {campaign.folder}", *(f"{n} {what}" for what, n in counts.items() if n)])
        + "."
    )
