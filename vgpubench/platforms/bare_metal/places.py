"""The places that the lab's machines offer a scenario: one for each of their cards, or on CPUs for each machine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from vgpubench.hosts.containers import agent_folder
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

# If a killed run has left agents, the processes may be theirs, and the next run removes those.
_LIST_BUSY_GPUS = """
agents_folder=$1
test -n "$(ls "$agents_folder" 2>/dev/null)" && exit
nvidia-smi --query-compute-apps=gpu_bus_id --format=csv,noheader
"""
_BUS_ID = re.compile(r"[0-9A-Fa-f]+:[0-9A-Fa-f:.]+")

# A folder on a network file system has one inode number on all its clients.
_IDENTIFY_FOLDER = """
folder=$1
df --local "$folder" >/dev/null 2>&1 && disk="$(cat /proc/sys/kernel/random/boot_id) $(stat -c %d "$folder")"
echo "$disk $(stat -c %i "$folder") $folder"
"""


@dataclass(frozen=True)
class Survey:
    """What one machine has, as far as that shows before anything is installed on it."""

    listed: Machine
    capacity: Capacity
    cards: Sequence[Card]
    """Those that the lab file allows."""
    busy_addresses: frozenset[str]
    """Of the cards on which others compute."""
    folder_id: str
    """Equal for two names of one machine, and for machines that share our folder. Their lanes would mix their files."""
    likeness: tuple[object, ...]
    """Equal for machines that may take each other's place in a series."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MachinePlace(Place):
    listed: Machine
    gpu_addresses: tuple[str, ...] = ()
    cores: int | None = None
    """How many physical cores it needs. None if no other lane can be on its machine."""
    is_busy: bool = False
    """Whether others computed on its cards when the run began."""


def survey(listed: Machine, workspace: Workspace) -> Survey:
    """Ask a machine what it has."""
    capacity = read_capacity(workspace)
    processor = workspace.run(script(_PRINT_PROCESSOR)).text
    governors = frozenset(workspace.patiently(lambda: read_host_settings(workspace.host)).governors.values())
    busy_listing = workspace.run(script(_LIST_BUSY_GPUS, f"{workspace.path}/{agent_folder('')}")).text
    busy_addresses = frozenset(pci_address(line) for line in busy_listing.splitlines() if _BUS_ID.fullmatch(line))
    folder_id = workspace.run(script(_IDENTIFY_FOLDER, workspace.path)).text.rpartition("\n")[2]
    cards = [card for card in list_cards(workspace) if listed.gpu_address in (None, card.address)]
    likeness = (processor, len(capacity.cores), capacity.threads, governors)
    return Survey(listed, capacity, cards, busy_addresses, folder_id, likeness)


def machine_name(listed: Machine, lab: Lab) -> str:
    """Its address, with its port if another machine is behind the same address."""
    addresses = [other.address for other in lab.bare_metal]
    if listed.port is None or addresses.count(listed.address) == 1:
        return listed.address
    return f"{listed.address}:{listed.port}"


def all_machines(lab: Lab) -> Place:
    """The place of a scenario that takes the first machines that will have it."""
    return Place(holds={_cores_of(machine_name(listed, lab)): ALL_OF_IT for listed in lab.bare_metal})


def named_places(scenario: Scenario, lab: Lab, surveys: Sequence[Survey]) -> list[MachinePlace]:
    """None for a scenario that spans machines. Cards that are in use come last, and are unlike the free ones."""
    if scenario.hosts > 1:
        return []
    places = across_hosts([_places_on(machine, scenario, lab) for machine in surveys])
    return sorted(places, key=lambda place: place.is_busy)


def _places_on(machine: Survey, scenario: Scenario, lab: Lab) -> list[MachinePlace]:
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
    free_cards_first = sorted(machine.cards, key=lambda card: card.address in machine.busy_addresses)
    places = []
    for cards in _sets_of_cards(free_cards_first, scenario):
        addresses = tuple(card.address for card in cards)
        is_busy = not machine.busy_addresses.isdisjoint(addresses)
        holds = {f"the GPU {address} of {host}": ALL_OF_IT for address in addresses}
        holds[_cores_of(host)] = part_of(cores, len(capacity.cores))
        holds[f"the memory of {host}"] = part_of(memory_gb, usable_gb(capacity.memory_gb))
        place = MachinePlace(
            name=f"{host} {' + '.join(addresses)}",
            host=host,
            holds=holds,
            likeness=(machine.likeness, size, cards[0].likeness, is_busy),
            listed=machine.listed,
            gpu_addresses=addresses,
            cores=cores if len(machine.cards) > 1 else None,
            is_busy=is_busy,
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
