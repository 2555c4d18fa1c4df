"""What a run was asked for, and how much of that its records hold. Pure."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from vgpubench.errors import InputError
from vgpubench.schema.counting import reasons_not_counted
from vgpubench.schema.records import Measurement, Run, WorkloadInfo
from vgpubench.spec.points import Point
from vgpubench.spec.scenario import Scenario


def assignments(scenario: Scenario) -> list[list[int]]:
    """For each series, every tenant's workload, as a position among the scenario's points."""
    models = [point.workload.model for point in scenario.points]
    if scenario.mixed:
        return [[models.index(str(model)) for _, model in scenario.seats]]
    return [[position] * len(scenario.profiles) for position in range(len(models))]


def counted_repeats(history: Sequence[Measurement], run: str, scenario: Scenario, point: Point, mode: str) -> int:
    own = [m for m in history if m.scenario.name == scenario.name and m.purpose in ("result", "accuracy")]
    reasons = reasons_not_counted(own)
    results = [m for m in own if (m.purpose, m.mode, m.run) == ("result", mode, run) and not reasons[m.id]]
    return sum(any(job.workload.title == point.title for job in m.jobs) for m in results)


def uncounted(history: Sequence[Measurement], run: str, scenario: Scenario) -> list[str]:
    return [
        f"{scenario.name}, {point.title}, {mode}: no measurement counts."
        for point in scenario.points
        for mode in point.workload.modes
        if not counted_repeats(history, run, scenario, point, mode)
    ]


def is_finished(history: Sequence[Measurement], run: str, scenario: Scenario) -> bool:
    return all(
        counted_repeats(history, run, scenario, point, mode) >= scenario.repeats
        for point in scenario.points
        for mode in point.workload.modes
    )


def last_asked(runs: Sequence[Run]) -> dict[str, tuple[str, dict[str, Any]]]:
    """By scenario name: the latest run that asked for it, and the scenario as it was then."""
    return {scenario["name"]: (run.id, scenario) for run in runs for scenario in run.scenarios}


def refuse_changes(scenario: Scenario, before: Mapping[str, Any]) -> None:
    """More repeats are welcome. Anything else would mix unlike measurements under one name."""
    now = scenario.resolved()
    if changed := [key for key in now | dict(before) if key != "repeats" and now.get(key) != before.get(key)]:
        raise InputError(
            f"Cannot resume {scenario.name}: its {' and '.join(changed)} changed since the run began "
            f"({changed[0]} was {before.get(changed[0])}). Undo that, or leave out --resume."
        )


def refuse_other_providers(history: Sequence[Measurement], run: str, name: str, now: Collection[str]) -> None:
    """The lab's provider is no part of the scenario, so `refuse_changes` does not see it change."""
    for measurement in history:
        if (measurement.run, measurement.scenario.name, measurement.purpose) == (run, name, "result"):
            for job in measurement.jobs:
                if job.provider is not None and job.provider not in now:
                    raise InputError(
                        f"Cannot resume {name}: it was measured with the provider {job.provider}, and the lab's "
                        "has changed since. Undo that, or leave out --resume."
                    )


def refuse_other_files(history: Sequence[Measurement], run: str, name: str, now: Sequence[WorkloadInfo]) -> None:
    files = {(info.title, info.weights, info.dataset) for info in now}
    for measurement in history:
        if (measurement.run, measurement.scenario.name) == (run, name) and measurement.purpose != "accuracy":
            for before in (job.workload for job in measurement.jobs):
                if (before.title, before.weights, before.dataset) not in files:
                    raise InputError(
                        f"Cannot resume {name}: the weights or data of {before.model} changed since the "
                        "run began. Undo that, or leave out --resume."
                    )
