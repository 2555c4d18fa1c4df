"""A program that prints, as JSON, the GPUs and slices that its container was given. It needs no privilege."""

import os
import sys
from collections.abc import Callable
from typing import TypeVar

import pynvml

from vgpubench.agent.mps import MpsControl, NoAnswer
from vgpubench.agent.nvml import NvmlDevice, list_gpus
from vgpubench.schema.gpu_state import GivenDevice, GivenGpus
from vgpubench.schema.mps import PIPE_VARIABLE

T = TypeVar("T")


def describe() -> GivenGpus:
    """Raises `NVMLError` if the driver does not work here."""
    devices = []
    for gpu in list_gpus():
        devices += _given_of(gpu)
    has_mps_pipe = PIPE_VARIABLE in os.environ
    thread_percent = _mps_thread_percent() if has_mps_pipe else None
    return GivenGpus(devices=tuple(devices), has_mps_pipe=has_mps_pipe, mps_thread_percent=thread_percent)


def _given_of(gpu: NvmlDevice) -> list[GivenDevice]:
    """NVML lists a slice's whole GPU as well, so a GPU counts only if none of its slices can be reached."""
    if not _if_readable(lambda: gpu.mig_enabled):
        return [_given(gpu)]
    slices = [_given(mig_slice) for mig_slice in gpu.reachable_slices()]
    return slices or [_given(gpu, lacks_slice=True)]


def _given(device: NvmlDevice, lacks_slice: bool = False) -> GivenDevice:
    return GivenDevice(
        device=device.identity(),
        board_uuid=_if_readable(lambda: device.board_uuid),
        address=_if_readable(lambda: device.pci_address),
        lacks_slice=lacks_slice,
        is_exclusive=_if_readable(lambda: device.is_exclusive),
        allocated_mib=_if_readable(lambda: device.allocated_mib),
    )


def _if_readable(reader: Callable[[], T]) -> T | None:
    try:
        return reader()
    except pynvml.NVMLError:
        return None


def _mps_thread_percent() -> float | None:
    try:
        return float(MpsControl(None).ask("get_default_active_thread_percentage"))
    except (NoAnswer, ValueError):
        return None


if __name__ == "__main__":
    try:
        print(describe().model_dump_json())
    except pynvml.NVMLError as error:
        sys.exit(f"NVML says: {error}")
