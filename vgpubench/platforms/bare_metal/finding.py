"""Finds what a machine has to share. It needs neither our image nor a driver."""

from dataclasses import dataclass

from vgpubench.gpus.boards import board_of_card
from vgpubench.hosts.host import script
from vgpubench.hosts.workspace import Workspace
from vgpubench.platforms.bare_metal.limits import read_capacity
from vgpubench.platforms.interface import FoundHardware
from vgpubench.schema.pci import pci_address

_PCI_DEVICES = "/sys/bus/pci/devices"
_LIST_GPUS = """columns=pci.bus_id,pci.device_id,name,driver_version,power.limit,ecc.mode.current
nvidia-smi --query-gpu=$columns --format=csv,noheader 2>/dev/null && exit
for device in "$1"/*; do
    case "$(cat "$device/vendor") $(cat "$device/class")" in
    "0x10de 0x03"*) echo "${device##*/}, $(cat "$device/device")10de, NVIDIA GPU" ;;
    esac
done"""
"""Without a driver, it gives the first three columns from sysfs."""


@dataclass(frozen=True)
class Card:
    """One of a machine's GPUs."""

    address: str
    pci_id: int
    name: str
    settings: tuple[str, ...] = ()
    """Its driver, power limit and ECC mode, if it has a driver."""

    @property
    def likeness(self) -> tuple[object, ...]:
        """Equal for cards that may take each other's place in a series."""
        return self.pci_id, self.settings


def list_cards(workspace: Workspace, devices: str = _PCI_DEVICES) -> list[Card]:
    listing = workspace.run(script(_LIST_GPUS, devices)).check("list the GPUs").text
    cards = []
    for line in listing.splitlines():
        if ", 0x" in line:
            address, device_and_vendor, name, *settings = line.split(", ")
            cards.append(Card(pci_address(address), int(device_and_vendor, 16) >> 16, name, tuple(settings)))
    return cards


def find_hardware(workspace: Workspace, gpu_address: str | None, devices: str = _PCI_DEVICES) -> list[FoundHardware]:
    """The machine's GPUs, or the one at this address. Its cores if it has no GPU at all."""
    cards = list_cards(workspace, devices)
    if not cards:
        cores = len(read_capacity(workspace).cores)
        return [FoundHardware(f"the {cores} cores of {workspace.host.name}", cores=cores)]
    allowed = [card for card in cards if gpu_address in (None, card.address)]
    return [FoundHardware.gpu(card.name, board_of_card(card.pci_id, card.name)) for card in allowed]
