"""Whether a guest has taken up the disk that we extended. Pure."""

from vgpubench.platforms.vsphere.cloning import SOFTWARE_BYTES
from vgpubench.platforms.vsphere.ownership import Mark
from vgpubench.platforms.vsphere.state import GB, Vm
from vgpubench.schema.base import Check


def size_before_growth(vm: Vm) -> int | None:
    """The bytes that the VM's disk had before we extended it, if we did."""
    mark = vm.setting(Mark.GROWN_FROM)
    return int(mark) if mark.isdecimal() else None


def file_system_check(vm: Vm, root_bytes: int) -> Check:
    """Whether the guest's root file system has grown into its extended disk."""
    sizes = f"{vm.name} has a disk of {vm.disk_bytes // GB} GB and a root file system of {root_bytes // GB} GB"
    former_disk_bytes = size_before_growth(vm) or 0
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
