"""Tells whether tenants' pods were given the devices that their scenario names. Pure."""

from collections.abc import Sequence

from vgpubench.gpus.boards import USUAL_COMPUTE_SLICES, Board, board_of_card
from vgpubench.gpus.profiles import Profile, time_sliced
from vgpubench.platforms.devices import mismatch
from vgpubench.platforms.kubernetes.gpus.assignments import Assignment
from vgpubench.platforms.kubernetes.gpus.choosing import gpu_of
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus, Offer
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GivenDevice, GivenGpus

_IDLE_MIB = 256
"""An idle GPU or slice shows less than this in use, and a process that computes takes more."""


def wrong_devices(assignment: Assignment, given: GivenGpus, node: NodeGpus) -> str | None:
    """How what one pod sees differs from what it asked for. None if it does not."""
    wanted = assignment.profile.gpus
    if len(given.devices) != wanted:
        return wrong_count(assignment.offer, wanted, given.devices)
    for each in given.devices:
        reason = _wrong_device(assignment, each, node.board)
        if reason is not None:
            return reason
    return _wrong_mps(assignment, given)


def wrong_count(offer: Offer, wanted: int, devices: Sequence[GivenDevice]) -> str:
    """The reason against a pod that sees more or fewer devices than it asked for."""
    return (
        f"it asked for {wanted} of {offer.resource}, and sees {len(devices)}. "
        "Check `kubernetes.runtime_class` in the lab file, and NVIDIA's container toolkit on the node"
    )


def wrong_placement(assignments: Sequence[Assignment], given: Sequence[GivenGpus], node: NodeGpus) -> str | None:
    """Why the tenants' devices, each of the right sort, are not free or do not belong together. None if they do."""
    devices = [each for of_a_pod in given for each in of_a_pod.devices]
    uuids = {each.device.uuid for each in devices}
    offer = assignments[0].offer
    in_use = _memory_in_use(devices)
    if in_use is not None and not _may_be_idle_with_memory_in_use(offer, devices[0]):
        return f"{in_use}, so another process is on it. `nvidia-smi` on the node shows which"
    if offer.sharing is not None:
        return None if len(uuids) == 1 else f"they were to share one device, and have {len(uuids)}"
    if len(uuids) < len(devices):
        return f"some have the same device, so {offer.resource} stands for replicas, although no label says so"
    gpus = {gpu_of(each, node) for each in devices}
    if offer.is_slice and len(gpus) > 1:
        return f"their slices are on {len(gpus)} GPUs"
    return None


def board_of(given: GivenDevice) -> Board | None:
    return board_of_card(given.device.pci_id, given.device.name)


def part_of_the_gpu(profile: Profile, board: Board | None) -> float:
    """What a tenant's slice, or the GPU that it shares, is of one GPU."""
    if profile.type != "mig":
        return 1
    return profile.compute / (board.compute_slices if board and board.slices else USUAL_COMPUTE_SLICES)


def checks_of_devices(assignments: Sequence[Assignment], given: Sequence[GivenGpus]) -> list[Check]:
    """What holds for a whole turn. `given` was read before any of our processes computed."""
    checks = []
    devices = [each for of_a_pod in given for each in of_a_pod.devices]
    in_use = _memory_in_use(devices)
    if in_use is not None:
        checks.append(Check(name="no-stranger", outcome="warn", detail=in_use))
    if assignments[0].offer.is_slice and board_of(devices[0]) is None:
        detail = f"the catalogue lacks this board, so it is taken to have {USUAL_COMPUTE_SLICES} compute slices"
        checks.append(Check(name="share", outcome="unverified", detail=detail))
    if devices[0].device.virtual:
        detail = "the node is a VM, and other VMs on its GPU cannot be seen from the cluster"
        checks.append(Check(name="no-stranger", outcome="unverified", detail=detail))
    if assignments[0].offer.sharing == "mps":
        checks.append(_mps_check(given))
    return checks


def _memory_in_use(devices: Sequence[GivenDevice]) -> str | None:
    allocated_mib = max(each.allocated_mib or 0 for each in devices)
    if allocated_mib <= _IDLE_MIB:
        return None
    return f"{allocated_mib} MiB of a tenant's device were in use before the tenant started"


def _may_be_idle_with_memory_in_use(offer: Offer, given: GivenDevice) -> bool:
    """An MPS server keeps some. So may a vGPU's host, and Linux, to which a GH200's memory is a NUMA node."""
    return offer.sharing == "mps" or bool(given.device.virtual) or "GH200" in given.device.name


def _wrong_device(assignment: Assignment, given: GivenDevice, board: Board | None) -> str | None:
    device = given.device
    if device.uuid is None:
        return f"it cannot read its device's UUID ({device.missing.get('uuid')})"
    if given.lacks_slice:
        return f"it sees {device.name} in MIG mode, and no slice of it"
    profile = assignment.profile
    if assignment.offer.sharing == "time-slice" and profile.type == "whole" and given.is_exclusive:
        return "its GPU is in the compute mode EXCLUSIVE_PROCESS, so only one tenant could use it"
    if device.virtual and profile.type == "whole" and board is not None and board.vgpu_sizes_gb:
        profile = time_sliced(board.vgpu_sizes_gb[-1])  # as on vSphere, the largest vGPU is the whole GPU
    return mismatch(device, profile, board, in_vm=bool(device.virtual))


def _wrong_mps(assignment: Assignment, given: GivenGpus) -> str | None:
    part = assignment.profile.sharing
    if part is None or part.mode != "mps":
        return "it was made a client of an MPS daemon, although no label says so" if given.has_mps_pipe else None
    if not given.has_mps_pipe:
        return "the device plugin has not made it a client of an MPS daemon"
    if given.mps_thread_percent not in (None, part.thread_percent):
        return f"the MPS daemon gives it {given.mps_thread_percent:g}% of the threads, not {part.thread_percent}%"
    return None


def _mps_check(given: Sequence[GivenGpus]) -> Check:
    """A pod cannot tell the daemon's clients by their ids. But on an exclusive GPU, only clients compute together."""
    if any(each.mps_thread_percent is None for each in given):
        detail = "the device plugin's MPS daemon could not be asked for its limits"
    elif len(given) == 1 or not given[0].devices[0].is_exclusive:
        detail = "a pod cannot see whether its processes are clients of the device plugin's MPS daemon"
    else:
        detail = "the GPU is exclusive, so the tenants computed together through the device plugin's MPS daemon"
        return Check(name="mps", outcome="pass", detail=detail)
    return Check(name="mps", outcome="unverified", detail=detail)
