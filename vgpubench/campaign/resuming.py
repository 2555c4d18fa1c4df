"""Decides whether an earlier run can go on, and whether it has anything left to do. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vgpubench.errors import InputError
from vgpubench.kinds.history import History
from vgpubench.schema.records import Measurement, Run, WorkloadInfo
from vgpubench.spec.scenario import EFFORT_KEYS, Scenario

_MEND = "Undo that, or leave out --resume."


@dataclass(frozen=True)
class BegunScenario:
    """A scenario that an earlier run was asked for."""

    run_id: str
    keys: dict[str, Any]
    """The scenario as it was then."""
    measurements: tuple[Measurement, ...]
    """All that the campaign holds of it, also from other runs, whose accuracy scores it may use."""

    @property
    def results(self) -> list[Measurement]:
        return [measurement for measurement in self._own_measurements() if measurement.purpose == "result"]

    def repeats_made(self, scenario: Scenario) -> int:
        """The fewest repeats that count, among its requested results."""
        history = History(self.run_id, self.measurements)
        counts = []
        for point in scenario.points:
            counts += [history.counted_repeats(scenario, point, mode) for mode in point.workload.modes]
        return min(counts)

    def refuse_other_keys(self, scenario: Scenario) -> None:
        """Refuse a changed scenario, which would mix unlike measurements under one name. More rounds are welcome."""
        keys_now = scenario.resolved()
        changed = []
        for key in keys_now | self.keys:
            if key not in EFFORT_KEYS and keys_now.get(key) != self.keys.get(key):
                changed.append(key)
        if changed:
            raise InputError(
                f"Cannot resume {scenario.name}: its {' and '.join(changed)} changed since the run began "
                f"({changed[0]} was {self.keys.get(changed[0])}). {_MEND}"
            )

    def refuse_other_files(self, workloads: Sequence[WorkloadInfo]) -> None:
        """Refuse weights or data whose content has changed under the same name."""
        files_now = {_files_of(workload) for workload in workloads}
        for measurement in self._own_measurements():
            if measurement.purpose == "accuracy":
                continue
            for job in measurement.jobs:
                if _files_of(job.workload) not in files_now:
                    raise InputError(
                        f"Cannot resume {measurement.scenario.name}: the weights or data of {job.workload.model} "
                        f"changed since the run began. {_MEND}"
                    )

    def _own_measurements(self) -> list[Measurement]:
        return [measurement for measurement in self.measurements if measurement.run == self.run_id]


def begun_scenarios(runs: Sequence[Run], measurements: Sequence[Measurement]) -> dict[str, BegunScenario]:
    """By name, each scenario as the latest run that asked for it left it."""
    by_scenario = defaultdict(list)
    for measurement in measurements:
        by_scenario[measurement.scenario.name].append(measurement)
    begun = {}
    for run in runs:
        for keys in run.scenarios:
            name = keys["name"]
            begun[name] = BegunScenario(run.resumes.get(name, run.id), keys, tuple(by_scenario[name]))
    return begun


def rounds_made(measurements: Sequence[Measurement]) -> int:
    return len({measurement.round_id for measurement in measurements if measurement.round_id is not None})


def _files_of(workload: WorkloadInfo) -> tuple[str | None, ...]:
    return workload.title, workload.weights, workload.dataset
