"""Lists and reads GPUs and their MIG slices through NVML, NVIDIA's management library."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import pynvml

from vgpubench.agent.errors import JobFailed
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Device
from vgpubench.schema.pci import format_pci_address

T = TypeVar("T")

_MIB = 2**20
_THROTTLE_REASONS = {0x08: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "the power brake"}
"""The bits of NVML's clock event reasons that mean trouble. Reaching the power cap is normal under load."""

SLICE_MEND = "Check that `mode` is `auto` in /etc/nvidia-container-runtime/config.toml, and update the toolkit"


class MigMode(NamedTuple):
    """Whether MIG is on."""

    current: bool
    pending: bool
    """What it will be after the GPU's next reset."""


def list_gpus() -> list["NvmlDevice"]:
    """This machine's whole GPUs, in NVML's order. Raises `NVMLError` if the driver does not work."""
    pynvml.nvmlInit()
    return [NvmlDevice(pynvml.nvmlDeviceGetHandleByIndex(index)) for index in range(pynvml.nvmlDeviceGetCount())]


def driver_version() -> str:
    """Such as `580.65.06`."""
    return str(pynvml.nvmlSystemGetDriverVersion())


class NvmlDevice:
    """A GPU, a vGPU or a MIG slice, opened through NVML.

    Its properties raise `NVMLError`. Its methods do without a reading that fails, and note why in `missing`.
    """

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.missing: dict[str, str] = {}
        """Why each reading that failed did."""
        self._is_slice = bool(self._read("mig", lambda: pynvml.nvmlDeviceIsMigDeviceHandle(handle)))
        self._board = handle
        """The whole GPU. Power, clocks and the licence can be read only from it."""
        if self._is_slice:
            self._board = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle)

    @classmethod
    def by_uuid(cls, uuid: str) -> "NvmlDevice":
        """Open a tenant's device, or fail its job."""
        try:
            pynvml.nvmlInit()
            return cls(pynvml.nvmlDeviceGetHandleByUUID(uuid))
        except pynvml.NVMLError as error:
            cause = f"NVML cannot open the GPU {uuid}: {error}"
            if uuid.startswith("MIG-"):
                cause += f". The container was not given this slice. {SLICE_MEND}"
            raise JobFailed(cause) from error

    @property
    def uuid(self) -> str:
        """Begins with `GPU-` or `MIG-`."""
        return str(pynvml.nvmlDeviceGetUUID(self.handle))

    @property
    def name(self) -> str:
        """The board's, also for a slice."""
        return str(pynvml.nvmlDeviceGetName(self._board))

    @property
    def board_uuid(self) -> str:
        """That of the whole GPU, also for a slice."""
        return str(pynvml.nvmlDeviceGetUUID(self._board))

    @property
    def is_exclusive(self) -> bool:
        """Whether the board lets only one process, or one MPS server, compute on it."""
        return bool(pynvml.nvmlDeviceGetComputeMode(self._board) == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)

    @property
    def allocated_mib(self) -> int:
        """The memory in use, without the part that the driver reserves."""
        return int(pynvml.nvmlDeviceGetMemoryInfo(self.handle, version=pynvml.nvmlMemory_v2).used // _MIB)

    @property
    def pci_id(self) -> int:
        """The board's PCI device id, without the vendor's id that NVML puts in the low half."""
        return int(pynvml.nvmlDeviceGetPciInfo(self._board).pciDeviceId >> 16)

    @property
    def pci_address(self) -> str:
        """As sysfs and the lab file write it: `0000:3b:00.0`."""
        pci = pynvml.nvmlDeviceGetPciInfo(self._board)
        return format_pci_address(pci.domain, pci.bus, pci.device)

    @property
    def compute_capability(self) -> tuple[int, int]:
        """CUDA's major and minor number."""
        major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(self._board)
        return major, minor

    @property
    def mig_mode(self) -> MigMode | None:
        """None for a board that has no MIG."""
        try:
            current, pending = pynvml.nvmlDeviceGetMigMode(self._board)
        except pynvml.NVMLError_NotSupported:
            return None
        return MigMode(bool(current), bool(pending))

    @property
    def mig_enabled(self) -> bool:
        """Whether the board has MIG, and it is on now."""
        mode = self.mig_mode
        return mode is not None and mode.current

    def identity(self) -> Device:
        """What a record says of this device."""
        readers: dict[str, Callable[[], Any]] = {
            "uuid": lambda: self.uuid,
            "driver": driver_version,
            "memory_mib": lambda: pynvml.nvmlDeviceGetMemoryInfo(self.handle).total // _MIB,
            "power_limit_w": lambda: pynvml.nvmlDeviceGetEnforcedPowerLimit(self._board) / 1000,
            "ecc": lambda: bool(pynvml.nvmlDeviceGetCurrentEccMode(self._board)),
            "pci_id": lambda: self.pci_id,
            "virtual": self._is_virtual,
        }
        if self._is_slice:
            readers["mig_slices"] = lambda: pynvml.nvmlDeviceGetAttributes(self.handle).gpuInstanceSliceCount
        fields = {field: self._read(field, reader) for field, reader in readers.items()}
        name = self._read("name", lambda: self.name) or "unknown GPU"
        missing = {field: why for field, why in self.missing.items() if field in readers}
        return Device(kind="gpu", name=name, missing=missing, **fields)

    def other_slices(self) -> list[str]:
        """The UUIDs of the board's other MIG slices that this process can reach. Empty for a whole GPU."""
        if not self._is_slice:
            return []
        return [mig_slice.uuid for mig_slice in self.reachable_slices() if mig_slice.uuid != self.uuid]

    def reachable_slices(self) -> list["NvmlDevice"]:
        """The board's MIG slices that this process can reach. It needs no privilege."""
        most_slices = self._read("other slices", lambda: pynvml.nvmlDeviceGetMaxMigDeviceCount(self._board))
        reachable = []
        for index in range(most_slices or 0):
            try:
                handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(self._board, index)
                pynvml.nvmlDeviceGetUUID(handle)
                reachable.append(NvmlDevice(handle))
            except pynvml.NVMLError:
                continue  # there is no such slice, or it is hidden from this container
        return reachable

    def readings(self) -> dict[str, float | None]:
        """One row of telemetry."""
        readers: dict[str, Callable[[], float]] = {
            "gpu_memory_mib": lambda: pynvml.nvmlDeviceGetMemoryInfo(self.handle).used // _MIB,
            "gpu_percent": lambda: pynvml.nvmlDeviceGetUtilizationRates(self.handle).gpu,
            "board_power_w": lambda: pynvml.nvmlDeviceGetPowerUsage(self._board) / 1000,
            "sm_clock_mhz": lambda: pynvml.nvmlDeviceGetClockInfo(self._board, pynvml.NVML_CLOCK_SM),
            "temperature_c": self._temperature_c,
        }
        return {column: self._read(column, reader) for column, reader in readers.items()}

    def throttle_reasons(self) -> set[str]:
        """What is slowing the board now."""
        bits = self._read("throttling", self._clock_event_reasons) or 0
        return {reason for bit, reason in _THROTTLE_REASONS.items() if bits & bit}

    def process_ids(self) -> set[int] | None:
        """The processes that compute on it. None if NVML does not list them."""
        processes = self._read("processes", lambda: pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle))
        if processes is None:
            return None
        return {process.pid for process in processes}

    def licence_check(self, when: str) -> Check | None:
        """Check the licence "before", "during" or "after" a run. None where no licence is needed.

        Unlicensed, a vGPU runs at full speed for 20 minutes, and then crawls.
        """
        virtual = self._read("virtual", self._is_virtual)
        licensing = self._read("licence", lambda: pynvml.nvmlDeviceGetGridLicensableFeatures(self._board))
        if licensing is None or not licensing.isGridLicenseSupported:
            if not virtual:
                return None
            why = f"the vGPU's licence cannot be read ({self.missing.get('licence', 'not supported')})"
            return Check(name="licence", outcome="unverified", detail=why)

        features = licensing.gridLicensableFeatures[: licensing.licensableFeaturesCount]
        if any(feature.featureState for feature in features):
            return Check(name="licence", outcome="pass", detail=f"licensed {when} the run")
        if virtual is False:  # a passthrough GPU, under the driver that is meant for vGPUs
            if not any(feature.featureEnabled for feature in features):
                return None
            return Check(name="licence", outcome="warn", detail="the vGPU driver drives this GPU with no licence")
        mend = "Check `drivers.license_token` and the licence server"
        return Check(name="licence", outcome="fail", detail=f"the vGPU was unlicensed {when} the run. {mend}")

    def _read(self, name: str, reader: Callable[[], T]) -> T | None:
        try:
            return reader()
        except pynvml.NVMLError as error:
            self.missing[name] = str(error)
            return None

    def _is_virtual(self) -> bool:
        return bool(pynvml.nvmlDeviceGetVirtualizationMode(self._board) == pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU)

    def _temperature_c(self) -> float:
        try:
            return float(pynvml.nvmlDeviceGetTemperatureV(self._board, pynvml.NVML_TEMPERATURE_GPU))
        except pynvml.NVMLError_FunctionNotFound:  # an older driver has only the call that CUDA 14 removes
            return float(pynvml.nvmlDeviceGetTemperature(self._board, pynvml.NVML_TEMPERATURE_GPU))

    def _clock_event_reasons(self) -> int:
        try:
            return int(pynvml.nvmlDeviceGetCurrentClocksEventReasons(self._board))
        except pynvml.NVMLError_FunctionNotFound:  # as for the temperature
            return int(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._board))
