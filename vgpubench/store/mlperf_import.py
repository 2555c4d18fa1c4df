"""Adds MLPerf's logs to a campaign."""

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from vgpubench._version import __version__
from vgpubench.errors import InputError
from vgpubench.kinds.common.loadgen_logs import (
    DETAIL,
    SUMMARY,
    DamagedLog,
    Log,
    detail_of,
    headline,
    loadgen_checks,
    read_logs,
)
from vgpubench.kinds.results import results_of
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import JobRecord, Measurement, Metric, Origin, WorkloadInfo
from vgpubench.store.campaign import Campaign, record_id
from vgpubench.store.mlperf_system import describe_system, read_accuracy, read_system
from vgpubench.store.mlperf_tree import Place

_UNKNOWN = "unknown"
_TOKENS = {"offline": "tokens per second", "server": "completed tokens per second"}


@dataclass(frozen=True)
class Found:
    record: Measurement
    files: dict[str, Path]
    """By the name under which each is kept."""


def read_places(places: Sequence[Place], warn: Callable[[str], None]) -> list[Found]:
    @cache
    def system_of(file: Path | None) -> dict[str, str]:
        try:
            return read_system(file) if file else {}
        except InputError as error:
            warn(f"{error} Its results are imported without their GPU count.")
            return {}

    found = []
    for place in places:
        try:
            log = read_logs(place.summary)
            if "accuracy" not in log.fields.get("mode", "").lower():
                found.append(_read(place, log, system_of(place.system_file), warn))
        except DamagedLog as damage:
            warn(f"{place.summary} is left out: {damage}.")
    return found


def add_new(campaign: Campaign, found: Sequence[Found]) -> int:
    """Returns how many were not there before."""
    with campaign.locked():
        known = {key for record in campaign.read().measurements if record.origin for key in _keys(record)}
        first = number = campaign.next_number("measurements")
        for one in found:
            record, keys = one.record, _keys(one.record)
            if keys[record.jobs[0].workload.model == _UNKNOWN] in known:
                continue
            known.update(keys)
            name = record_id(number, record.scenario.name, record.jobs[0].workload.model, record.mode, "imported")
            with campaign.draft() as folder:
                (folder / "logs").mkdir()
                for kept, file in one.files.items():
                    shutil.copyfile(file, folder / "logs" / kept)
                campaign.commit(folder, record.model_copy(update={"id": name}))
            number += 1
    return number - first


def _keys(record: Measurement) -> tuple[object, object]:
    """One log may be published under two models. A log that names no model is known by its content alone."""
    assert record.origin is not None
    return (record.scenario.name, record.jobs[0].workload.model, record.origin.digest), record.origin.digest


def _read(place: Place, log: Log, system: dict[str, str], warn: Callable[[str], None]) -> Found:
    if place.round is None and log.version and place.system:
        place = replace(place, round=f"v{log.version}")
    if (metric := official_headline(log, place.round)) is None:
        raise DamagedLog("it has no headline figure")
    name = place.system or place.shown.rpartition("/")[0] or place.summary.absolute().parent.name or _UNKNOWN
    scenario, tenants = describe_system(name, system)
    try:
        accuracy = read_accuracy(place.accuracy_file) if place.accuracy_file else None
    except InputError as error:
        warn(f"{error} Its result is imported without accuracy.")
        place, accuracy = replace(place, accuracy_file=None), None
    workload = WorkloadInfo(model=place.model or _UNKNOWN, variant="interactive" if place.interactive else "")
    origin = Origin(
        path=place.shown,
        digest=fingerprint(log.fields),
        round=place.round,
        submitter=place.submitter or system.get("submitter"),
        division=place.division or system.get("division"),
        system=system,
        busy_neighbours="heteromultiuse" in name.lower(),
    )
    job = JobRecord(
        kind="inference",
        tenants=tuple(tenant.name for tenant in tenants),
        workload=workload,
        metric=metric,
        checks=tuple(loadgen_checks(log.result)),
        accuracy=accuracy,
        folder="logs",
    )
    job = results_of(job.kind).with_named_metrics(job.with_details({"loadgen": log.result}))
    now = datetime.now(UTC)
    # Logs are repeats of each other only if their system and model are known to be the same.
    stands_alone = () if place.system and place.model else (origin.digest,)
    record = Measurement(
        id="",
        run="import",
        series=fingerprint(name, workload, origin.round, origin.submitter, origin.division, *stands_alone),
        purpose="result",
        mode=log.mode,
        started=datetime.fromtimestamp(log.result.began, UTC) if log.result.began else now,
        ended=datetime.fromtimestamp(log.result.ended, UTC) if log.result.ended else now,
        hardware="cpu" if system.get("accelerators_per_node") == "0" else "gpu",
        scenario=scenario,
        ruleset=f"mlperf-{place.round}" if place.round else _UNKNOWN,
        tenants=tenants,
        jobs=(job,),
        origin=origin,
        vgpubench=__version__,
    )
    files = {SUMMARY: place.summary, DETAIL: detail_of(place.summary)}
    files |= {"system.json": place.system_file if system else None, "accuracy.txt": place.accuracy_file}
    return Found(record, {kept: file for kept, file in files.items() if file})


def official_headline(log: Log, round: str | None) -> Metric | None:
    """Without a round, the log itself shows which figure its LoadGen put first."""
    version = tuple(map(int, re.findall(r"[0-9]+", round))) if round else None
    for label in (_TOKENS[log.mode], f"{_TOKENS[log.mode]} (inferred)") if log.mode in _TOKENS else ():
        if (value := log.number(label)) is not None and (version is None or version >= (4, 1) or "(" not in label):
            return Metric(name=label, unit="tokens/s", better="higher", value=value)
    if log.mode == "multi-stream":
        if (estimate_ms := log.early_stopping_ms(99)) is not None:
            return Metric(name="early-stopping p99 latency", unit="ms", better="lower", value=estimate_ms)
        streams = log.number("samples per query") if version is None or version < (2, 0) else None
        return (
            Metric(name="samples per query", unit="samples/query", better="higher", value=streams) if streams else None
        )
    rates = [label for label in log.fields if label in ("scheduled samples per second", "completed samples per second")]
    completed = version >= (4, 1) if version else rates[:1] == ["completed samples per second"]
    stopped_early = version >= (2, 0) if version else log.result.early_stopping_p90_ms is not None
    if stopped_early and log.result.early_stopping_p90_ms is None and not log.result.valid:
        stopped_early = False  # too few queries for an estimate
    return headline(
        log.mode, log.result, "completed" if completed else "scheduled", "early-stopping" if stopped_early else "p90"
    )
