"""Finds what a machine has to share. It needs neither our image nor a driver."""

from vgpubench.gpus.boards import board_of_card
from vgpubench.hosts.host import script
from vgpubench.hosts.workspace import Workspace
from vgpubench.platforms.bare_metal.limits import read_capacity
from vgpubench.platforms.interface import FoundHardware
from vgpubench.schema.pci import pci_address

_LIST_GPUS = """nvidia-smi --query-gpu=pci.bus_id,pci.device_id,name --format=csv,noheader 2>/dev/null && exit
for device in "$1"/*; do
    case "$(cat "$device/vendor") $(cat "$device/class")" in
    "0x10de 0x03"*) echo "${device##*/}, $(cat "$device/device")10de, NVIDIA GPU" ;;
    esac
done"""
"""Without a driver, it gives the same columns from sysfs."""


def find_hardware(
    workspace: Workspace, gpu_address: str | None, devices: str = "/sys/bus/pci/devices"
) -> list[FoundHardware]:
    """The machine's GPUs, or the one at this address. Its cores if it has no GPU at all."""
    listing = workspace.run(script(_LIST_GPUS, devices)).check("list the GPUs").text
    rows = [line.split(", ", maxsplit=2) for line in listing.splitlines() if ", 0x" in line]
    if not rows:
        cores = len(read_capacity(workspace).cores)
        return [FoundHardware(f"the {cores} cores of {workspace.host.name}", cores=cores)]
    found = []
    for address, device_and_vendor, name in rows:
        if gpu_address in (None, pci_address(address)):
            pci_id = int(device_and_vendor, 16) >> 16
            found.append(FoundHardware.gpu(name, board_of_card(pci_id, name)))
    return found
