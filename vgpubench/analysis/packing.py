"""Finds the fewest GPUs whose slices can serve a demand, as an integer programme."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Profiles = tuple[str, ...]
"""A layout, as the names of its profiles."""


class SliceUse(NamedTuple):
    """What one slice is used for."""

    profile: str
    service: int | None
    """The position of the service that gets it, or None if it is spare."""


GpuPlan = tuple[SliceUse, ...]
"""How one GPU is split, and who gets each slice."""


class _Constraint(NamedTuple):
    """Limits on the product of a matrix and the unknowns: one for all rows, or one for each."""

    matrix: Sequence[Sequence[float]]
    lowest: float | Sequence[float]
    highest: float = math.inf


def pack(
    demands: Sequence[float],
    rates: Sequence[Mapping[str, float]],
    layouts: Sequence[Profiles],
    sizes: Mapping[str, float],
) -> list[GpuPlan]:
    """Plan the fewest GPUs that serve each service's demand. Of equally few, take those that leave most spare.

    `rates` gives, for each service, what one slice of a profile serves. `sizes` gives each profile's part of a GPU.
    The unknowns are the number of GPUs with each layout, and then the number of slices with each use.
    """
    profiles = _profiles_in(layouts)
    uses = []
    for service, rate_by_profile in enumerate(rates):
        uses += [SliceUse(profile, service) for profile in rate_by_profile if profile in profiles]
    constraints = [_slices_exist(profiles, layouts, uses), _demands_are_met(demands, rates, layouts, uses)]

    gpu_cost = [1] * len(layouts) + [0] * len(uses)
    fewest_gpus = sum(_minimise(gpu_cost, constraints)[: len(layouts)])

    size_cost = [0.0] * len(layouts) + [sizes[use.profile] for use in uses]
    exactly_fewest = _Constraint([gpu_cost], lowest=fewest_gpus, highest=fewest_gpus)
    counts = _minimise(size_cost, [*constraints, exactly_fewest])

    gpu_counts = counts[: len(layouts)]
    slice_counts = Counter(dict(zip(uses, counts[len(layouts) :], strict=True)))
    plans = []
    for layout, count in zip(layouts, gpu_counts, strict=True):
        for _ in range(count):
            plans.append(_hand_out(layout, slice_counts))
    return plans


def _profiles_in(layouts: Sequence[Profiles]) -> list[str]:
    profiles: list[str] = []
    for layout in layouts:
        profiles += layout
    return list(dict.fromkeys(profiles))


def _slices_exist(profiles: Sequence[str], layouts: Sequence[Profiles], uses: Sequence[SliceUse]) -> _Constraint:
    """For each profile, the GPUs hold at least as many slices as are used."""
    matrix = []
    for profile in profiles:
        supplied = [layout.count(profile) for layout in layouts]
        used = [-1 if use.profile == profile else 0 for use in uses]
        matrix.append(supplied + used)
    return _Constraint(matrix, lowest=0)


def _demands_are_met(
    demands: Sequence[float],
    rates: Sequence[Mapping[str, float]],
    layouts: Sequence[Profiles],
    uses: Sequence[SliceUse],
) -> _Constraint:
    """For each service, its slices serve at least its demand."""
    matrix = []
    needed = []
    for service, rate_by_profile in enumerate(rates):
        # In units of the fastest slice, the solver's tolerance is a millionth of a slice and not of the demand.
        unit = max(rate_by_profile.values())
        served = [rate_by_profile[use.profile] / unit if use.service == service else 0 for use in uses]
        matrix.append([0.0] * len(layouts) + served)
        needed.append(demands[service] / unit)
    return _Constraint(matrix, lowest=needed)


def _minimise(cost: Sequence[float], constraints: Sequence[_Constraint]) -> list[int]:
    """The whole numbers, none negative, that meet the constraints at the least cost."""
    from scipy.optimize import Bounds, LinearConstraint, milp  # 0.3 s and 30 MB, which reports and runs do not need

    solution = milp(
        cost,
        constraints=[LinearConstraint(matrix, lowest, highest) for matrix, lowest, highest in constraints],
        integrality=[1] * len(cost),
        bounds=Bounds(0, math.inf),
        options={"mip_rel_gap": 0, "time_limit": 30},
    )
    return [round(count) for count in solution.x]


def _hand_out(layout: Profiles, still_needed: Counter[SliceUse]) -> GpuPlan:
    """Give each slice of one GPU to the first service that still needs its profile, and count it off."""
    plan = []
    for profile in layout:
        waiting = [use for use, count in still_needed.items() if use.profile == profile and count > 0]
        if waiting:
            still_needed[waiting[0]] -= 1
            plan.append(waiting[0])
        else:
            plan.append(SliceUse(profile, service=None))
    return tuple(plan)
