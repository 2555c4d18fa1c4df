"""Reads the inventory in bulk: first the names of everything, then the details of the hosts and VMs that matter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyVmomi import vim

from vgpubench.platforms.vsphere.host_state import read_hosts
from vgpubench.platforms.vsphere.ownership import VM_NAME_PREFIX
from vgpubench.platforms.vsphere.session import Properties, Session
from vgpubench.platforms.vsphere.state import (
    Datastore,
    Folder,
    Inventory,
    MoRef,
    ResourcePool,
    VirtualNetwork,
    VmState,
    is_host_named,
    parse_version,
)
from vgpubench.platforms.vsphere.vm_state import display_name, read_vms
from vgpubench.spec.lab import Vsphere

_Objects = Mapping[MoRef, Properties]
_SUMMARY_PATHS = {
    vim.HostSystem: ["name"],
    vim.VirtualMachine: ["name", "runtime.host"],
    vim.Datastore: ["name", "summary"],
    vim.Network: ["name"],
    vim.Folder: ["name", "parent", "childType"],
    vim.ResourcePool: ["name", "owner", "runtime"],
}


def read_inventory(session: Session, config: Vsphere) -> Inventory:
    """Read what plans for this lab need, in a number of calls that does not grow with the number of VMs."""
    about = session.content.about
    is_vcenter = about.apiType == "VirtualCenter"
    api_version = parse_version(about.apiVersion)
    objects = session.read_all(_SUMMARY_PATHS)
    all_hosts = _of_type(objects, vim.HostSystem)

    host_refs = _lab_hosts(all_hosts, config, is_vcenter)
    vms = _read_relevant_vms(session, _of_type(objects, vim.VirtualMachine), host_refs, config)
    for vm in vms:
        may_be_ours = vm.name.startswith(VM_NAME_PREFIX)
        if may_be_ours and vm.host in all_hosts and vm.host not in host_refs:
            host_refs.append(vm.host)

    return Inventory(
        is_vcenter=is_vcenter,
        api_version=api_version,
        all_host_names=tuple(properties["name"] for properties in all_hosts.values()),
        hosts=read_hosts(session, host_refs, api_version),
        vms=vms,
        datastores=_accessible_datastores(_of_type(objects, vim.Datastore)),
        networks=_read_networks(session, _of_type(objects, vim.Network), config),
        folders=_vm_folders(_of_type(objects, vim.Folder)),
        resource_pools=_resource_pools(_of_type(objects, vim.ResourcePool)),
    )


def _of_type(objects: _Objects, object_type: type) -> _Objects:
    """The objects of one type whose name could be read."""
    selected = {}
    for ref, properties in objects.items():
        if isinstance(ref, object_type) and "name" in properties:
            selected[ref] = properties
    return selected


def _lab_hosts(all_hosts: _Objects, config: Vsphere, is_vcenter: bool) -> list[MoRef]:
    """The hosts that the lab file means."""
    if len(all_hosts) == 1 and (not is_vcenter or not config.all_hosts):
        return list(all_hosts)  # ESXi often calls itself localhost
    return [ref for ref, properties in all_hosts.items() if is_host_named(properties["name"], config.all_hosts)]


def _read_relevant_vms(
    session: Session, all_vms: _Objects, host_refs: Sequence[MoRef], config: Vsphere
) -> tuple[VmState, ...]:
    """Read the VMs on the lab's hosts, those that may be ours, and those that the lab file names."""
    names_in_lab_file = {config.template, *config.vms}
    refs = []
    for ref, properties in all_vms.items():
        is_on_lab_host = properties.get("runtime.host") in host_refs
        may_be_ours = properties["name"].startswith(VM_NAME_PREFIX)
        if is_on_lab_host or may_be_ours or display_name(properties) in names_in_lab_file:
            refs.append(ref)

    vms = []
    for vm in read_vms(session, refs):
        if vm.name == config.template:
            vms.append(_without_outdated_snapshot(session, vm))
        else:
            vms.append(vm)
    return tuple(vms)


def _without_outdated_snapshot(session: Session, template: VmState) -> VmState:
    """The template, without its snapshot if that has other firmware.

    A linked clone boots the snapshot, so one from before the template got EFI is of no use.
    """
    if template.snapshot is None:
        return template
    snapshot_config = session.read_property(template.snapshot, "config")
    if snapshot_config and snapshot_config.firmware == template.firmware:
        return template
    return replace(template, snapshot=None)


def _accessible_datastores(objects: _Objects) -> tuple[Datastore, ...]:
    datastores = []
    for ref, properties in objects.items():
        summary = properties["summary"]
        if summary.accessible:
            datastores.append(Datastore(ref, display_name(properties), summary.freeSpace or 0))
    return tuple(datastores)


def _read_networks(session: Session, objects: _Objects, config: Vsphere) -> tuple[VirtualNetwork, ...]:
    networks = []
    for ref, properties in objects.items():
        name = display_name(properties)
        if not isinstance(ref, vim.dvs.DistributedVirtualPortgroup):
            networks.append(VirtualNetwork(ref, name, key=name))
        elif name in (config.network, config.nic_network):
            networks.append(_read_port_group(session, ref, name))
        else:
            networks.append(VirtualNetwork(ref, name, key=ref._moId))
    return tuple(networks)


def _read_port_group(session: Session, ref: MoRef, name: str) -> VirtualNetwork:
    """Read all that is needed to connect a NIC to a distributed port group."""
    port_group = session.read([ref], ["key", "config.distributedVirtualSwitch"])[ref]
    switch_ref = port_group["config.distributedVirtualSwitch"]
    switch = session.read([switch_ref], ["uuid"])[switch_ref]
    return VirtualNetwork(ref, name, key=port_group["key"], switch_uuid=switch["uuid"])


def _vm_folders(objects: _Objects) -> tuple[Folder, ...]:
    folders = []
    for ref, properties in objects.items():
        if "VirtualMachine" in properties.get("childType", ()):
            folders.append(Folder(ref, display_name(properties), properties.get("parent")))
    return tuple(folders)


def _resource_pools(objects: _Objects) -> tuple[ResourcePool, ...]:
    resource_pools = []
    for ref, properties in objects.items():
        resource_pool = ResourcePool(ref, display_name(properties), properties.get("owner"))
        if "runtime" in properties:
            memory = properties["runtime"].memory
            resource_pool = replace(resource_pool, unreserved_bytes=memory.unreservedForVm, limit_bytes=memory.maxUsage)
        resource_pools.append(resource_pool)
    return tuple(resource_pools)
