"""Where clones come from and go, and the hardware version and disk that they must have. Pure."""

from dataclasses import dataclass

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.ownership import is_configured
from vgpubench.platforms.vsphere.planning.lookup import find_folder, find_on_host, find_vm
from vgpubench.platforms.vsphere.state import GB, Datastore, EsxiHost, Inventory, MoRef, VmState
from vgpubench.spec.lab import Vsphere

SOFTWARE_BYTES = 50 * GB
"""What the driver, the Triton image and the models take in a guest."""
DYNAMIC_DIRECTPATH_HARDWARE_VERSION = 17
"""The first hardware version with Dynamic DirectPath."""
DEVICE_GROUP_HARDWARE_VERSION = 20
"""The first hardware version with device groups."""
_DEFAULT_DISK_GB = 100


@dataclass(frozen=True)
class Cloning:
    """How one host's new VMs are made: from which template, and into which places."""

    template: VmState
    datastore: Datastore
    folder: MoRef
    resource_pool: MoRef
    linked: bool
    """Whether they are linked clones of the template's snapshot."""
    disk_bytes: int
    """The size of each clone's disks."""


def plan_cloning(config: Vsphere, host: EsxiHost, inventory: Inventory) -> Cloning:
    """Decide how to clone VMs for this host, from what the lab file names and what the template has."""
    if not inventory.is_vcenter:
        raise VgpubenchError("A standalone ESXi host cannot clone. Make the VMs, and list them as `vsphere.vms`.")
    if config.template is None:
        raise VgpubenchError("Set `vsphere.template` to the VM or template to clone.")
    template = find_vm(config.template, "template", inventory)
    disk_gb = minimum_disk_gb(config, None)
    must_grow = template.needs_larger_disk(disk_gb)
    # A linked clone reads the template's disks, and we never take a snapshot of a VM that is not ours.
    can_link = template.snapshot is not None and host.reaches_datastores_of(template)
    return Cloning(
        template=template,
        datastore=_datastore(config, host, inventory, template),
        folder=find_folder(config.folder, inventory).ref if config.folder else template.folder,
        resource_pool=_resource_pool(config, host, inventory),
        linked=can_link and not must_grow,  # a linked clone's disk cannot be extended
        disk_bytes=disk_gb * GB if must_grow else template.disk_bytes,
    )


def clone_hardware_version(host: EsxiHost) -> int:
    """The hardware version that a new clone is raised to. ESXi 6.7 and 6.5 cannot run version 17."""
    if host.api_version >= (7,):
        return DYNAMIC_DIRECTPATH_HARDWARE_VERSION
    if host.api_version >= (6, 7):
        return 14
    return 13


def is_new_clone(vm: VmState | None) -> bool:
    """Whether a clone is still to be made (None), or has not been configured for any scenario yet."""
    return vm is None or not is_configured(vm)


def minimum_disk_gb(config: Vsphere, vm: VmState | None) -> int:
    """The least size of a clone's disk, or 0 for any. A VM that is in use grows only if the lab file asks."""
    if config.disk_gb:
        return config.disk_gb
    return _DEFAULT_DISK_GB if is_new_clone(vm) else 0


def _datastore(config: Vsphere, host: EsxiHost, inventory: Inventory, template: VmState) -> Datastore:
    """The datastore that the lab file names, or else the template's, or else the host's only one."""
    datastores = [datastore for datastore in inventory.datastores if datastore.ref in host.datastores]
    if config.datastore is None:
        for datastore in datastores:
            if datastore.ref in template.datastores:
                return datastore
        if len(datastores) == 1:
            return datastores[0]
    return find_on_host(config.datastore, "datastore", datastores)


def _resource_pool(config: Vsphere, host: EsxiHost, inventory: Inventory) -> MoRef:
    """The resource pool that the lab file names, or else the root one of the host's cluster."""
    if not config.resource_pool:
        return host.root_resource_pool
    choices = [choice for choice in inventory.resource_pools if choice.compute_resource == host.compute_resource]
    return find_on_host(config.resource_pool, "resource_pool", choices).ref
