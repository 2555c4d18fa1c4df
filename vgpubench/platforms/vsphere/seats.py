"""What each of a scenario's VMs should be, and how a VM differs from that. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vgpubench.gpus.boards import mmio_size_gb
from vgpubench.gpus.placement import describe, power_on_order
from vgpubench.platforms.size import Size
from vgpubench.platforms.vsphere.growth import needs_larger_disk
from vgpubench.platforms.vsphere.guestinfo import Guest, guestinfo
from vgpubench.platforms.vsphere.ownership import KEYS, NIC, SCENARIO
from vgpubench.platforms.vsphere.state import DeviceGroup, FastNic, GpuDevice, Named, Vm
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.splits import is_whole

PIN = "pciPassthru0.cfg.gpu-pci-id"


@dataclass(frozen=True)
class Seat:
    name: str
    slot: int
    profile: str
    devices: tuple[GpuDevice, ...]
    size: Size
    settings: dict[str, str]
    network: Named | None = None
    vm: Vm | None = None
    """None until it is cloned."""
    adopt: bool = False
    fast_nic: FastNic | None = None
    guest: Guest | None = None
    """None for an adopted VM, which gets no cloud-init data."""
    group: DeviceGroup | None = None
    hardware_version: int = 0
    """The least that it must have."""
    disk_gb: int = 0
    """The least that it must have."""

    @property
    def group_name(self) -> str | None:
        return self.group.name if self.group else None

    def settings_for(self, vm: Vm) -> dict[str, str]:
        """All its advanced settings. cloud-init's data holds MAC addresses, so it is known only once the VM exists."""
        if self.guest is None:
            return self.settings
        return self.settings | guestinfo(self.guest, vm.macs)


def vm_settings(scenario: Scenario, marks: Mapping[str, str], fast_nic: FastNic | None = None) -> dict[str, str]:
    settings = {}
    if scenario.board:
        settings = {
            "pciPassthru.use64bitMMIO": "TRUE",
            "pciPassthru.allowP2P": "TRUE",
            "pciPassthru.64bitMMIOSizeGB": str(
                scenario.vm.mmio_gb or mmio_size_gb(scenario.board, scenario.profiles[0].gpus)
            ),
        }
        if scenario.vm.nic or scenario.profiles[0].gpus > 1:
            settings["pciPassthru.RelaxACSforP2P"] = "TRUE"
        if scenario.is_distributed and has_unified_memory(scenario):
            settings |= _unified_memory_settings(scenario)
    own = {key.lower() for key in scenario.vm.settings}
    settings = {key: value for key, value in settings.items() if key.lower() not in own} | scenario.vm.settings
    return {
        **settings,
        **marks,
        NIC: fast_nic.address if fast_nic else "",
        KEYS: ",".join(settings),
        SCENARIO: scenario.name,
    }


def has_unified_memory(scenario: Scenario) -> bool:
    """Whether the tenants are vGPUs that can have unified memory: MIG-backed ones, or whole GPUs."""
    profile = scenario.profiles[0]
    if profile.kind == "time-sliced":
        return is_whole(profile, scenario.board)
    return profile.kind == "mig"


def _unified_memory_settings(scenario: Scenario) -> dict[str, str]:
    """NCCL does not start on a vGPU without unified memory, which is turned on for each device."""
    devices = scenario.profiles[0].gpus
    if scenario.vm.nic == "passthrough":
        devices += 1  # the adapter is numbered among the vGPUs, and need not be the last
    return {f"pciPassthru{number}.cfg.enable_uvm": "1" for number in range(devices)}


def start_order(scenario: Scenario) -> list[int]:
    """The positions of one host's tenants, in an order in which their slices fit."""
    slices = [profile.slice for profile in scenario.per_host if profile.slice]
    if not slices or scenario.board is None:
        return list(range(len(scenario.per_host)))
    order: list[int] = []
    for one in power_on_order(scenario.board, slices):
        order.append(next(i for i, other in enumerate(slices) if other == one and i not in order))
    return order


def setting_changes(vm: Vm, wanted: Mapping[str, str]) -> dict[str, str]:
    """An empty value removes a setting."""
    kept = {key.lower() for key in wanted}
    stale = [key for key in vm.settings.get(KEYS, "").split(",") if key and key.lower() not in kept]
    return {
        key: value
        for key, value in (dict.fromkeys(stale, "") | dict(wanted)).items()
        if not _same(vm.settings.get(key.lower(), ""), value)
    }


def differences(seat: Seat, vm: Vm) -> list[str]:
    """What must be set, in words. Empty if the VM is as it should be."""
    found = []
    if (vm.vcpus, vm.memory_mb) != (seat.size.vcpus, seat.size.memory_gb * 1024):
        found.append(str(seat.size))
    if not vm.memory_locked:
        found.append("all memory reserved")
    if vm.limited:
        found.append("no CPU or memory limit")
    if vm.firmware != "efi" or vm.secure_boot:
        found.append("EFI without Secure Boot")
    if vm.hardware_version < seat.hardware_version:
        found.append(f"hardware version {seat.hardware_version}")
    if needs_larger_disk(vm, seat.disk_gb):
        found.append(f"a disk of {seat.disk_gb} GB")
    if not has_its_gpus(seat, vm):
        found.append(describe_gpus(seat))
    if vm.fast_nic != seat.fast_nic:
        found.append(str(seat.fast_nic or "no fast NIC"))
    if seat.network and vm.network != seat.network.key:
        found.append(f"network {seat.network.name}")
    return found + describe_settings(setting_changes(vm, seat.settings_for(vm)))


def has_its_gpus(seat: Seat, vm: Vm) -> bool:
    return vm.gpus == seat.devices and vm.device_group == seat.group_name


def describe_gpus(seat: Seat) -> str:
    if seat.group:
        return f"the device group {seat.group.name}"
    return describe_devices(seat.devices)


def describe_devices(devices: Iterable[GpuDevice]) -> str:
    return describe(map(str, devices)) or "no GPU"


def describe_settings(settings: Mapping[str, str]) -> list[str]:
    words = []
    for key, value in settings.items():
        if key.startswith("guestinfo.") and key.split(".")[1] in ("metadata", "userdata"):
            words.append("cloud-init data")
        elif key.startswith("vgpubench."):
            words.append("our marks")
        else:
            words.append(f"{key} = {value}" if value else f"no {key}")
    return list(dict.fromkeys(words))


def _same(held: str, wanted: str) -> bool:
    """ESXi rewrites the case of truth values."""
    return held == wanted or (wanted.lower() in ("true", "false") and held.lower() == wanted.lower())
