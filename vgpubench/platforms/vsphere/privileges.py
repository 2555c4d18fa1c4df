"""Checks each privilege that provisioning needs, on the object that needs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.cloning import Cloning, clone_hardware_version, minimum_disk_gb
from vgpubench.platforms.vsphere.plan import Plan
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import EsxiHost, Inventory, Vm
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
    "Recloning.ColdMigrate",
)


@dataclass(frozen=True)
class Need:
    """Privileges on one object."""

    what: str
    ref: Any
    privileges: tuple[str, ...]
    certain: bool = True
    """False for privileges that only some steps, or only some versions of vSphere, ask for."""


def privilege_checks(session: Session, config: Vsphere, inventory: Inventory, plans: Sequence[Plan]) -> list[Check]:
    needs = []
    for plan in plans:
        needs += _needs(config, inventory, plan)
    checks = []
    for need in dict.fromkeys(needs):
        try:
            missing = _missing(session, need)
        except VgpubenchError as error:
            return [Check(name="privileges", outcome="unverified", detail=str(error))]
        if not missing:
            continue
        lacks = f"on {need.what}, this user lacks {', '.join(missing)}"
        if need.certain:
            checks.append(Check(name="privileges", outcome="fail", detail=f"{lacks}. docs/vsphere.md lists them all."))
        else:
            checks.append(Check(name="privileges", outcome="warn", detail=f"{lacks}, which some steps may need."))
    if needs and not checks:
        checks.append(Check(name="privileges", outcome="pass", detail="each is held on the object that needs it"))
    return checks


def _missing(session: Session, need: Need) -> list[str]:
    def ask() -> Any:
        login = session.content.sessionManager.currentSession
        return session.content.authorizationManager.HasPrivilegeOnEntity(need.ref, login.key, list(need.privileges))

    held = session.call("read our privileges", ask)
    return [name for name, is_held in zip(need.privileges, held, strict=True) if not is_held]


def _needs(config: Vsphere, inventory: Inventory, plan: Plan) -> list[Need]:
    host = plan.host
    needs = []
    if plan.cloning:
        needs += _to_clone(config, inventory, plan.cloning, host)
    for desired in plan.desired_vms:
        if desired.existing:
            needs.append(Need(f"the VM {desired.name}", desired.existing.ref, _TO_CONFIGURE))
            needs.append(Need(f"the VM {desired.name}", desired.existing.ref, _SOMETIMES_ON_VMS, certain=False))
        if desired.network:
            needs.append(Need(f"the network {desired.network.name}", desired.network.ref, ("Network.Assign",)))
    if host.drs_enabled:
        needs.append(Need(f"the cluster of {host.name}", host.compute_resource, ("Host.Inventory.EditCluster",)))
    return needs


def _to_clone(config: Vsphere, inventory: Inventory, cloning: Cloning, host: EsxiHost) -> list[Need]:
    template = cloning.template
    verb = "DeployTemplate" if template.is_template else "Clone"
    needs = [
        Need(f"the template {template.name}", template.ref, (f"VirtualMachine.Provisioning.{verb}",)),
        Need("the VM folder", cloning.folder, (*_TO_OWN_CLONES, *_TO_CONFIGURE, *_to_grow(config, template, host))),
        Need("the VM folder", cloning.folder, (*_SOMETIMES_ON_VMS, *_SOMETIMES_ON_CLONES), certain=False),
        Need(f"the resource pool of {host.name}", cloning.resource_pool, ("Recloning.AssignVMToPool",)),
        Need(f"the datastore {cloning.datastore.name}", cloning.datastore.ref, ("Datastore.AllocateSpace",)),
    ]
    for network in inventory.networks:
        if network.key == template.network_key and network.ref in host.networks:
            stays_on_it = config.network is None
            needs.append(Need(f"the network {network.name}", network.ref, ("Network.Assign",), certain=stays_on_it))
    return needs


def _to_grow(config: Vsphere, template: Vm, host: EsxiHost) -> list[str]:
    privileges = []
    if template.hardware_version < clone_hardware_version(host):
        privileges.append("VirtualMachine.Config.UpgradeVirtualHardware")
    if template.needs_larger_disk(minimum_disk_gb(config, None)):
        privileges.append("VirtualMachine.Config.DiskExtend")
    return privileges
