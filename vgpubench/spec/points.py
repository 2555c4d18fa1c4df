"""The points of a scenario's sweeps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePath
from typing import Any, Generic, TypeVar

from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.workload import Workload

W = TypeVar("W", bound=Workload, covariant=True)


@dataclass(frozen=True, eq=False)
class Point(Generic[W]):
    """One workload, with one value from each of its sweeps."""

    workload: W
    values: dict[str, Any]
    """Its value of each sweep key that the workload gives."""
    swept: dict[str, str]
    """The values that tell it from the scenario's other points of this model and variant."""

    @property
    def title(self) -> str:
        """Its model and what sets it apart, such as `bert (99.9%, batch_size 8)`."""
        return self.info().title

    def info(self, **known: Any) -> WorkloadInfo:
        """How a record describes this point. `known` adds what its kind has found, such as the precision."""
        return WorkloadInfo(
            model=self.workload.model,
            variant=self.workload.variant,
            sweep=self.swept,
            fixed={key: str(value) for key, value in self.values.items() if key != "dataset"},
            **known,
        )


def points_of(workloads: Sequence[W]) -> list[Point[W]]:
    """A point for every combination of each workload's swept values."""
    values_in_use = _values_in_use(workloads)
    points = []
    for workload in workloads:
        for values in _combinations(workload):
            swept = {}
            for key, value in values.items():
                alternatives = values_in_use[workload.model, workload.variant, key]
                if len(alternatives) > 1:
                    swept[key] = _label(key, value, alternatives)
            points.append(Point(workload, values, swept))
    return points


def _combinations(workload: Workload) -> Iterator[dict[str, Any]]:
    """Every way to take one value from each of the workload's sweeps."""
    sweeps = workload.sweeps
    for values in product(*sweeps.values()):
        yield dict(zip(sweeps, values, strict=True))


def _values_in_use(workloads: Sequence[Workload]) -> dict[tuple[str, str, str], set[object]]:
    """By model, variant and sweep key, the values that any workload gives. None stands for leaving the key out."""
    values: dict[tuple[str, str, str], set[object]] = defaultdict(set)
    for workload in workloads:
        for key in workload.SWEEP_KEYS:
            given = workload.sweeps.get(key, (None,))
            values[workload.model, workload.variant, key].update(given)
    return values


def _label(key: str, value: object, alternatives: set[object]) -> str:
    """A swept value as a title shows it. A data set goes by the last part of its path, if no other has the same."""
    if key == "dataset":
        last_parts = {PurePath(str(alternative)).name for alternative in alternatives}
        if len(last_parts) == len(alternatives):
            return PurePath(str(value)).name
    return str(value)
