"""Checks each privilege that provisioning needs, on the object that needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.planning.cloning import Cloning, clone_hardware_version, minimum_disk_gb
from vgpubench.platforms.vsphere.planning.plan import HostPlan
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import EsxiHost, Inventory, MoRef, VirtualNetwork, VmState
from vgpubench.schema.base import Check
from vgpubench.spec.lab import Vsphere

_TO_CONFIGURE = (
    "VirtualMachine.Config.AddRemoveDevice",
    "VirtualMachine.Config.AdvancedConfig",
    "VirtualMachine.Config.CPUCount",
    "VirtualMachine.Config.Memory",
    "VirtualMachine.Config.Resource",
    "VirtualMachine.Config.Settings",
    "VirtualMachine.Interact.PowerOff",
    "VirtualMachine.Interact.PowerOn",
)
_TO_OWN_CLONES = (
    "VirtualMachine.Inventory.CreateFromExisting",
    "VirtualMachine.Inventory.Delete",
)
_SOMETIMES_ON_VMS = (
    "VirtualMachine.Config.EditDevice",
    "VirtualMachine.Interact.DeviceConnection",
)
_SOMETIMES_ON_CLONES = (
    "VirtualMachine.Config.Annotation",
    "VApp.ApplicationConfig",
    "Resource.ColdMigrate",
)


@dataclass(frozen=True)
class _Need:
    """Privileges that provisioning needs on one object."""

    description: str
    """The object, as a message names it."""
    ref: MoRef
    privileges: tuple[str, ...]
    is_certain: bool = True
    """False for privileges that only some steps, or only some versions of vSphere, ask for."""


def privilege_checks(session: Session, config: Vsphere, inventory: Inventory, plans: Sequence[HostPlan]) -> list[Check]:
    """A check for each object on which this login lacks a privilege that the plans need, or else one that passes."""
    needs = []
    for plan in plans:
        needs += _needs_of_plan(config, inventory, plan)
    checks = []
    for need in dict.fromkeys(needs):
        try:
            missing = _missing_privileges(session, need)
        except VgpubenchError as error:
            return [Check(name="privileges", outcome="unverified", detail=str(error))]
        if not missing:
            continue
        lacks = f"on {need.description}, this user lacks {', '.join(missing)}"
        if need.is_certain:
            checks.append(Check(name="privileges", outcome="fail", detail=f"{lacks}. docs/vsphere.md lists them all."))
        else:
            checks.append(Check(name="privileges", outcome="warn", detail=f"{lacks}, which some steps may need."))
    if needs and not checks:
        checks.append(Check(name="privileges", outcome="pass", detail="each is held on the object that needs it"))
    return checks


def _missing_privileges(session: Session, need: _Need) -> list[str]:
    def ask() -> Any:
        login = session.content.sessionManager.currentSession
        return session.content.authorizationManager.HasPrivilegeOnEntity(need.ref, login.key, list(need.privileges))

    held = session.call("read our privileges", ask)
    return [name for name, is_held in zip(need.privileges, held, strict=True) if not is_held]


def _needs_of_plan(config: Vsphere, inventory: Inventory, plan: HostPlan) -> list[_Need]:
    host = plan.host
    needs = []
    if plan.cloning:
        needs += _needs_for_cloning(config, inventory, plan.cloning, host)
    for desired in plan.desired_vms:
        if desired.existing:
            needs.append(_Need(f"the VM {desired.name}", desired.existing.ref, _TO_CONFIGURE))
            needs.append(_Need(f"the VM {desired.name}", desired.existing.ref, _SOMETIMES_ON_VMS, is_certain=False))
        if desired.network:
            needs.append(_network_need(desired.network, is_certain=True))
    if host.drs_enabled:
        needs.append(_Need(f"the cluster of {host.name}", host.compute_resource, ("Host.Inventory.EditCluster",)))
    return needs


def _needs_for_cloning(config: Vsphere, inventory: Inventory, cloning: Cloning, host: EsxiHost) -> list[_Need]:
    """Clones do not exist yet, so their privileges are checked on the folder from which they will inherit them."""
    template = cloning.template
    clone_action = "DeployTemplate" if template.is_template else "Clone"
    on_clones = (*_TO_OWN_CLONES, *_TO_CONFIGURE, *_privileges_to_grow(config, template, host))
    needs = [
        _Need(f"the template {template.name}", template.ref, (f"VirtualMachine.Provisioning.{clone_action}",)),
        _Need("the VM folder", cloning.folder, on_clones),
        _Need("the VM folder", cloning.folder, (*_SOMETIMES_ON_VMS, *_SOMETIMES_ON_CLONES), is_certain=False),
        _Need(f"the resource pool of {host.name}", cloning.resource_pool, ("Resource.AssignVMToPool",)),
        _Need(f"the datastore {cloning.datastore.name}", cloning.datastore.ref, ("Datastore.AllocateSpace",)),
    ]
    for network in inventory.networks_of(host):
        if network.key == template.network_key:
            clones_stay_on_it = config.network is None
            needs.append(_network_need(network, is_certain=clones_stay_on_it))
    return needs


def _network_need(network: VirtualNetwork, is_certain: bool) -> _Need:
    return _Need(f"the network {network.name}", network.ref, ("Network.Assign",), is_certain)


def _privileges_to_grow(config: Vsphere, template: VmState, host: EsxiHost) -> list[str]:
    """Those for giving a clone a newer hardware version or a larger disk than its template has."""
    privileges = []
    if template.hardware_version < clone_hardware_version(host):
        privileges.append("VirtualMachine.Config.UpgradeVirtualHardware")
    if template.needs_larger_disk(minimum_disk_gb(config, None)):
        privileges.append("VirtualMachine.Config.DiskExtend")
    return privileges
