"""The cores and GPUs of this computer."""

import os
from dataclasses import dataclass
from pathlib import Path

import pynvml

from vgpubench.agent.cpu_times import cpu_quota
from vgpubench.agent.nvml import driver_version, list_gpus
from vgpubench.schema.jobs import Device

_DISPLAY_CONTROLLER_CLASS = "0x03"
_NVIDIA_VENDOR_ID = "0x10de"


@dataclass(frozen=True)
class LocalGpu:
    """One whole GPU of this computer."""

    uuid: str
    name: str
    pci_id: int
    mig: bool
    """Whether MIG is on."""
    address: str
    driver: str
    compute_capability: tuple[int, int]
    device: Device
    """What a record says of it."""
    is_busy: bool = False
    """Whether some process computed on it when it was read."""


def usable_cores() -> list[list[int]]:
    """The hardware threads that we may use, by physical core, within any container's CPU quota."""
    threads = sorted(os.sched_getaffinity(0))
    threads_by_core: dict[str, list[int]] = {}
    for thread in threads:
        siblings = Path(f"/sys/devices/system/cpu/cpu{thread}/topology/thread_siblings_list")
        core = siblings.read_text() if siblings.exists() else str(thread)
        threads_by_core.setdefault(core, []).append(thread)
    cores = list(threads_by_core.values())

    quota = cpu_quota()
    if quota is not None and quota < len(threads):
        whole_cores = max(int(quota), 1)
        return [core_threads[:1] for core_threads in cores[:whole_cores]]
    return cores


def visible_gpus() -> list[LocalGpu]:
    """NVIDIA GPUs, narrowed and ordered by `CUDA_VISIBLE_DEVICES`. Empty without a driver."""
    try:
        gpus = _all_gpus()
    except pynvml.NVMLError:
        return []
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is None:
        return gpus

    visible = []
    for entry in selection.split(","):
        index_or_uuid = entry.strip()
        if not index_or_uuid:
            continue
        for index, gpu in enumerate(gpus):
            if index_or_uuid == str(index) or gpu.uuid.startswith(index_or_uuid):
                visible.append(gpu)
    return visible


def gpu_index(uuid: str) -> int:
    """A GPU's number in NVML, which is also CUDA's with `CUDA_DEVICE_ORDER=PCI_BUS_ID`."""
    return [gpu.uuid for gpu in _all_gpus()].index(uuid)


def driver_fault(devices: Path = Path("/sys/bus/pci/devices")) -> str | None:
    """Why NVML does not work, with the mend, on a computer that has an NVIDIA GPU. None on any other."""
    try:
        _all_gpus()
        return None
    except pynvml.NVMLError as error:
        cause = str(error).rstrip(".")
    if not any(_is_nvidia_gpu(device) for device in devices.glob("*")):
        return None
    return (
        f"This computer has an NVIDIA GPU, and NVML says: {cause}. Install the driver, or reboot if it was just "
        "updated, until `nvidia-smi` works. In a container, start that with `--gpus all`."
    )


def _all_gpus() -> list[LocalGpu]:
    return [
        LocalGpu(
            uuid=gpu.uuid,
            name=gpu.name,
            pci_id=gpu.pci_id,
            mig=gpu.mig_enabled,
            address=gpu.pci_address,
            driver=driver_version(),
            compute_capability=gpu.compute_capability,
            device=gpu.identity(),
            is_busy=bool(gpu.process_ids()),
        )
        for gpu in list_gpus()
    ]


def _is_nvidia_gpu(device: Path) -> bool:
    is_display_controller = (device / "class").read_text().startswith(_DISPLAY_CONTROLLER_CLASS)
    return is_display_controller and (device / "vendor").read_text().strip() == _NVIDIA_VENDOR_ID
