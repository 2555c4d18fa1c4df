"""How a VM's guest is reached over SSH, and what is checked inside it that vSphere cannot see."""

from collections.abc import Sequence

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.ssh import SshHost
from vgpubench.platforms.devices import compute_device
from vgpubench.platforms.vsphere.ownership import Mark
from vgpubench.platforms.vsphere.planning.cloning import SOFTWARE_BYTES
from vgpubench.platforms.vsphere.planning.guestinfo import METADATA
from vgpubench.platforms.vsphere.state import GB, VmState
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.jobs import Device
from vgpubench.spec.lab import Ssh


def ssh_host(vm: VmState, address: str, ssh: Ssh) -> SshHost:
    """The guest as an SSH host.

    Its host key is remembered under an alias. New cloud-init data makes new host keys, so it makes a new alias too.
    """
    identity = fingerprint(vm.uuid, vm.settings.get(METADATA))
    alias = f"{vm.name}.{identity}".replace(" ", "_")
    return SshHost(address, ssh, name=vm.name, alias=alias)


def compute_devices(machine: DockerHost, gpu_count: int) -> list[Device]:
    """What the guest computes on: its one MIG device if its vGPU is MIG-backed, and otherwise its GPUs."""
    name = machine.docker.host.name
    gpus = machine.gpus()
    if len(gpus) != gpu_count:
        raise VgpubenchError(f"{name} sees {len(gpus)} GPUs, not {gpu_count}.")
    for gpu in gpus:
        if gpu.mig.enabled and len(gpu.slices) != 1:
            raise VgpubenchError(
                f"{name} has MIG on and {len(gpu.slices)} compute instances, not one. In a MIG-backed guest, "
                "`nvidia-smi mig -cci` makes it. For passthrough, turn MIG off."
            )
    return [compute_device(gpu) for gpu in gpus]


def disk_checks(machines: Sequence[DockerHost], vms: Sequence[VmState]) -> list[Check]:
    """For each VM whose disk we extended, whether its root file system has grown too.

    cloud-init grows it before it lets us in, so there is nothing to wait for.
    """
    checks = []
    for machine, vm in zip(machines, vms, strict=True):
        grown_from = vm.setting(Mark.GROWN_FROM)
        if grown_from.isdecimal():
            checks.append(_growth_check(vm, int(grown_from), _root_bytes(machine)))
    return checks


def _root_bytes(machine: DockerHost) -> int:
    """The size of the guest's root file system."""
    listing = machine.workspace.run(["df", "--block-size=1", "--output=size", "/"]).check("read the disk's size")
    return int(listing.text.split()[-1])


def _growth_check(vm: VmState, former_disk_bytes: int, root_bytes: int) -> Check:
    """A file system that has not grown is only warned of if our software fits in it all the same."""
    sizes = f"{vm.name} has a disk of {vm.disk_bytes // GB} GB and a root file system of {root_bytes // GB} GB"
    if root_bytes > former_disk_bytes:
        return Check(name="disk", outcome="pass", detail=sizes)
    detail = (
        f"{sizes}: cloud-init did not grow it. That needs `growpart` (the package cloud-guest-utils) in the "
        "template, and a root file system on the disk's last partition, not on LVM. Mend the template, "
        "then run `vgpubench teardown`."
    )
    if root_bytes >= SOFTWARE_BYTES:
        return Check(name="disk", outcome="warn", detail=detail)
    return Check(name="disk", outcome="fail", detail=detail)
