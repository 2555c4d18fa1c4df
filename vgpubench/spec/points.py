"""The points of a scenario's sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePath
from typing import Any

from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.workload import SWEEP_KEYS, Workload


@dataclass(frozen=True, eq=False)
class Point:
    """One workload, with one value from each of its sweeps."""

    workload: Workload
    values: dict[str, Any]
    swept: dict[str, str]
    """The values that tell it from the scenario's other points of this model and variant."""

    @property
    def title(self) -> str:
        return WorkloadInfo(model=self.workload.model, variant=self.workload.variant, sweep=self.swept).title


def points_of(workloads: Sequence[Workload]) -> list[Point]:
    found = [
        (workload, dict(zip(workload.sweeps, values, strict=True)))
        for workload in workloads
        for values in product(*workload.sweeps.values())
    ]
    seen: dict[tuple[str, str, str], set[object]] = {}
    for (workload, values), key in product(found, SWEEP_KEYS):
        seen.setdefault((workload.model, workload.variant, key), set()).add(values.get(key))
    return [
        Point(
            workload,
            values,
            {
                k: _label(k, v, seen[workload.model, workload.variant, k])
                for k, v in values.items()
                if len(seen[workload.model, workload.variant, k]) > 1
            },
        )
        for workload, values in found
    ]


def _label(key: str, value: object, all_values: set[object]) -> str:
    """A data set goes by the last part of its path, where that tells it from the others."""
    names = [PurePath(str(one)).name for one in all_values]
    return PurePath(str(value)).name if key == "dataset" and len(set(names)) == len(names) else str(value)
