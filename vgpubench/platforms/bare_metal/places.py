"""The places that the lab's machines offer a scenario: one for each of their cards, or on CPUs for each machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.hosts.host import script
from vgpubench.hosts.places import ALL_OF_IT, Place, across_hosts, part_of
from vgpubench.hosts.workspace import Workspace
from vgpubench.platforms.bare_metal.finding import Card, list_cards
from vgpubench.platforms.bare_metal.limits import Capacity, limits_of, read_capacity
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.platforms.size import usable_gb
from vgpubench.schema.pci import pci_address
from vgpubench.spec.lab import Lab, Machine
from vgpubench.spec.scenario import Scenario

_PRINT_PROCESSOR = "grep -m 1 '^model name' /proc/cpuinfo"
_LIST_BUSY_GPUS = "nvidia-smi --query-compute-apps=gpu_bus_id --format=csv,noheader 2>/dev/null | grep '^[0-9A-Fa-f]*:'"


@dataclass(frozen=True)
class Survey:
    """What one machine has, as far as that shows before anything is installed on it."""

    listed: Machine
    capacity: Capacity
    cards: Sequence[Card]
    """Those that the lab file allows. Any that are in use come last."""
    likeness: tuple[object, ...]
    """Equal for machines that may take each other's place in a series."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MachinePlace(Place):
    listed: Machine
    gpu_addresses: tuple[str, ...] = ()
    cores: int | None = None
    """How many physical cores it needs. None if no other lane can be on its machine."""


def survey(listed: Machine, workspace: Workspace) -> Survey:
    """Ask a machine what it has."""
    capacity = read_capacity(workspace)
    processor = workspace.run(script(_PRINT_PROCESSOR)).text
    governors = frozenset(workspace.patiently(lambda: read_host_settings(workspace.host)).governors.values())
    busy = {pci_address(line) for line in workspace.run(script(_LIST_BUSY_GPUS)).text.split()}
    cards = [card for card in list_cards(workspace) if listed.gpu_address in (None, card.address)]
    cards.sort(key=lambda card: card.address in busy)
    likeness = (processor, len(capacity.cores), capacity.threads, governors)
    return Survey(listed, capacity, cards, likeness)


def machine_name(listed: Machine, lab: Lab) -> str:
    """Its address, with its port if another machine is behind the same address."""
    addresses = [other.address for other in lab.bare_metal]
    if listed.port is None or addresses.count(listed.address) == 1:
        return listed.address
    return f"{listed.address}:{listed.port}"


def all_machines(lab: Lab) -> Place:
    """The place of a scenario that takes the first machines that will have it."""
    return Place(holds={_cores_of(machine_name(listed, lab)): ALL_OF_IT for listed in lab.bare_metal})


def named_places(scenario: Scenario, lab: Lab, surveys: Sequence[Survey]) -> list[Place]:
    """None for a scenario that spans machines."""
    if scenario.hosts > 1:
        return []
    return across_hosts([_places_on(machine, scenario, lab) for machine in surveys])


def _places_on(machine: Survey, scenario: Scenario, lab: Lab) -> list[Place]:
    host = machine_name(machine.listed, lab)
    capacity = machine.capacity
    size = limits_of(scenario, lab, capacity).size
    if scenario.gpus is None:  # what runs on the cores contends for their caches and memory, so it has them all
        holds = {_cores_of(host): ALL_OF_IT}
        return [
            MachinePlace(name=host, host=host, holds=holds, likeness=(machine.likeness, size), listed=machine.listed)
        ]

    tenants = len(scenario.per_host)
    cores = min(tenants * size.vcpus, len(capacity.cores))
    memory_gb = tenants * size.memory_gb
    places: list[Place] = []
    for cards in _sets_of_cards(machine.cards, scenario):
        addresses = tuple(card.address for card in cards)
        holds = {f"the GPU {address} of {host}": ALL_OF_IT for address in addresses}
        holds[_cores_of(host)] = part_of(cores, len(capacity.cores))
        holds[f"the memory of {host}"] = part_of(memory_gb, usable_gb(capacity.memory_gb))
        place = MachinePlace(
            name=f"{host} {' + '.join(addresses)}",
            host=host,
            holds=holds,
            likeness=(machine.likeness, size, cards[0].likeness),
            listed=machine.listed,
            gpu_addresses=addresses,
            cores=cores if len(machine.cards) > 1 else None,
        )
        places.append(place)
    return places


def _sets_of_cards(cards: Sequence[Card], scenario: Scenario) -> list[Sequence[Card]]:
    """Disjoint sets of alike cards of the scenario's board, each with as many as it needs."""
    needed = scenario.gpus or 1
    suitable = [card for card in cards if scenario.board is None or card.pci_id in scenario.board.pci_ids]
    sets: list[Sequence[Card]] = []
    for likeness in dict.fromkeys(card.likeness for card in suitable):
        alike = [card for card in suitable if card.likeness == likeness]
        sets += [alike[first : first + needed] for first in range(0, len(alike) - needed + 1, needed)]
    return sets


def _cores_of(host: str) -> str:
    return f"the cores of {host}"
