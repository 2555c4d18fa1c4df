"""The program through which the controller reads and splits a lab machine's GPUs.

`describe` prints the GPUs as JSON. `arrange STATE` gives one of them a MIG state.

In MIG's terms a slice is a GPU instance, which owns memory and SMs, with compute instances inside it, which run the
work. Each is made from a profile.
"""

import contextlib
import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any

import pynvml as nvml

from vgpubench.agent.nvml import MigMode, NvmlDevice, list_gpus
from vgpubench.schema.gpu_state import Gpus, GpuState, Instance, MigProfile, MigState

_NO_SUCH_PROFILE = (nvml.NVMLError_NotSupported, nvml.NVMLError_InvalidArgument)
_MODE_CHANGE_ATTEMPTS = 10
"""Any process that has the GPU open blocks the change. NVIDIA's runtime opens all GPUs as it starts a container."""
_RETRY_AFTER_S = 1


def describe() -> Gpus:
    """The state of each of this machine's GPUs."""
    return Gpus(gpus=tuple(_state(gpu) for gpu in list_gpus()))


def arrange(wanted: MigState) -> None:
    """Remove a GPU's slices, set its MIG mode, and make the wanted slices."""
    gpu = NvmlDevice(nvml.nvmlDeviceGetHandleByUUID(wanted.uuid))
    if gpu.mig_enabled:
        _destroy_instances(gpu)
    _set_mig_mode(gpu, wanted)
    for instance in wanted.instances:
        _create_instance(gpu, instance)


def _destroy_instances(gpu: NvmlDevice) -> None:
    for gpu_instance in _gpu_instances(gpu):
        for _, compute_instance in _compute_instances(gpu_instance):
            nvml.nvmlComputeInstanceDestroy(compute_instance)
        nvml.nvmlGpuInstanceDestroy(gpu_instance)


def _set_mig_mode(gpu: NvmlDevice, wanted: MigState) -> None:
    mode = gpu.mig_mode or MigMode(current=False, pending=False)
    if mode == MigMode(current=wanted.enabled, pending=wanted.enabled):
        return
    flag = nvml.NVML_DEVICE_MIG_ENABLE if wanted.enabled else nvml.NVML_DEVICE_MIG_DISABLE
    for _ in range(_MODE_CHANGE_ATTEMPTS):
        with contextlib.suppress(nvml.NVMLError_InUse):
            nvml.nvmlDeviceSetMigMode(gpu.handle, flag)
        if gpu.mig_enabled == wanted.enabled:
            return
        time.sleep(_RETRY_AFTER_S)
    sys.exit(
        f"the GPU needs a reset before MIG is {'on' if wanted.enabled else 'off'}. Stop what holds it "
        f"(such as DCGM), or run `nvidia-smi -i {wanted.uuid} -mig {flag}` and reboot"
    )


def _create_instance(gpu: NvmlDevice, wanted: Instance) -> None:
    placement = nvml.c_nvmlGpuInstancePlacement_t(start=wanted.start, size=wanted.size)
    gpu_instance = nvml.nvmlDeviceCreateGpuInstanceWithPlacement(gpu.handle, wanted.profile_id, ctypes.byref(placement))
    profile_ids = wanted.compute_profiles
    if profile_ids is None:
        offered = _compute_profiles(gpu_instance)
        largest = max(offered, key=lambda profile: (profile.sliceCount, profile.multiprocessorCount))
        profile_ids = (largest.id,)
    for profile_id in profile_ids:
        nvml.nvmlGpuInstanceCreateComputeInstance(gpu_instance, profile_id)


def _state(gpu: NvmlDevice) -> GpuState:
    device = gpu.identity()
    instances: dict[int, Instance] = {}
    profiles: list[MigProfile] = []
    slices: dict[int, NvmlDevice] = {}
    if gpu.mig_enabled:
        if not device.virtual:  # a guest sees its slice, and may not look at the instances behind it
            instances = _instances_by_id(gpu)
            profiles = _offered_profiles(gpu)
        slices = _slices(gpu, instances)

    in_order = sorted(instances.values(), key=lambda instance: instance.start)
    return GpuState(
        device=device,
        address=gpu.pci_address,
        compute_capability=gpu.compute_capability,
        has_mig=gpu.mig_mode is not None,
        mig=MigState(uuid=device.uuid or "", enabled=gpu.mig_enabled, instances=tuple(in_order)),
        profiles=tuple(profiles),
        slices={position: mig_device.identity() for position, mig_device in slices.items()},
        processes=_count_processes([gpu, *slices.values()]),
    )


def _instances_by_id(gpu: NvmlDevice) -> dict[int, Instance]:
    instances = {}
    for gpu_instance in _gpu_instances(gpu):
        info = nvml.nvmlGpuInstanceGetInfo(gpu_instance)
        instances[info.id] = Instance(
            profile_id=info.profileId,
            start=info.placement.start,
            size=info.placement.size,
            compute_profiles=tuple(profile_id for profile_id, _ in _compute_instances(gpu_instance)),
        )
    return instances


def _slices(gpu: NvmlDevice, instances: dict[int, Instance]) -> dict[int, NvmlDevice]:
    """The MIG devices by their instance's start, or by their index if the instances are unknown."""
    slices = {}
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu.handle)):
        try:
            handle = nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu.handle, index)
        except nvml.NVMLError_NotFound:
            continue
        position = index
        if instances:
            position = instances[nvml.nvmlDeviceGetGpuInstanceId(handle)].start
        slices[position] = NvmlDevice(handle)
    return slices


def _count_processes(devices: list[NvmlDevice]) -> int | None:
    """How many processes compute on these devices. None if NVML lists those of none."""
    listings = [device.process_ids() for device in devices]
    readable = [process_ids for process_ids in listings if process_ids is not None]
    if not readable:
        return None
    return len(set.union(*readable))


def _offered_profiles(gpu: NvmlDevice) -> list[MigProfile]:
    offered = []
    for profile in _gpu_profiles(gpu):
        placements = _possible_placements(gpu, profile.id)
        if not placements:
            continue
        offered.append(
            MigProfile(
                id=profile.id,
                name=profile.name.removeprefix("MIG "),
                compute=profile.sliceCount,
                starts=tuple(sorted(placement.start for placement in placements)),
                size=placements[0].size,
            )
        )
    return offered


def _possible_placements(gpu: NvmlDevice, profile_id: int) -> list[Any]:
    """Where a profile can go on an empty GPU. There may be more places than it can have instances."""
    count = ctypes.c_uint()
    try:
        nvml.nvmlDeviceGetGpuInstancePossiblePlacements(gpu.handle, profile_id, None, ctypes.byref(count))
    except _NO_SUCH_PROFILE:
        return []
    placements = (nvml.c_nvmlGpuInstancePlacement_t * count.value)()
    nvml.nvmlDeviceGetGpuInstancePossiblePlacements(gpu.handle, profile_id, placements, ctypes.byref(count))
    return list(placements[: count.value])


def _gpu_instances(gpu: NvmlDevice) -> list[Any]:
    """The handle of each GPU instance."""
    handles = []
    for profile in _gpu_profiles(gpu):
        handles += _instances_of(profile, gpu.handle, nvml.nvmlDeviceGetGpuInstances, nvml.c_nvmlGpuInstance_t)
    return handles


def _compute_instances(gpu_instance: Any) -> list[tuple[int, Any]]:
    """The profile id and the handle of each compute instance."""
    instances = []
    for profile in _compute_profiles(gpu_instance):
        handles = _instances_of(
            profile, gpu_instance, nvml.nvmlGpuInstanceGetComputeInstances, nvml.c_nvmlComputeInstance_t
        )
        instances += [(profile.id, handle) for handle in handles]
    return instances


def _instances_of(profile: Any, parent: Any, nvml_function: Callable[..., object], handle_type: Any) -> list[Any]:
    """Call one of NVML's functions that fill an array with the handles of a profile's instances."""
    handles = (handle_type * profile.instanceCount)()
    count = ctypes.c_uint()
    nvml_function(parent, profile.id, handles, ctypes.byref(count))
    return list(handles[: count.value])


def _gpu_profiles(gpu: NvmlDevice) -> list[Any]:
    return _existing_profiles(
        nvml.NVML_GPU_INSTANCE_PROFILE_COUNT,
        lambda number: nvml.nvmlDeviceGetGpuInstanceProfileInfo(gpu.handle, number, version=2),
    )


def _compute_profiles(gpu_instance: Any) -> list[Any]:
    shared = nvml.NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED
    return _existing_profiles(
        nvml.NVML_COMPUTE_INSTANCE_PROFILE_COUNT,
        lambda number: nvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(gpu_instance, number, shared, version=1),
    )


def _existing_profiles(count: int, read_profile: Callable[[int], Any]) -> list[Any]:
    """NVML cannot list a GPU's profiles, so ask for each number that it knows."""
    profiles = []
    for number in range(count):
        try:
            profiles.append(read_profile(number))
        except _NO_SUCH_PROFILE:
            continue
    return profiles


if __name__ == "__main__":
    try:
        nvml.nvmlInit()
        if sys.argv[1] == "arrange":
            arrange(MigState.model_validate_json(sys.argv[2]))
        else:
            print(describe().model_dump_json())
    except nvml.NVMLError as error:
        sys.exit(f"NVML says: {error}")
