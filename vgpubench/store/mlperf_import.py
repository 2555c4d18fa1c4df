"""Turns MLPerf's logs into measurements, and adds them to a campaign."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from vgpubench._version import __version__
from vgpubench.errors import InputError
from vgpubench.kinds.common.loadgen_logs import DETAIL, SUMMARY, DamagedLog, Log, detail_of, loadgen_checks, read_logs
from vgpubench.kinds.reader import reader_of
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.records import Accuracy, JobRecord, Measurement, Metric, Origin, WorkloadInfo
from vgpubench.store.campaign import Campaign, record_id
from vgpubench.store.mlperf_accuracy import read_accuracy
from vgpubench.store.mlperf_headline import official_headline
from vgpubench.store.mlperf_system import describe_system, disagreement, read_system
from vgpubench.store.mlperf_tree import Place

Warn = Callable[[str], None]

UNKNOWN = "unknown"
LOGS_FOLDER = "logs"


@dataclass(frozen=True)
class ImportedResult:
    """A measurement that was read from MLPerf's logs, and the files to keep beside it. It has no id yet."""

    record: Measurement
    files: dict[str, Path]
    """By the name under which each is kept."""


def read_places(places: Sequence[Place], warn: Warn) -> list[ImportedResult]:
    """Read each performance run. A damaged log is left out with a warning, and an accuracy run without one."""
    systems = SystemFiles(warn)
    results = []
    for place in places:
        try:
            log = read_logs(place.summary)
            is_accuracy_run = "accuracy" in log.fields.get("mode", "").lower()
            if not is_accuracy_run:
                results.append(_read_result(place, log, systems.read(place.system_file), warn))
        except DamagedLog as damage:
            warn(f"{place.summary} is left out: {damage}.")
    return results


def add_new(campaign: Campaign, results: Sequence[ImportedResult]) -> int:
    """Add the results that the campaign does not have yet, and return how many those were."""
    with campaign.locked():
        known = _KnownLogs()
        for record in campaign.read().measurements:
            if record.origin is not None:
                known.add(record)
        first_number = campaign.next_number("measurements")
        added = 0
        for result in results:
            if not known.has(result.record):
                _store(campaign, result, first_number + added)
                known.add(result.record)
                added += 1
    return added


class SystemFiles:
    """Reads each system file once, so that a damaged one gives one warning however many results it has."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._entries: dict[Path, dict[str, str]] = {}

    def read(self, file: Path | None) -> dict[str, str]:
        """The file's entries. Empty if there is no file, or if it is damaged."""
        if file is None:
            return {}
        if file not in self._entries:
            try:
                self._entries[file] = read_system(file)
            except InputError as error:
                self._warn(f"{error} Its results are imported without their GPU count.")
                self._entries[file] = {}
            for check in system_checks(file.stem, self._entries[file]):
                self._warn(f"{check.detail}.")
        return self._entries[file]


def system_checks(name: str, system: dict[str, str]) -> list[Check]:
    """A warning to keep with each of a system's results, if its name and its file disagree."""
    detail = disagreement(name, system)
    return [] if detail is None else [Check(name="system file", outcome="warn", detail=detail)]


class _KnownLogs:
    """The logs that a campaign has imported.

    One log may be published under two models, and is then two results. A log that names no model is known by its
    content alone.
    """

    def __init__(self) -> None:
        self._systems_and_models: dict[str, set[tuple[str, str]]] = {}
        """By a log's digest, the names under which it was imported."""

    def add(self, record: Measurement) -> None:
        names = self._systems_and_models.setdefault(_digest_of(record), set())
        names.add((record.scenario.name, _model_of(record)))

    def has(self, record: Measurement) -> bool:
        names = self._systems_and_models.get(_digest_of(record), set())
        if _model_of(record) == UNKNOWN:
            return bool(names)
        return (record.scenario.name, _model_of(record)) in names


def _digest_of(record: Measurement) -> str:
    assert record.origin is not None
    return record.origin.digest


def _model_of(record: Measurement) -> str:
    return record.jobs[0].workload.model


def _store(campaign: Campaign, result: ImportedResult, number: int) -> None:
    record = result.record
    identifier = record_id(number, record.scenario.name, _model_of(record), record.mode, "imported")
    with campaign.draft() as draft:
        (draft / LOGS_FOLDER).mkdir()
        for name, file in result.files.items():
            shutil.copyfile(file, draft / LOGS_FOLDER / name)
        campaign.commit(draft, record.model_copy(update={"id": identifier}))


def _read_result(place: Place, log: Log, system: dict[str, str], warn: Warn) -> ImportedResult:
    if place.round is None and place.system and log.version:
        place = replace(place, round=f"v{log.version}")  # LoadGen's version is the round's
    metric = official_headline(log, place.round)
    if metric is None:
        raise DamagedLog("it has no headline figure")

    files = {SUMMARY: place.summary}
    detail = detail_of(place.summary)
    if detail is not None:
        files[DETAIL] = detail
    if system and place.system_file is not None:
        files["system.json"] = place.system_file
    accuracy = None
    if place.accuracy_file is not None:
        try:
            accuracy = read_accuracy(place.accuracy_file)
            files["accuracy.txt"] = place.accuracy_file
        except InputError as error:
            warn(f"{error} Its result is imported without accuracy.")
    return ImportedResult(_measurement(place, log, system, metric, accuracy), files)


def _measurement(
    place: Place, log: Log, system: dict[str, str], metric: Metric, accuracy: Accuracy | None
) -> Measurement:
    system_name = _system_name(place)
    scenario, tenants = describe_system(system_name, system)
    workload = WorkloadInfo(model=place.model or UNKNOWN, variant="interactive" if place.interactive else "")
    origin = Origin(
        path=place.portable_path,
        digest=fingerprint(log.fields),
        round=place.round,
        submitter=place.submitter or system.get("submitter"),
        division=place.division or system.get("division"),
        system=system,
        busy_neighbours="heteromultiuse" in system_name.lower(),  # NVIDIA's name for a slice beside loaded ones
    )
    kind, details = _kind_and_details(log)
    job = JobRecord(
        kind=kind,
        tenants=tuple(tenant.name for tenant in tenants),
        workload=workload,
        metric=metric,
        checks=tuple(loadgen_checks(log.result)),
        accuracy=accuracy,
        folder=LOGS_FOLDER,
    )
    reader = reader_of(kind)
    job = reader.read(job.with_details(details))  # gives the other details their defaults
    job = reader.with_shared_fields(job)

    series_key = [system_name, workload, origin.round, origin.submitter, origin.division]
    if not (place.system and place.model):
        series_key.append(origin.digest)  # logs are repeats only if their system and model are known to be the same
    now = datetime.now(UTC)
    return Measurement(
        id="",
        run="import",
        series=fingerprint(*series_key),
        purpose="result",
        mode=log.mode,
        started=datetime.fromtimestamp(log.result.began, UTC) if log.result.began else now,
        ended=datetime.fromtimestamp(log.result.ended, UTC) if log.result.ended else now,
        hardware="cpu" if system.get("accelerators_per_node") == "0" else "gpu",
        scenario=scenario,
        ruleset=f"mlperf-{place.round}" if place.round else UNKNOWN,
        tenants=tenants,
        jobs=(job,),
        checks=tuple(system_checks(system_name, system)),
        origin=origin,
        vgpubench=__version__,
    )


def _kind_and_details(log: Log) -> tuple[str, dict[str, object]]:
    """The kind of work whose record holds this log. GPT-J's counts no tokens and has one bound, so it is inference."""
    if log.result.tokens_per_s is None:
        return "inference", {"loadgen": log.result}
    return "llm", {"loadgen": log.result, "logged_bounds": log.token_bounds}


def _system_name(place: Place) -> str:
    """The system's name, or for a log outside MLPerf's layout its folder's."""
    folder_below_root = place.portable_path.rpartition("/")[0]
    own_folder = place.summary.absolute().parent.name
    return place.system or folder_below_root or own_folder or UNKNOWN
