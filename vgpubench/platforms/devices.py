"""Chooses a machine's GPUs, and tells whether a tenant sees the one that its scenario names. Pure."""

from collections.abc import Sequence
from typing import TypeVar

from vgpubench.gpus.boards import Board, how_to_name
from vgpubench.gpus.profiles import Profile
from vgpubench.gpus.vgpu_names import parse_vgpu_type
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.jobs import Device

G = TypeVar("G")


def allowed_gpus(gpus: Sequence[GpuState], address: str | None) -> list[GpuState]:
    """The GPU at the PCI address that the lab file names, or all of them if it names none."""
    return [gpu for gpu in gpus if address in (None, gpu.address)]


def gpus_of_tenant(gpus: Sequence[G], profile: Profile, position: int) -> Sequence[G]:
    """Which of a machine's chosen GPUs the tenant at this position is on. Whole GPUs are given out in order."""
    if profile.type == "mig" or profile.sharing is not None:
        return gpus[:1]
    return gpus[position * profile.gpus : (position + 1) * profile.gpus]


def compute_device(gpu: GpuState) -> Device:
    """What computes on a GPU as it is now: its first MIG slice, or else the GPU itself."""
    return next(iter(gpu.slices.values()), gpu.device)


def first_usable_device(gpus: Sequence[GpuState], must_be_free: bool = True) -> Device | None:
    """A GPU or slice that a job can use with no change to the MIG state. None if there is none."""
    for gpu in gpus:
        if gpu.mig.enabled and not gpu.slices:
            continue
        if must_be_free and gpu.processes:
            continue
        return compute_device(gpu)
    return None


def is_vgpu(profile: Profile, in_vm: bool) -> bool:
    """Whether a tenant with this profile computes on a vGPU."""
    return in_vm and profile.type in ("mig", "time-sliced")


def mismatch(device: Device, profile: Profile, board: Board | None, in_vm: bool) -> str | None:
    """How the device that a tenant sees differs from its profile and board. None if it does not."""
    if board and device.pci_id is not None and device.pci_id not in board.pci_ids:
        mend = how_to_name(device.pci_id, device.name).removesuffix(".")
        return f"it sees {device.name}, which is not the {board.title}. {mend}"
    fits = _vgpu_fits if is_vgpu(profile, in_vm) else _physical_device_fits
    if fits(device, profile):
        return None
    if device.mig_slices:
        return f"it sees {device.name} ({device.mig_slices}g slice), not {profile.name}"
    return f"it sees {device.name}, not {profile.name}"


def _vgpu_fits(device: Device, profile: Profile) -> bool:
    vgpu_type = parse_vgpu_type(device.name.partition(" MIG ")[0])
    if vgpu_type is None:
        return False
    return vgpu_type.compute == (profile.compute or None) and vgpu_type.memory_gb == profile.memory_gb


def _physical_device_fits(device: Device, profile: Profile) -> bool:
    if device.virtual or device.mig_slices != (profile.compute or None):
        return False
    if not profile.memory_gb or not device.memory_mib:
        return True
    memory_ratio = device.memory_mib / 1024 / profile.memory_gb
    return 0.8 < memory_ratio < 1.1  # a slice shows a little less than its name says
