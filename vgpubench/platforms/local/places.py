"""Divides this computer between lanes: each has one GPU and an equal, fixed set of the cores. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from vgpubench.hosts.places import ALL_OF_IT, THE_CONTROLLER, Place
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.platforms.cores import Cores
from vgpubench.spec.scenario import Scenario

CORES = "this computer's cores"
_FEWEST_CORES = 4
"""A lane with fewer would measure its harness, and not its GPU."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalPlace(Place):
    gpu: LocalGpu
    cores: Cores


def local_places(
    scenarios: Sequence[Scenario], gpus: Sequence[LocalGpu], cores: Cores, host: str, parallel: int | None
) -> dict[str, list[Place]]:
    """Each scenario's places. One on the CPU, or on several GPUs, has the whole computer."""
    on_one_gpu = [scenario for scenario in scenarios if scenario.gpus == 1]
    lanes = _lanes(on_one_gpu, gpus, cores, host, parallel) if len(on_one_gpu) > 1 else []
    whole_computer = Place(holds={CORES: ALL_OF_IT}, scope=THE_CONTROLLER)
    places = {}
    for scenario in scenarios:
        places[scenario.name] = [*lanes, whole_computer] if scenario in on_one_gpu else [whole_computer]
    return places


def _lanes(
    scenarios: Sequence[Scenario], gpus: Sequence[LocalGpu], cores: Cores, host: str, parallel: int | None
) -> list[LocalPlace]:
    """A lane for each free GPU, or for each of all if none is free.

    Its cores depend neither on the number of scenarios nor on what is busy, so that a series can go on in a later run.
    """
    alike = [gpu for gpu in gpus if _likeness(gpu) == _likeness(gpus[0])]
    fewest_cores = max(_FEWEST_CORES, *(len(scenario.profiles) for scenario in scenarios))
    count = min(len(alike), len(cores) // fewest_cores, parallel or len(alike))
    if count < 2:
        return []
    cores_each = len(cores) // count
    lanes = []
    chosen = sorted(alike, key=lambda gpu: gpu.is_busy)[:count]
    in_bus_order = sorted(chosen, key=lambda gpu: gpu.address)  # cores, too, are numbered socket by socket
    for position, gpu in enumerate(in_bus_order):
        place = LocalPlace(
            name=f"{host} {gpu.address}",
            host=host,
            holds={gpu.uuid: ALL_OF_IT, CORES: Fraction(1, count)},
            scope=THE_CONTROLLER,
            gpu=gpu,
            cores=cores[position * cores_each : (position + 1) * cores_each],
        )
        lanes.append(place)
    return [lane for lane in lanes if not lane.gpu.is_busy] or lanes


def _likeness(gpu: LocalGpu) -> tuple[object, ...]:
    return gpu.pci_id, gpu.mig, gpu.device.power_limit_w, gpu.device.ecc
