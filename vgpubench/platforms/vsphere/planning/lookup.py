"""Finds the objects that the lab file names in the inventory, or says which key to mend. Pure.

A `lab_key` is the key under `vsphere` that holds the name.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.state import (
    Datastore,
    EsxiHost,
    Folder,
    Inventory,
    MoRef,
    ResourcePool,
    VirtualNetwork,
    VmState,
    is_host_named,
)
from vgpubench.spec.fields import nearest
from vgpubench.wording import listed

_HostResource = TypeVar("_HostResource", Datastore, VirtualNetwork, ResourcePool)


def find_hosts(names: Sequence[str], inventory: Inventory) -> list[EsxiHost]:
    """The hosts of these names, in their order. An only host needs no name, and a standalone one takes any."""
    if len(inventory.all_host_names) == 1 and (not names or not inventory.is_vcenter):
        return list(inventory.hosts)
    if not names:
        raise VgpubenchError(f"Set `vsphere.host` to one of: {listed(inventory.all_host_names, 20)}.")
    hosts = []
    for name in names:
        matches = [host for host in inventory.hosts if is_host_named(host.name, [name])]
        if not matches:
            raise VgpubenchError(f"vCenter has no host {name!r}. {nearest(name, inventory.all_host_names[:200])}")
        hosts += matches
    return hosts


def find_vm(name: str, lab_key: str, inventory: Inventory) -> VmState:
    """The one VM or template of this name."""
    matches = [vm for vm in inventory.vms if vm.name == name]
    if not matches:
        raise VgpubenchError(f"`vsphere.{lab_key}`: there is no VM {name!r}.")
    if len(matches) > 1:
        raise VgpubenchError(f"`vsphere.{lab_key}`: {len(matches)} VMs are named {name!r}. Rename one.")
    vm = matches[0]
    if not vm.is_readable:
        raise VgpubenchError(f"`vsphere.{lab_key}`: {name} cannot be read. Its host or datastore may be offline.")
    return vm


def find_on_host(name: str | None, lab_key: str, choices: Sequence[_HostResource]) -> _HostResource:
    """The one of this name among a host's datastores, networks or resource pools."""
    names = [choice.name for choice in choices]
    if name is None:
        raise VgpubenchError(f"Set `vsphere.{lab_key}` to one of: {', '.join(names)}.")
    if name not in names:
        raise VgpubenchError(f"`vsphere.{lab_key}`: the host has no {name!r}. {nearest(name, names)}")
    if names.count(name) > 1:
        raise VgpubenchError(f"`vsphere.{lab_key}`: several are named {name!r}. Rename one.")
    return choices[names.index(name)]


def find_folder(path: str, inventory: Inventory) -> Folder:
    """The one VM folder that has this name, or whose path ends in this one."""
    folders_by_ref = {folder.ref: folder for folder in inventory.folders}
    ending = f"/{path.strip('/')}"
    matches = [folder for folder in inventory.folders if _full_path(folder, folders_by_ref).endswith(ending)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        paths = [_full_path(folder, folders_by_ref) for folder in matches]
        mend = f"Give one path of: {', '.join(paths)}."
    else:
        mend = "Create it first."
    raise VgpubenchError(f"`vsphere.folder`: {len(matches)} VM folders match {path!r}. {mend}")


def _full_path(folder: Folder, folders_by_ref: Mapping[MoRef, Folder]) -> str:
    parent = folders_by_ref.get(folder.parent)
    if parent is None:
        return f"/{folder.name}"
    return f"{_full_path(parent, folders_by_ref)}/{folder.name}"
