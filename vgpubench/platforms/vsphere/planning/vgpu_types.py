"""Matches a profile with a host's vGPU types and its GPUs' modes, and says what to change if none fits. Pure."""

from collections.abc import Sequence

from vgpubench.gpus.boards import Board
from vgpubench.gpus.mixed_sizes import first_without_a_place
from vgpubench.gpus.placement import describe
from vgpubench.gpus.profiles import Profile
from vgpubench.gpus.vgpu_names import VgpuType, parse_vgpu_type
from vgpubench.platforms.vsphere.state import SHARED_DIRECT, EsxiHost, PhysicalGpu
from vgpubench.schema.base import Check

AI_ENTERPRISE_MEND = (
    "C-series and MIG-backed types need the host driver of NVIDIA AI Enterprise (NVD-AIE), "
    "which `vgpubench host driver` installs."
)
MIG_MODE = "multiInstanceGpu"
"""The `vgpu_mode` of a GPU that has MIG on."""
_MIXED_SIZE_MODE = "mixedSize"
_TIME_SLICED_MODES = ("sameSize", _MIXED_SIZE_MODE)
_AMPERE_BOARDS_WITH_MIG = ("a30", "a100-40gb", "a100-80gb")


def vgpu_type_for(profile: Profile, board: Board, host: EsxiHost) -> str | None:
    """The host's own name for a profile, if it offers it. Its prefix varies, so it is matched and never built."""
    compute_slices = profile.slice.compute if profile.slice else None
    for name, vgpu_type in _types_of_board(host, board).items():
        is_same_size = vgpu_type.compute == compute_slices and vgpu_type.memory_gb == profile.memory_gb
        if is_same_size and vgpu_type.series == profile.series and not vgpu_type.media:
            return name
    return None


def missing_type_mend(host: EsxiHost, gpu: PhysicalGpu, profile: Profile, board: Board) -> str:
    """Why the host offers no vGPU type for the profile, and what to do about it."""
    if not host.vgpu_types:
        return f"It offers no vGPU at all. {AI_ENTERPRISE_MEND}"
    if profile.series == "c" and offers_only_graphics_types(host):
        return f"It offers only Q, B and A types. {AI_ENTERPRISE_MEND}"

    board_types = _types_of_board(host, board)
    needs_mig = profile.slice is not None
    names_in_same_mode = []
    for name, vgpu_type in board_types.items():
        is_mig_backed = vgpu_type.compute is not None
        if is_mig_backed == needs_mig:
            names_in_same_mode.append(name)
    if board_types and not names_in_same_mode:
        return mig_mend(host, gpu, profile, board)
    return f"It offers: {', '.join(names_in_same_mode or host.vgpu_types)}. A newer host driver may add it."


def mig_mend(host: EsxiHost, gpu: PhysicalGpu, profile: Profile, board: Board) -> str:
    """How to put a GPU into the MIG mode that the profile needs."""
    if profile.slice:
        current_mode = "off"
        smi_option = "-mig 1"
        action = "mig-on"
    else:
        current_mode = "on"
        smi_option = "-mig 0"
        action = "mig-off"
    if board.name in _AMPERE_BOARDS_WITH_MIG:
        afterwards = "This GPU then needs a reboot of the host."
    else:
        afterwards = "Do not reboot the host afterwards: this GPU needs no reboot, and one turns MIG off."
    return (
        f"MIG mode is {current_mode}. In the host's shell run `nvidia-smi -i {gpu.address} {smi_option}`, or from here "
        f"`vgpubench host {action} --host {host.name} --gpu-address {gpu.address}`. {afterwards}"
    )


def offers_only_graphics_types(host: EsxiHost) -> bool:
    """Whether the host's vGPU types are all of the Q, B and A series, as under NVIDIA's graphics driver."""
    series = {vgpu_type.series for vgpu_type in _parsed_types(host).values()}
    return bool(series) and "c" not in series


def gpus_that_can_run(profile: Profile, board: Board, host: EsxiHost) -> list[PhysicalGpu]:
    """The GPUs on which the host could start this profile. If it names none as being in that mode, any may be."""
    gpus = [gpu for gpu in host.shared_gpus if gpu.device_id in board.pci_ids and gpu.graphics_type == SHARED_DIRECT]
    gpus_in_mode = [gpu for gpu in gpus if _is_in_mode_for(gpu, profile)]
    return gpus_in_mode or gpus


def needs_mixed_size_mode(profiles: Sequence[Profile]) -> bool:
    """Whether these are time-sliced vGPUs of several types."""
    return profiles[0].type == "time-sliced" and len({profile.name for profile in profiles}) > 1


def in_mixed_size_mode(gpus: Sequence[PhysicalGpu]) -> list[PhysicalGpu]:
    return [gpu for gpu in gpus if gpu.vgpu_mode == _MIXED_SIZE_MODE]


def mixed_size_mend(host: EsxiHost, gpu: PhysicalGpu, profiles: Sequence[Profile]) -> str:
    """Why the GPU cannot take vGPUs of several types, and what to do about it."""
    needs = f"{describe(profile.name for profile in profiles)} needs a GPU in mixed-size mode"
    if gpu.vgpu_mode is None:
        return f"{needs}, which {host.name} does not offer. That takes vSphere 8.0.3 or newer."
    return (
        f"{needs}, and {gpu.address} on {host.name} is not. With no VM on it, choose Mixed Size for the device "
        "under Configure > Graphics in the vSphere client."
    )


def mixed_size_checks(board: Board, profiles: Sequence[Profile]) -> list[Check]:
    """A warning for vGPUs that fit the memory, but not NVIDIA's fixed places in it. The host's driver decides."""
    size_gb = first_without_a_place(board, [profile.memory_gb for profile in profiles])
    if size_gb is None:
        return []
    detail = (
        f"In mixed-size mode a vGPU can start only at fixed places in the GPU's memory. By NVIDIA's tables, "
        f"{describe(profile.name for profile in profiles)} leaves none for a vGPU of {size_gb} GB, so its VM may "
        "not start. If so, take out a tenant."
    )
    return [Check(name="vGPU places", outcome="warn", detail=detail)]


def time_slicing_checks(
    host: EsxiHost, candidates: Sequence[PhysicalGpu], tenant_count: int, is_one_type: bool = True
) -> list[Check]:
    """Warnings for time-sliced vGPUs that must share one GPU. Each of `candidates` could take them."""
    if tenant_count < 2:
        return []
    checks = []
    if len(candidates) > 1 and host.assignment_policy == "performance":
        detail = (
            f"{host.name} spreads VMs across its GPUs, so only our pin keeps time-sliced vGPUs on one. If they are "
            'spread, choose "Group VMs on GPU until full" under Configure > Graphics > Host Graphics.'
        )
        checks.append(Check(name="assignment policy", outcome="warn", detail=detail))
    for gpu in candidates:
        if is_one_type and gpu.vgpu_mode == _MIXED_SIZE_MODE:
            detail = (
                f"{gpu.address} on {host.name} is in mixed-size mode, in which fewer vGPUs of one size may fit. "
                "If a VM does not start, choose Same Size for the device under Configure > Graphics."
            )
            checks.append(Check(name="vGPU mode", outcome="warn", detail=detail))
    return checks


def _is_in_mode_for(gpu: PhysicalGpu, profile: Profile) -> bool:
    """Whether the host says that this GPU is in the profile's mode. Hosts say so from vSphere 8.0.3 on."""
    if profile.slice:
        return gpu.vgpu_mode == MIG_MODE
    return gpu.vgpu_mode in _TIME_SLICED_MODES


def _parsed_types(host: EsxiHost) -> dict[str, VgpuType]:
    """The host's vGPU types by name, without those whose names we cannot take apart."""
    types = {}
    for name in host.vgpu_types:
        vgpu_type = parse_vgpu_type(name)
        if vgpu_type:
            types[name] = vgpu_type
    return types


def _types_of_board(host: EsxiHost, board: Board) -> dict[str, VgpuType]:
    types = _parsed_types(host)
    return {name: vgpu_type for name, vgpu_type in types.items() if vgpu_type.board in board.vgpu_boards}
