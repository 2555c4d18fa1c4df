"""Finds MLPerf Training's runs, and turns each into a measurement. The analysis makes the official figure of them.

A results repository is laid out like this:

    <round>/<submitter>/systems/<system>.json
    <round>/<submitter>/results/<system>/<benchmark>/result_<number>.txt
    <round>/<submitter>/results/<system>/<benchmark>/scaling.json
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from vgpubench._version import __version__
from vgpubench.errors import InputError
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.records import TIME_TO_QUALITY, Convergence, Curve, JobRecord, Measurement, Origin, WorkloadInfo
from vgpubench.store.mlperf_import import LOGS_FOLDER, UNKNOWN, ImportedResult, SystemFiles, Warn, system_checks
from vgpubench.store.mlperf_system import describe_system
from vgpubench.store.mlperf_training_log import TrainingLog, is_training_log, read_training_log
from vgpubench.store.mlperf_training_rules import Benchmark, benchmark_named
from vgpubench.store.mlperf_tree import Place, absolute_path, files_below, find_in_any_case, round_above
from vgpubench.text import read_text

_KIND = "training"
_RUN_NAME = re.compile(r"result_.*[0-9].*\.txt", re.IGNORECASE)
_SCALING_FILE = "scaling.json"
_MAX_SCALING_BYTES = 64 * 1024
_MAX_SCALING_FACTOR = 100
_OUR_NAMES = {"resnet": "resnet50"}


def find_training_runs(path: Path) -> list[Place]:
    """The log that the path names, or those below it, each with what its path says."""
    if path.is_file():
        return [_locate(path)] if is_training_log(path) else []
    return [_locate(file) for file in files_below(path) if _RUN_NAME.fullmatch(file.name)]


def read_training_runs(places: Sequence[Place], warn: Warn) -> list[ImportedResult]:
    """Read the runs. Those of one folder make one result. A damaged file is left out with a warning."""
    by_folder = defaultdict(list)
    for place in places:
        by_folder[place.summary.parent].append(place)
    systems = SystemFiles(warn)
    results = []
    for folder, own_places in by_folder.items():
        try:
            scaling_factor = _scaling_factor(folder / _SCALING_FILE)
        except InputError as error:
            warn(f"{error} The runs beside it are left out.")
            continue
        for place in own_places:
            try:
                log = read_training_log(place.summary)
            except InputError as error:
                warn(f"{error} It is left out.")
                continue
            results.append(_imported_run(place, log, systems.read(place.system_file), scaling_factor))
    return results


def _locate(log: Path) -> Place:
    """Outside MLPerf's layout, a log's folder names its system."""
    absolute = absolute_path(log)
    is_in_layout = len(absolute.parents) > 4 and absolute.parents[2].name.lower() == "results"
    if not is_in_layout:
        return Place(log, system=absolute.parent.name or UNKNOWN, portable_path=log.name)
    benchmark, system, _, submitter = absolute.parents[:4]
    return Place(
        summary=log,
        system=system.name,
        model=_our_name(benchmark.name),
        round=round_above(submitter),
        submitter=submitter.name,
        system_file=find_in_any_case(submitter, "systems", f"{system.name}.json"),
        portable_path=absolute.relative_to(submitter.parent).as_posix(),
    )


def _our_name(benchmark: str) -> str:
    return _OUR_NAMES.get(benchmark.lower(), benchmark)


def _scaling_factor(file: Path) -> float | None:
    """What MLPerf's review multiplies the times by, because the runs converged faster than its reference does."""
    if not file.exists():
        return None
    try:
        factor = float(json.loads(read_text(file, _MAX_SCALING_BYTES))["scaling_factor"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{file} is not JSON with a number as its `scaling_factor`.") from error
    if not 0 < factor <= _MAX_SCALING_FACTOR:
        raise InputError(f"{file}: a `scaling_factor` cannot be {factor:g}.")
    return None if factor == 1 else factor


def _imported_run(
    place: Place, log: TrainingLog, system: dict[str, str], scaling_factor: float | None
) -> ImportedResult:
    name = place.system or UNKNOWN
    scenario, tenants = describe_system(name, system)
    benchmark = benchmark_named(log.benchmark or place.summary.parent.name.lower(), place.round)
    if place.round is None:
        benchmark = replace(benchmark, target=None)  # it differs by round, and is anybody's choice outside one
    run = _convergence(log, benchmark, scaling_factor)

    workload = WorkloadInfo(model=place.model or _our_name(log.benchmark or UNKNOWN))
    job = JobRecord(
        kind=_KIND,
        tenants=tuple(tenant.name for tenant in tenants),
        workload=workload,
        checks=tuple(_run_checks(place, log, scaling_factor)),
        folder=LOGS_FOLDER,
    )
    origin = Origin(
        path=place.portable_path,
        digest=fingerprint(log.began, log.ended, run.quality),
        round=place.round,
        submitter=place.submitter,
        division=system.get("division"),
        system=system,
    )
    series_key = [name, workload, origin.round, origin.submitter, origin.division]
    if place.submitter is None:
        series_key.append(str(absolute_path(place.summary).parent))  # folders of one name need not hold one system
    record = Measurement(
        id="",
        run="import",
        series=fingerprint(*series_key),
        purpose="result",
        mode=TIME_TO_QUALITY,
        started=datetime.fromtimestamp(log.began, UTC),
        ended=datetime.fromtimestamp(log.began + run.seconds, UTC),
        hardware="cpu" if system.get("accelerators_per_node") == "0" else "gpu",
        scenario=scenario,
        ruleset=f"mlperf-training-{place.round}" if place.round else UNKNOWN,
        tenants=tenants,
        jobs=(job.with_details({}).with_convergence(run),),
        checks=tuple(system_checks(name, system)),
        origin=origin,
        vgpubench=__version__,
    )

    files = {"result.txt": place.summary}
    if system and place.system_file is not None:
        files["system.json"] = place.system_file
    if scaling_factor is not None:
        files[_SCALING_FILE] = place.summary.with_name(_SCALING_FILE)
    return ImportedResult(record, files)


def _convergence(log: TrainingLog, benchmark: Benchmark, scaling_factor: float | None) -> Convergence:
    """A run has converged if it says so, unless its own evaluations stay below the target."""
    quality = _quality_curve(log) if benchmark.measure else ()
    best = max((value for _, value in quality), default=None)
    is_below_target = best is not None and benchmark.target is not None and best < benchmark.target
    if log.ended is not None:
        seconds = round(log.ended - log.began, 3)
    else:
        seconds = max((evaluation.seconds for evaluation in log.evaluations), default=0)
    epochs = None
    if benchmark.counts_epochs:
        epochs = max((evaluation.epoch for evaluation in log.evaluations if evaluation.epoch), default=None)
    return Convergence(
        outcome="converged" if log.succeeded and not is_below_target else "not converged",
        seconds=seconds,
        epochs=epochs,
        measure=benchmark.measure or "quality",
        unit=benchmark.unit,
        target=benchmark.target,
        quality=quality,
        scaling_factor=scaling_factor,
        needed_runs=benchmark.runs,
    )


def _quality_curve(log: TrainingLog) -> Curve:
    """Each evaluation out of 100. Empty unless all are fractions, as MLPerf's checker demands."""
    points = []
    for evaluation in log.evaluations:
        if evaluation.value is None or not 0 <= evaluation.value <= 1:
            return ()
        points.append((evaluation.seconds, round(100 * evaluation.value, 10)))
    return tuple(points)


def _run_checks(place: Place, log: TrainingLog, scaling_factor: float | None) -> list[Check]:
    checks = []
    if log.ended is None:
        detail = f"{place.summary.name} has no `run_stop`, so that run counts as not converged"
        checks.append(Check(name="run_stop", outcome="warn", detail=detail))
    if scaling_factor is not None:
        detail = f"the result is the runs' time multiplied by {scaling_factor:.6g}, as its {_SCALING_FILE} says"
        checks.append(Check(name="scaling", outcome="warn", detail=detail))
    return checks
