"""What a tenant's VM should be for a scenario, and how an existing VM differs from that. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vgpubench.gpus.boards import mmio_size_gb
from vgpubench.gpus.placement import describe
from vgpubench.platforms.size import Size
from vgpubench.platforms.vsphere.ownership import Mark, keys_that_we_set, pool_of
from vgpubench.platforms.vsphere.planning.guestinfo import CloudInit, guestinfo_settings, is_cloud_init_setting
from vgpubench.platforms.vsphere.state import DeviceGroup, FastNic, GpuDevice, VirtualNetwork, VmState
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.splits import is_whole

GPU_PIN_SETTING = "pciPassthru0.cfg.gpu-pci-id"
"""The advanced setting that pins a VM's vGPU to the physical GPU at a PCI address."""


@dataclass(frozen=True)
class DesiredVm:
    """The VM that one tenant needs."""

    name: str
    number: int
    """Its number in the pool."""
    existing: VmState | None
    """The VM as it was when the plan was made. None if it must be cloned."""
    profile_name: str
    size: Size
    gpus: tuple[GpuDevice, ...]
    device_group: DeviceGroup | None
    """The device group as which it gets its GPUs."""
    fast_nic: FastNic | None
    network: VirtualNetwork | None
    """None if it stays on the network that it has."""
    settings: dict[str, str]
    """Its advanced settings and marks, without cloud-init's data."""
    cloud_init: CloudInit | None = None
    """None for an adopted VM, which gets no cloud-init data."""
    minimum_hardware_version: int = 0
    minimum_disk_gb: int = 0

    @property
    def must_be_adopted(self) -> bool:
        """Whether the VM exists, and is in no pool yet."""
        return self.existing is not None and pool_of(self.existing) is None

    def all_settings(self, vm: VmState) -> dict[str, str]:
        """`settings` with cloud-init's data, which holds MAC addresses and so is known only once the VM exists."""
        if self.cloud_init is None:
            return dict(self.settings)
        return self.settings | guestinfo_settings(self.cloud_init, vm.macs)

    def gpus_match(self, vm: VmState) -> bool:
        """Whether the VM already has the GPU devices and the device group that it should."""
        group_name = self.device_group.name if self.device_group else None
        return vm.gpus == self.gpus and vm.device_group == group_name

    def describe_gpus(self) -> str:
        """Its GPUs, in words."""
        if self.device_group:
            return f"the device group {self.device_group.name}"
        return describe_devices(self.gpus)


def scenario_settings(scenario: Scenario, owner: str, fast_nic: FastNic | None) -> dict[str, str]:
    """The advanced settings and marks that a VM gets for a scenario. `owner` is the value of `Mark.OWNER`."""
    settings = advanced_settings(scenario)
    marks = {
        Mark.OWNER: owner,
        Mark.NIC: fast_nic.address if fast_nic else "",
        Mark.SETTING_KEYS: ",".join(settings),
        Mark.SCENARIO: scenario.name,
    }
    return settings | marks


def advanced_settings(scenario: Scenario) -> dict[str, str]:
    """The settings that the scenario's GPUs need, and its own `vm.settings`, which override them."""
    overridden_keys = {key.lower() for key in scenario.vm.settings}
    settings = {key: value for key, value in _gpu_settings(scenario).items() if key.lower() not in overridden_keys}
    return settings | scenario.vm.settings


def can_have_unified_memory(scenario: Scenario) -> bool:
    """Whether the tenants are vGPUs that can have unified memory: MIG-backed ones, or whole GPUs."""
    profile = scenario.profiles[0]
    if profile.type == "time-sliced":
        return is_whole(profile, scenario.board)
    return profile.type == "mig"


def setting_changes(vm: VmState, wanted: Mapping[str, str]) -> dict[str, str]:
    """The settings to write for the VM to have the wanted ones, and none that an earlier scenario left.

    An empty value removes a setting.
    """
    wanted_keys = {key.lower() for key in wanted}
    removals = {key: "" for key in keys_that_we_set(vm) if key.lower() not in wanted_keys}
    changes = {}
    for key, value in {**removals, **wanted}.items():
        if not _is_same_value(vm.setting(key), value):
            changes[key] = value
    return changes


def differences(desired: DesiredVm, vm: VmState) -> list[str]:
    """What the VM lacks, in words. Empty if it is as it should be."""
    lacking = []
    if vm.vcpus != desired.size.vcpus or vm.memory_mb != desired.size.memory_gb * 1024:
        lacking.append(str(desired.size))
    if not vm.reserves_all_memory:
        lacking.append("all memory reserved")
    if vm.has_limits:
        lacking.append("no CPU or memory limit")
    if vm.firmware != "efi" or vm.secure_boot:
        lacking.append("EFI without Secure Boot")
    if vm.hardware_version < desired.minimum_hardware_version:
        lacking.append(f"hardware version {desired.minimum_hardware_version}")
    if vm.needs_larger_disk(desired.minimum_disk_gb):
        lacking.append(f"a disk of {desired.minimum_disk_gb} GB")
    if not desired.gpus_match(vm):
        lacking.append(desired.describe_gpus())
    if vm.fast_nic != desired.fast_nic:
        lacking.append(str(desired.fast_nic or "no fast NIC"))
    if desired.network and vm.network_key != desired.network.key:
        lacking.append(f"network {desired.network.name}")
    changed_settings = setting_changes(vm, desired.all_settings(vm))
    return lacking + describe_settings(changed_settings)


def describe_devices(devices: Iterable[GpuDevice]) -> str:
    """GPU devices in words, such as `2 × grid_a100d-80c`."""
    return describe(map(str, devices)) or "no GPU"


def describe_settings(settings: Mapping[str, str]) -> list[str]:
    """Advanced settings in words. cloud-init's data and our marks are each named once, without their values."""
    descriptions = []
    for key, value in settings.items():
        if is_cloud_init_setting(key):
            descriptions.append("cloud-init data")
        elif key.startswith("vgpubench."):
            descriptions.append("our marks")
        elif value:
            descriptions.append(f"{key} = {value}")
        else:
            descriptions.append(f"no {key}")
    return list(dict.fromkeys(descriptions))


def _gpu_settings(scenario: Scenario) -> dict[str, str]:
    if not scenario.board:
        return {}
    gpu_count = scenario.profiles[0].gpus
    mmio_gb = scenario.vm.mmio_gb or mmio_size_gb(scenario.board, gpu_count)
    settings = {
        "pciPassthru.use64bitMMIO": "TRUE",
        "pciPassthru.allowP2P": "TRUE",
        "pciPassthru.64bitMMIOSizeGB": str(mmio_gb),
    }
    if scenario.vm.nic or gpu_count > 1:
        settings["pciPassthru.RelaxACSforP2P"] = "TRUE"
    if scenario.is_distributed and can_have_unified_memory(scenario):
        settings |= _unified_memory_settings(scenario)
    return settings


def _unified_memory_settings(scenario: Scenario) -> dict[str, str]:
    """Turn unified memory on, which is done for each device. NCCL does not start on a vGPU without it."""
    device_count = scenario.profiles[0].gpus
    if scenario.vm.nic == "passthrough":
        device_count += 1  # the adapter is numbered among the vGPUs, and need not be the last
    return {f"pciPassthru{number}.cfg.enable_uvm": "1" for number in range(device_count)}


def _is_same_value(actual: str, wanted: str) -> bool:
    if wanted.lower() in ("true", "false"):  # ESXi rewrites the case of truth values
        return actual.lower() == wanted.lower()
    return actual == wanted
