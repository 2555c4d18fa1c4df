"""The MIG manager's configuration file: finds an entry for a layout, and adds or removes one of ours. Pure.

The format is that of mig-parted, api/spec/v1/spec.go.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from vgpubench.gpus.boards import Board
from vgpubench.gpus.placement import place

_ENTRIES = "mig-configs"
_START_OF_ENTRIES = re.compile(rf"^{_ENTRIES}:[ \t]*(?:#.*)?\r?\n(?:[ \t]*(?:#.*)?\r?\n)*(?P<indent> +)", re.MULTILINE)
_OUR_COMMENT = "# added by vgpubench, which removes it again"
_NVIDIA_VENDOR = "10DE"

Slices = Counter[str]
"""Those of one GPU, by profile. Empty for a GPU with MIG off."""


def entry_for(slices: Slices) -> list[dict[str, Any]]:
    """An entry that gives all of a node's GPUs these slices. The strategy `single` allows nothing else."""
    if not slices:
        return [{"devices": "all", "mig-enabled": False}]
    return [{"devices": "all", "mig-enabled": True, "mig-devices": dict(slices)}]


def layouts_of_entries(config: str, board: Board) -> dict[str, Slices]:
    """By name, each entry that splits all GPUs of this board alike, into slices that a scenario can name."""
    layouts = {}
    for name, entry in _entries(config).items():
        slices = _slices_of(entry, board)
        if slices is not None:
            layouts[str(name)] = slices
    return layouts


def with_entry(config: str, name: str, slices: Slices) -> str | None:
    """The file with one more line, so that comments and all other entries stay as they are.

    None if the file is not laid out in a way that allows this.
    """
    config = without_entry(config, name)
    start = _START_OF_ENTRIES.search(config)
    if start is None:
        return None
    entry = entry_for(slices)
    position = config.index("\n", start.start()) + 1
    line = f"{start['indent']}{name}: {json.dumps(entry)}  {_OUR_COMMENT}\n"
    extended = config[:position] + line + config[position:]
    return extended if _entries(extended) == {**_entries(config), name: entry} else None


def without_entry(config: str, name: str) -> str:
    """The file without the line that `with_entry` added."""
    return re.sub(rf"^ +{re.escape(name)}: .*{_OUR_COMMENT}\n", "", config, flags=re.MULTILINE)


def _entries(config: str) -> Mapping[Any, Any]:
    """Empty for a file that is not of this format."""
    try:
        document = YAML(typ="safe").load(config)
    except (YAMLError, ValueError, TypeError):
        return {}
    entries = document.get(_ENTRIES) if isinstance(document, dict) else None
    return entries if isinstance(entries, dict) else {}


def _slices_of(entry: Any, board: Board) -> Slices | None:
    if not isinstance(entry, list) or not all(isinstance(part, dict) for part in entry):
        return None
    parts = [part for part in entry if _applies_to(part.get("device-filter"), board)]
    if len(parts) != 1 or parts[0].get("devices") != "all":
        return None
    if not parts[0].get("mig-enabled"):
        return Counter()

    counts = parts[0].get("mig-devices")
    by_name = {mig_slice.name: mig_slice for mig_slice in board.slices}
    if not isinstance(counts, dict) or not counts:
        return None
    if any(name not in by_name or count not in range(1, board.compute_slices + 1) for name, count in counts.items()):
        return None
    slices = Counter({name: int(count) for name, count in counts.items()})
    return slices if place(board, [by_name[name] for name in slices.elements()]) else None


def _applies_to(device_filter: Any, board: Board) -> bool:
    """A filter is one PCI id such as `0x20B510DE`, or a list of them."""
    if not device_filter:
        return True
    listed = device_filter if isinstance(device_filter, list) else [device_filter]
    of_the_board = {f"0X{pci_id:04X}{_NVIDIA_VENDOR}" for pci_id in board.pci_ids}
    return any(str(pci_id).upper() in of_the_board for pci_id in listed)
