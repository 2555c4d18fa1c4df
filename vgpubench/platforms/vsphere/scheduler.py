"""The policy by which a host's time-sliced vGPUs take turns, as the options of NVIDIA's driver set it."""

import re
from dataclasses import dataclass

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import EsxiHost

BEST_EFFORT = "best effort"
_BY_LOW_BYTE = {
    0x00: BEST_EFFORT,
    0x01: "equal share",
    0x03: "equal share",
    0x11: "fixed share",
    0x13: "fixed share",
}
"""The higher bytes of `RmPVMRL` set the length of a time slice."""
_ASSIGNMENT = re.compile(r"(NVreg_RegistryDwords|pci|RmPVMRL)=([0-9a-fx:.]+(?![\w=]))?", re.IGNORECASE)


@dataclass(frozen=True)
class Scheduler:
    """One GPU's policy, or the reason why it is not known."""

    policy: str | None = None
    unknown_because: str = ""


def read_scheduler(session: Session, host: EsxiHost, gpu_address: str | None) -> Scheduler:
    if host.kernel_module_system is None:
        return Scheduler(unknown_because=f"{host.name} does not list its kernel modules")
    try:
        modules = session.call(f"read the driver's options on {host.name}", host.kernel_module_system.QueryModules, 2)
    except VgpubenchError as error:
        return Scheduler(unknown_because=str(error))
    options = [module.optionString or "" for module in modules if module.name.startswith("nvidia")]
    if not options:
        return Scheduler(unknown_because=f"{host.name} lists no NVIDIA kernel module")
    return scheduler_from(" ".join(options), gpu_address)


def scheduler_from(options: str, gpu_address: str | None) -> Scheduler:
    """Parse options such as `NVreg_RegistryDwordsPerDevice=pci=0000:15:00.0;RmPVMRL=0x11`."""
    for_all = "0"
    for_gpu = {}
    address = None
    for name, value in _ASSIGNMENT.findall(options):
        if name.lower() == "nvreg_registrydwords":
            address = None
        elif name.lower() == "pci":
            address = _bus_and_device(value)
        elif address:
            for_gpu[address] = value
        else:
            for_all = value
    if for_gpu and gpu_address is None:
        return Scheduler(unknown_because="the policy is set for each GPU, and the host does not say which one it is")
    chosen = for_gpu.get(_bus_and_device(gpu_address or ""), for_all)
    try:
        return Scheduler(_BY_LOW_BYTE[int(chosen, 0) & 0xFF])
    except (KeyError, ValueError):
        return Scheduler(unknown_because=f"the driver's option RmPVMRL={chosen} names no known policy")


def _bus_and_device(address: str) -> str:
    """A PCI address in one spelling. The driver also takes it without the domain 0000."""
    return address.lower().removeprefix("0000:")
