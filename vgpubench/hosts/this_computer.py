"""The cores and GPUs of this computer."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import pynvml


@dataclass(frozen=True)
class LocalGpu:
    uuid: str
    name: str
    pci_id: int
    mig: bool
    address: str
    driver: str
    compute_capability: tuple[int, int]


def usable_cores() -> list[list[int]]:
    """The hardware threads that we may use, by physical core, within any container's CPU quota."""
    by_core: dict[str, list[int]] = {}
    for thread in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{thread}/topology/thread_siblings_list")
        by_core.setdefault(siblings.read_text() if siblings.exists() else str(thread), []).append(thread)
    cores = list(by_core.values())
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        if (allowed := max(quota // period, 1)) < sum(map(len, cores)):
            return [threads[:1] for threads in cores[:allowed]]
    return cores


def visible_gpus() -> list[LocalGpu]:
    """NVIDIA GPUs, narrowed by `CUDA_VISIBLE_DEVICES`. Empty without a driver."""
    try:
        pynvml.nvmlInit()
        gpus = [_gpu(pynvml.nvmlDeviceGetHandleByIndex(i)) for i in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []
    if (wanted := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return gpus
    names = [name.strip() for name in wanted.split(",") if name.strip()]
    return [gpu for name in names for i, gpu in enumerate(gpus) if name == str(i) or gpu.uuid.startswith(name)]


def driver_fault(devices: Path = Path("/sys/bus/pci/devices")) -> str | None:
    """Why NVML does not work, with the mend, on a computer that has an NVIDIA GPU. None on any other."""
    try:
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            _gpu(pynvml.nvmlDeviceGetHandleByIndex(index))
        return None
    except pynvml.NVMLError as error:
        cause = str(error).rstrip(".")
    if not any(_is_nvidia_gpu(device) for device in devices.glob("*")):
        return None
    return (
        f"This computer has an NVIDIA GPU, and NVML says: {cause}. Install the driver, or reboot if it was just "
        "updated, until `nvidia-smi` works. In a container, start that with `--gpus all`."
    )


def _is_nvidia_gpu(device: Path) -> bool:
    is_display_controller = (device / "class").read_text().startswith("0x03")
    return is_display_controller and (device / "vendor").read_text().strip() == "0x10de"


def _gpu(handle: object) -> LocalGpu:
    try:
        mig = pynvml.nvmlDeviceGetMigMode(handle)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    except pynvml.NVMLError_NotSupported:
        mig = False
    pci = pynvml.nvmlDeviceGetPciInfo(handle)
    return LocalGpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=pynvml.nvmlDeviceGetName(handle),
        pci_id=pci.pciDeviceId >> 16,
        mig=mig,
        address=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0",
        driver=pynvml.nvmlSystemGetDriverVersion(),
        compute_capability=pynvml.nvmlDeviceGetCudaComputeCapability(handle),
    )
