"""Which VMs are ours: the pool's name, its VMs' names, and the marks that we keep on each VM."""

import getpass
import re
from collections.abc import Iterable, Sequence

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.state import VmState
from vgpubench.schema.base import fingerprint
from vgpubench.spec.lab import Vsphere

VM_NAME_PREFIX = "vgpubench-"


class Mark:
    """The keys of our marks. A mark is an advanced setting, because a standalone host has no custom fields."""

    POOL = "vgpubench.pool"
    """The name of the VM's pool."""
    NUMBER = "vgpubench.slot"
    """The VM's number in its pool, from 1. It gives a clone its name and its static address."""
    UUID = "vgpubench.uuid"
    """The VM's own instance UUID. Someone's copy of our VM has our marks but another UUID, and is not ours."""
    OWNER = "vgpubench.owner"
    """A hash of its maker's SSH keys, which tells apart colleagues who share both logins."""
    HOST = "vgpubench.host"
    """The host that it was made for, so that it is fetched back only if someone else moved it."""
    SCENARIO = "vgpubench.scenario"
    """The scenario that it was last configured for."""
    SETTING_KEYS = "vgpubench.keys"
    """The settings that we made, so that the next scenario can take them away."""
    NIC = "vgpubench.nic"
    """The address of the fast network adapter that we added. Any other is the VM's own, and is left alone."""
    GROWN_FROM = "vgpubench.grownfrom"
    """On a clone whose disk we extended: the bytes that it had before."""
    ADOPTED = "vgpubench.adopted"
    """On a VM that we did not create: its vCPUs, memory and reservation before, to be given back."""
    ORIGINAL_SETTINGS = "vgpubench.former"
    """On an adopted VM: the settings of its own that we replaced, as JSON."""
    ORIGINAL_STATE = "vgpubench.original"
    """On an adopted VM: its own GPUs, limits, network, DRS override and power state, as JSON."""
    HAD_DRS_OVERRIDE = "vgpubench.owndrs"
    """On an adopted VM that came with a DRS override, which is then never removed."""


ALL_MARKS = (
    Mark.HAD_DRS_OVERRIDE,
    Mark.NIC,
    Mark.POOL,
    Mark.NUMBER,
    Mark.UUID,
    Mark.HOST,
    Mark.OWNER,
    Mark.ADOPTED,
    Mark.ORIGINAL_SETTINGS,
    Mark.SCENARIO,
    Mark.SETTING_KEYS,
    Mark.ORIGINAL_STATE,
    Mark.GROWN_FROM,
)


def pool_name_for(config: Vsphere) -> str:
    """The pool that the lab file names, or else this user's own.

    The default comes from the login on this computer and vCenter's, as colleagues often share one of the two.
    """
    if config.pool:
        return config.pool
    try:
        login = getpass.getuser()
    except (KeyError, OSError):
        login = ""
    readable_part = re.sub(r"[^a-z0-9]", "", login.lower())[:16] or "user"
    digest = fingerprint(login, config.user.lower())[:4]
    return f"{readable_part}-{digest}"


def vm_name(pool_name: str, number: int) -> str:
    """The name of one of the pool's clones."""
    return f"{VM_NAME_PREFIX}{pool_name}-{number}"


def membership_marks(pool_name: str, number: int, uuid: str) -> dict[str, str]:
    """The marks that make the VM with this instance UUID a member of the pool."""
    return {Mark.POOL: pool_name, Mark.NUMBER: str(number), Mark.UUID: uuid}


def owner_mark(ssh_keys: Sequence[str]) -> str:
    """The value of `Mark.OWNER` for the holder of these public keys."""
    return fingerprint(ssh_keys) if ssh_keys else ""


def pool_of(vm: VmState) -> str | None:
    """The name of the VM's pool. None for a VM without marks, a template, or a copy of a marked VM."""
    if vm.is_template or not vm.uuid or vm.setting(Mark.UUID) != vm.uuid:
        return None
    return vm.setting(Mark.POOL) or None


def number_of(vm: VmState) -> int:
    """The VM's number in its pool, or 0 if it has none."""
    number = vm.setting(Mark.NUMBER)
    return int(number) if number.isdecimal() else 0


def is_adopted(vm: VmState) -> bool:
    """Whether someone else made the VM, and we must give it back."""
    return bool(vm.setting(Mark.ADOPTED))


def is_configured(vm: VmState) -> bool:
    """Whether we have given the VM a scenario's devices and settings yet."""
    return bool(vm.setting(Mark.SCENARIO))


def keys_that_we_set(vm: VmState) -> list[str]:
    """The keys of the advanced settings that the VM got for its last scenario."""
    return [key for key in vm.setting(Mark.SETTING_KEYS).split(",") if key]


def members(vms: Iterable[VmState], pool_name: str) -> list[VmState]:
    """Those of the VMs that belong to the pool, by number."""
    in_pool = [vm for vm in vms if pool_of(vm) == pool_name]
    return sorted(in_pool, key=lambda vm: (number_of(vm), vm.name))


def unreadable_members(vms: Iterable[VmState], pool_name: str) -> list[VmState]:
    """The VMs with the pool's names whose marks cannot be read, as when their host or datastore is offline."""
    name_without_number = f"{VM_NAME_PREFIX}{pool_name}-"
    return [vm for vm in vms if not vm.is_readable and vm.name.rstrip("0123456789") == name_without_number]


def refuse_colleagues_pool(pool_members: Sequence[VmState], config: Vsphere, ssh_keys: Sequence[str]) -> None:
    """Raise if the pool has our default name, but was made with other SSH keys than ours."""
    if config.pool is not None or not ssh_keys:
        return
    for vm in pool_members:
        owner = vm.setting(Mark.OWNER)
        if owner and owner != owner_mark(ssh_keys):
            pool_name = pool_name_for(config)
            raise VgpubenchError(
                f"The pool {pool_name} was made with another SSH key, so it may be a colleague's. If it is yours, "
                f"set `vsphere.pool: {pool_name}`. If not, set `vsphere.pool` to a name of your own."
            )
