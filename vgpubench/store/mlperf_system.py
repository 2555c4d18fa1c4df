"""Reads an MLPerf submission's system file."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.gpus.boards import USUAL_COMPUTE_SLICES, Board
from vgpubench.gpus.names import boards_in, vgpu_type_in
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import VIRTUAL_MACHINE, ScenarioInfo, Tenant
from vgpubench.text import read_text

_MAX_SYSTEM_BYTES = 1024 * 1024
_MAX_TENANTS = 20_000
_FREE_TEXT_KEYS = ("system_name", "sw_notes", "hw_notes", "operating_system")
_VSPHERE = re.compile(r"vmware|vsphere|esxi", re.IGNORECASE)
_VGPU = re.compile(r"vgpu|\bgrid[ _-]", re.IGNORECASE)
_OTHER_HYPERVISOR = re.compile(
    r"\b(kvm|qemu|xen|xenserver|hyper-v|ahv|proxmox|openstack|virtual machines?|virtuali[sz]ed|vm\.gpu)\b",
    re.IGNORECASE,
)
_CLOUD = re.compile(r"\b(azure|aws|amazon|ec2|google|gcp|gce)\b", re.IGNORECASE)
"""Those that rent out virtual machines, unless the machine's name says otherwise."""
_BARE_METAL = re.compile(r"bare[ _-]?metal|[.-]metal\b", re.IGNORECASE)
_MIG_SLICES = re.compile(r"(?:(?P<count>[0-9]{1,4})x)?(?P<compute>[1-7])g[._](?P<gb>[0-9]{1,3})gb", re.IGNORECASE)
"""Such as `7x1g.10gb`."""
_GPUS_IN_NAME = re.compile(r"(?<=[0-9A-Z])x(?P<count>[0-9]{1,3})(?=[_-]|$)")
"""As in `R7525_A100-PCIE-40GBx3_TRT`."""
_MIG_SUFFIX = re.compile(r"\s*\(.*MIG.*\)|[ _-]MIG.*")
"""What follows the card's own name in `NVIDIA A100-SXM-80GB (7x1g.10gb MIG)`."""


@dataclass(frozen=True)
class _Split:
    """A system's equal tenants."""

    profile: str
    tenants: int
    share: float
    """Each tenant's part of all the system's GPUs."""


def read_system(path: Path) -> dict[str, str]:
    """A system file's entries as text, without the empty ones."""
    try:
        entries = json.loads(read_text(path, max_bytes=_MAX_SYSTEM_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error
    if not isinstance(entries, dict):
        raise InputError(f"{path} is not a system file.")
    return {key: str(value).strip() for key, value in entries.items() if value not in (None, "")}


def describe_system(name: str, system: Mapping[str, str]) -> tuple[ScenarioInfo, tuple[Tenant, ...]]:
    """The scenario and the tenants that a system stands for. `system` is empty where there is no system file.

    A system file counts physical GPUs. The MIG layout and the hypervisor are only in its free text.
    """
    card = system.get("accelerator_model_name", "")
    notes = [system.get(key, "") for key in _FREE_TEXT_KEYS]
    free_text = " ".join([name, *notes])
    platform = _platform(name, system, f"{free_text} {card}")
    gpus = _gpu_count(system)
    if _name_has_fewer_slices(name, card, gpus):
        gpus = math.ceil(_slices_in(name) / _slices_in(card))
    if gpus == 0:
        scenario = ScenarioInfo(name=name, platform=platform, gpu=None, gpus=None)
        return scenario, (Tenant(name="tenant1", profile="system", host=name),)

    board = _board(card, system.get("accelerator_memory_capacity", ""))
    scenario = ScenarioInfo(name=name, platform=platform, gpu=board.name if board else None, gpus=gpus)
    split = _split(card, free_text, board, gpus)
    device = Device(kind="gpu", name=_MIG_SUFFIX.sub("", card) or "unknown")
    tenants = []
    for number in range(1, min(split.tenants, _MAX_TENANTS) + 1):
        tenant = Tenant(name=f"tenant{number}", profile=split.profile, host=name, share=split.share, device=device)
        tenants.append(tenant)
    return scenario, tuple(tenants)


def disagreement(name: str, system: Mapping[str, str]) -> str | None:
    """A sentence, if a system's name and its file count its slices or GPUs differently. It says which one we follow."""
    card = system.get("accelerator_model_name", "")
    gpus = _gpu_count(system)
    start = f"the system file and the name of {name} disagree"
    if _name_has_fewer_slices(name, card, gpus):
        in_file = f"{_slices_in(card) * gpus} slices on {gpus} GPUs"
        return f"{start}: the file has {in_file}, and the name {_slices_in(name)}. The name's count is used"
    in_name = _GPUS_IN_NAME.search(name)
    per_node = _leading_number(system.get("accelerators_per_node", ""))
    if in_name and gpus and int(in_name["count"]) not in (gpus, per_node, gpus // per_node):
        return f"{start}: the file has {gpus} GPUs, and the name {in_name['count']}. The file's count is used"
    return None


def _name_has_fewer_slices(name: str, card: str, gpus: int) -> bool:
    """Whether the file lists all the machine's GPUs, though the system's name says that only some slices ran."""
    in_name = _slices_in(name)
    on_each_gpu = _slices_in(card)
    if not in_name or not on_each_gpu or _GPUS_IN_NAME.search(name):
        return False
    return in_name % on_each_gpu == 0 and in_name < on_each_gpu * gpus


def _slices_in(text: str) -> int:
    """How many MIG slices the text names, or 0."""
    slices = _MIG_SLICES.search(text)
    if slices is None:
        return 0
    return int(slices["count"] or 1)


def _platform(name: str, system: Mapping[str, str], text: str) -> str:
    """What the system ran on. `text` is all its free text. A vGPU whose hypervisor is not named is vSphere's."""
    if _VSPHERE.search(text):
        return "vsphere"
    words = text.replace("_", " ")
    names = " ".join([name, system.get("system_name", ""), system.get("submitter", "")]).replace("_", " ")
    is_in_a_cloud = _CLOUD.search(names) and not _BARE_METAL.search(words)
    if is_in_a_cloud or _OTHER_HYPERVISOR.search(words):
        return VIRTUAL_MACHINE
    if _VGPU.search(text) or vgpu_type_in(system.get("accelerator_model_name", "")):
        return "vsphere"
    return "bare-metal" if system else "unknown"


def _gpu_count(system: Mapping[str, str]) -> int:
    per_node = _leading_number(system.get("accelerators_per_node", ""))
    nodes = _leading_number(system.get("number_of_nodes", "")) or 1
    return min(per_node * nodes, _MAX_TENANTS)


def _leading_number(text: str) -> int:
    """The whole number that starts the text, or 0."""
    digits = re.match(r"[0-9]{1,6}", text)
    return int(digits[0]) if digits else 0


def _split(card: str, free_text: str, board: Board | None, gpus: int) -> _Split:
    """MIG slices if the card's name or the free text names some, and otherwise one tenant for each GPU."""
    in_card = _MIG_SLICES.search(card)
    slices = in_card or _MIG_SLICES.search(free_text)
    if slices is None:
        return _Split("whole", tenants=gpus, share=1 / gpus)
    count = int(slices["count"] or 1)
    # A card's name counts the slices of one GPU, where a system's name counts those of all.
    tenants = count * gpus if in_card else max(count, gpus)
    compute_slices = board.compute_slices if board and board.slices else USUAL_COMPUTE_SLICES
    share = int(slices["compute"]) / compute_slices / gpus
    return _Split(f"{slices['compute']}g.{slices['gb']}gb", tenants, share)


def _board(card: str, memory: str) -> Board | None:
    """The board that the card's name tells, or that name together with its memory size."""
    name = _MIG_SLICES.sub("", _MIG_SUFFIX.sub("", card))
    for boards in (boards_in(f"{name} {memory}"), boards_in(name)):
        if len(boards) == 1:
            return boards[0]
    return None
