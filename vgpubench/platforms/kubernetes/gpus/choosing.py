"""Chooses, among the units that our holders were given, those of one GPU for a scenario's tenants. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from vgpubench.gpus.placement import describe, fills_the_board
from vgpubench.platforms.kubernetes.gpus.assignments import Assignment, CannotHost
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus, Offer
from vgpubench.schema.gpu_state import GivenDevice

Pod = TypeVar("Pod")


@dataclass(frozen=True, eq=False)
class Held(Generic[Pod]):
    """One unit, and the pod that holds it."""

    pod: Pod
    offer: Offer
    given: GivenDevice


@dataclass(frozen=True)
class Choice(Generic[Pod]):
    """The units of one GPU."""

    for_tenants: Sequence[Held[Pod]]
    """In the tenants' order."""
    spare: Sequence[Held[Pod]]
    """The GPU's other units. Holding them keeps other pods off it."""
    is_all_ours: bool
    """False if other pods have slices of the node, and it cannot be told whether any is of this GPU."""


def offers_to_hold(assignments: Sequence[Assignment], node: NodeGpus) -> list[Offer]:
    """Those whose units can be on the tenants' GPU. Empty for tenants with whole GPUs, for whom any will do."""
    offer = assignments[0].offer
    if offer.is_slice:
        return [other for other in node.offers if other.is_slice]
    return [offer] if offer.sharing else []


def gpu_of(given: GivenDevice, node: NodeGpus) -> str | None:
    """What tells the physical GPU from the node's others. None if a pod can read nothing that does."""
    return given.board_uuid or given.address or ("its only GPU" if node.cards == 1 else None)


def choose(assignments: Sequence[Assignment], held: Sequence[Held[Pod]], node: NodeGpus) -> Choice[Pod]:
    """A GPU that has all the tenants' units, and no other pod as far as can be told. Raises `CannotHost`.

    `held` are all the free units of `offers_to_hold`, so other pods have the rest.
    """
    by_gpu = _grouped(held, lambda unit: gpu_of(unit.given, node))
    if None in by_gpu:
        raise CannotHost(f"a pod on {node.name} cannot read which GPU its slice is on, so a split cannot be verified")
    others_have = sum(offer.units for offer in offers_to_hold(assignments, node)) - len(held)

    choices = []
    for gpu in sorted(by_gpu, key=str):
        units = by_gpu[gpu]
        for_tenants = _units_for(assignments, units)
        is_all_ours = True if not others_have else _is_all_of_its_gpu(units, node)
        if for_tenants is not None and is_all_ours is not False:
            spare = [unit for unit in units if unit not in for_tenants]
            choices.append(Choice(for_tenants, spare, is_all_ours=bool(is_all_ours)))
    if not choices:
        raise CannotHost(_why_not(assignments, list(by_gpu.values()), others_have, node))
    return max(choices, key=lambda choice: choice.is_all_ours)


def _grouped(units: Sequence[Held[Pod]], key: Callable[[Held[Pod]], Hashable]) -> dict[Hashable, list[Held[Pod]]]:
    groups = defaultdict(list)
    for unit in units:
        groups[key(unit)].append(unit)
    return groups


def _by_device(units: Sequence[Held[Pod]]) -> list[list[Held[Pod]]]:
    """The replicas of each GPU or slice, in an order that is the same in every turn."""
    groups = _grouped(units, lambda unit: unit.given.device.uuid)
    return [groups[uuid] for uuid in sorted(groups, key=str)]


def _units_for(assignments: Sequence[Assignment], units: Sequence[Held[Pod]]) -> list[Held[Pod]] | None:
    """One of a GPU's units for each tenant, or None if it lacks some."""
    devices = _by_device(units)
    if assignments[0].offer.sharing is not None:
        for replicas in devices:
            if replicas[0].offer == assignments[0].offer:
                return replicas[: len(assignments)] if len(replicas) >= len(assignments) else None
        return None

    chosen = []
    for assignment in assignments:
        device = next((replicas for replicas in devices if replicas[0].offer == assignment.offer), None)
        if device is None:
            return None
        devices.remove(device)
        chosen.append(device[0])
    return chosen


def _is_all_of_its_gpu(units: Sequence[Held[Pod]], node: NodeGpus) -> bool | None:
    """Whether these units of one GPU leave none of it to another pod. None if that cannot be told."""
    devices = _by_device(units)
    if any(len(replicas) < replicas[0].offer.replicas for replicas in devices):
        return False
    offers = [replicas[0].offer for replicas in devices]
    if not offers[0].is_slice:
        return True
    names = [offer.device for offer in offers]
    if node.slices_of_each_gpu is not None:
        return Counter(names) == node.slices_of_each_gpu
    if node.board is None or not node.board.slices:
        return None
    compute = sum(offer.profile.compute for offer in offers if offer.profile)
    return True if fills_the_board(node.board, names, compute / node.board.compute_slices) else None


def _why_not(
    assignments: Sequence[Assignment], gpus: Sequence[Sequence[Held[Pod]]], others_have: int, node: NodeGpus
) -> str:
    wanted = describe(assignment.profile.title for assignment in assignments)
    found = "; ".join(sorted(describe(sorted(unit.offer.device for unit in units)) for units in gpus))
    if not others_have:
        return (
            f"no single GPU of {node.name} has {wanted}, and a split over several GPUs would be a false result. "
            f"Its GPUs have: {found}"
        )
    return (
        f"no GPU of {node.name} is free for {wanted}: other pods hold {others_have} of its slices or replicas. "
        f"`kubectl describe node {node.name}` lists its pods"
    )
