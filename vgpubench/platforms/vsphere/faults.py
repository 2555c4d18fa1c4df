"""Turns a vSphere fault into an error that names its causes and its mend."""

from typing import Any

from vgpubench.errors import VgpubenchError

_MMIO_MEND = "The VM has too little MMIO space for its GPU: raise `vm.mmio_gb` in the scenario."
_VGPU_MEND = (
    "The host's driver could not start the vGPU. Check that SR-IOV is on in the server's firmware, that the GPU's "
    "graphics type is Shared Direct, and that its MIG mode suits the profile."
)
POWER_ON_MEND = (
    "The VM's vmware.log names the cause. Common ones are too little MMIO space (raise `vm.mmio_gb` in the "
    "scenario), SR-IOV being off in the server's firmware, and a GPU that another VM holds."
)
_MENDS_BY_TEXT = {
    "MMIO": _MMIO_MEND,
    "Could not initialize plugin": _VGPU_MEND,
    "DevicePowerOn": POWER_ON_MEND,
}
"""The first text that a fault's description holds decides, so the most general comes last."""
_MENDS_BY_FAULT_TYPE = {
    "InvalidLogin": "Check `vsphere.user` and the password.",
    "NoPermission": "Grant the privileges that docs/vsphere.md lists.",
    "InsufficientGraphicsResourcesFault": (
        "The host has no free place for this profile. Check that the GPU's graphics type is Shared Direct, "
        "that its MIG mode suits the profile (`nvidia-smi` in the host's shell), and that no other VM uses it. "
        "With several GPUs in different modes, name each one under `vsphere.mig` and `vsphere.time_sliced`."
    ),
    "InsufficientMemoryResourcesFault": (
        "A VM with a GPU reserves all its memory. Lower `vm.memory_gb` in the lab file, or raise the "
        "resource pool's limit."
    ),
    "InsufficientResourcesFault": "Free resources on the host, or lower `vm` in the lab file.",
    "NoCompatibleHost": "Check that the host still offers the GPU or profile, with `vgpubench doctor`.",
    "NoDiskSpace": "Free space on the datastore, or name another as `vsphere.datastore`.",
    "DuplicateName": "Another VM has this name. Rename it, or set `vsphere.pool`.",
    "RestrictedVersion": "This ESXi licence makes the API read-only. Use vCenter or a paid licence.",
    "TaskInProgress": "Another task is working on this VM. Wait for it, then run the command again.",
    "HostNotConnected": "Reconnect the host in vCenter.",
}


def error_for(purpose: str, fault: Any) -> VgpubenchError:
    """The error to show for a fault. `purpose` is what was tried, and completes "Cannot ..."."""
    faults = _with_causes(fault)
    descriptions = dict.fromkeys(map(_describe, faults))
    description = ", because of ".join(descriptions)
    mend = _mend(faults, description)
    return VgpubenchError(f"Cannot {purpose}: {description}. {mend}".strip())


def _with_causes(fault: Any) -> list[Any]:
    """The fault, then those nested in it."""
    causes = []
    host_faults = getattr(fault, "error", None)  # `NoCompatibleHost` gives each host's reason here
    if isinstance(host_faults, list):
        causes += host_faults
    causes.append(getattr(fault, "faultCause", None))

    faults = [fault]
    for cause in causes:
        if isinstance(cause, Exception):
            faults += _with_causes(cause)
    return faults


def _describe(fault: Any) -> str:
    """One fault's type and messages."""
    messages = [fault.msg]
    for detail in fault.faultMessage or []:
        messages.append(detail.message)
    distinct_messages = dict.fromkeys(filter(None, messages))
    text = " ".join(distinct_messages).rstrip(".")
    privilege = getattr(fault, "privilegeId", None)
    if privilege:
        text += f" (the privilege {privilege} is missing)"
    type_name = _short_name(type(fault))
    return f"{type_name}: {text}" if text else type_name


def _mend(faults: list[Any], description: str) -> str:
    """The mend for the innermost cause that we know, or an empty string."""
    for text, mend in _MENDS_BY_TEXT.items():
        if text in description:
            return mend
    for fault in reversed(faults):
        for fault_type in type(fault).__mro__:
            type_name = _short_name(fault_type)
            if type_name in _MENDS_BY_FAULT_TYPE:
                return _MENDS_BY_FAULT_TYPE[type_name]
    return ""


def _short_name(fault_type: type) -> str:
    """`NoPermission` for `vim.fault.NoPermission`."""
    return fault_type.__name__.rpartition(".")[2]
