"""A plan for one host, and its steps in words, as `provision --dry-run` shows them. Pure."""

from dataclasses import dataclass

from vgpubench.gpus.placement import power_on_order
from vgpubench.gpus.profiles import Profile
from vgpubench.platforms.size import Size
from vgpubench.platforms.vsphere.ownership import Mark, vm_name
from vgpubench.platforms.vsphere.planning.cloning import Cloning
from vgpubench.platforms.vsphere.planning.desired_vm import DesiredVm, advanced_settings, describe_settings, differences
from vgpubench.platforms.vsphere.planning.gpu_choice import GpuChoice
from vgpubench.platforms.vsphere.planning.guestinfo import METADATA
from vgpubench.platforms.vsphere.state import EsxiHost, VmState
from vgpubench.schema.base import Check
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True)
class HostPlan:
    """What must be done on one host for the pool to match a scenario."""

    choice: GpuChoice
    desired_vms: tuple[DesiredVm, ...]
    """In the order of the scenario's tenants."""
    cloning: Cloning | None
    """None if every VM exists."""
    checks: tuple[Check, ...]
    """The preflight checks. If one has failed, the plan must not be carried out."""
    to_power_off: tuple[VmState, ...] = ()
    """The first of a scenario's plans has those of all its hosts."""
    start_order: tuple[int, ...] = ()
    """Positions in `desired_vms`. Slices never move, so all start together, on an empty GPU, or none does."""

    @property
    def host(self) -> EsxiHost:
        return self.choice.host

    def steps(self) -> list[str]:
        """The plan in words, one step to a line. Empty if the VMs already match the scenario."""
        steps = [f"power off {vm.name}" for vm in self.to_power_off]

        for desired in self.desired_vms:
            if desired.existing is None and self.cloning:
                clone_type = "linked" if self.cloning.linked else "full"
                steps.append(f"clone {desired.name} from {self.cloning.template.name} ({clone_type})")
            elif desired.must_be_adopted:
                steps.append(f"adopt {desired.name}")

        for desired in self.desired_vms:
            if desired.existing and desired.existing.host != self.host.ref:
                steps.append(f"move {desired.name} back to {self.host.name}")

        for desired in self.desired_vms:
            changes = self._describe_changes(desired)
            if changes:
                steps.append(f"configure {desired.name}: {'; '.join(changes)}")

        movable_names = [desired.name for desired in self.desired_vms if self.host.drs_may_move(desired.existing)]
        if movable_names:
            steps.append(f"turn DRS off for {', '.join(movable_names)}")

        for position in self.start_order:
            desired = self.desired_vms[position]
            steps.append(f"power on {desired.name} ({desired.profile_name})")
        return steps

    def _describe_changes(self, desired: DesiredVm) -> list[str]:
        """What an existing VM lacks, or all that a new clone must be given."""
        if desired.existing:
            return differences(desired, desired.existing)
        assert self.cloning is not None
        template = self.cloning.template
        changes = _describe_hardware(str(desired.size), desired.describe_gpus())
        if template.hardware_version < desired.minimum_hardware_version:
            changes.append(f"hardware version {desired.minimum_hardware_version}")
        if template.needs_larger_disk(desired.minimum_disk_gb):
            changes.append(f"a disk of {desired.minimum_disk_gb} GB")
        if desired.network:
            changes.append(f"network {desired.network.name}")
        if desired.fast_nic:
            changes.append(str(desired.fast_nic))
        return [*changes, *describe_settings(desired.settings), "cloud-init data"]


def start_order_for(scenario: Scenario) -> list[int]:
    """The positions of one host's tenants, in an order in which their slices fit."""
    slices = [profile.slice for profile in scenario.per_host if profile.slice]
    if not slices or scenario.board is None:
        return list(range(len(scenario.per_host)))
    positions: list[int] = []
    for next_slice in power_on_order(scenario.board, slices):
        for position, tenant_slice in enumerate(slices):
            if tenant_slice == next_slice and position not in positions:
                positions.append(position)
                break
    return positions


def outline(scenario: Scenario, lab: Lab) -> list[str]:
    """The steps for an empty pool, as far as they can be known with no vCenter to ask."""
    profiles = scenario.profiles
    names = [vm_name("POOL", number) for number in range(1, len(profiles) + 1)]
    vcpus = lab.vm.vcpus or scenario.vm.vcpus
    memory_gb = lab.vm.memory_gb or scenario.vm.memory_gb
    size = str(Size(vcpus, memory_gb)) if vcpus and memory_gb else "a size that fits the host"
    # One key each stands for cloud-init's data and for our marks, whose values are never shown.
    other_changes = describe_settings(advanced_settings(scenario) | {METADATA: "", Mark.SCENARIO: ""})
    if scenario.vm.nic:
        other_changes.append(f"a {scenario.vm.nic} NIC")

    steps = [f"clone {name} from the template" for name in names]
    for name, profile in zip(names, profiles, strict=True):
        changes = _describe_hardware(size, _describe_profile(profile)) + other_changes
        steps.append(f"configure {name}: {'; '.join(changes)}")
    for first_on_host in range(0, len(profiles), len(scenario.per_host)):
        for position_on_host in start_order_for(scenario):
            position = first_on_host + position_on_host
            steps.append(f"power on {names[position]} ({profiles[position].name})")
    return steps


def _describe_hardware(size: str, gpus: str) -> list[str]:
    return [size, "all memory reserved", "EFI without Secure Boot", gpus]


def _describe_profile(profile: Profile) -> str:
    """A profile's GPUs in words, where there is no host to give its own name for them."""
    if profile.type == "cpu":
        description = "no GPU"
    elif profile.type == "passthrough":
        description = "a passthrough GPU"
    else:
        description = f"vGPU {profile.name}"
    if profile.gpus == 1:
        return description
    return f"{profile.gpus} × {description.removeprefix('a ')}"
