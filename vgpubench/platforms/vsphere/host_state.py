"""Reads hosts, and what they offer to VMs, into plain values."""

from collections.abc import Sequence
from typing import Any

from vgpubench.platforms.vsphere.session import Properties, Session
from vgpubench.platforms.vsphere.state import NVIDIA, FastNic, Host, HostGpu

_NETWORK_CLASS, _DISPLAY_CLASS = 0x02, 0x03
_HOST = [
    *("name", "parent", "datastore", "network", "runtime.connectionState", "runtime.inMaintenanceMode"),
    *("hardware.cpuInfo", "hardware.memorySize", "hardware.pciDevice", "config.product"),
    *("config.graphicsInfo", "config.pciPassthruInfo", "config.sharedPassthruGpuTypes"),
]


def read_hosts(session: Session, refs: Sequence[Any]) -> tuple[Host, ...]:
    hosts = session.read(refs, _HOST)
    parents = list({found["parent"]: None for found in hosts.values()})
    computes: Properties = {}
    for kind in {type(parent) for parent in parents}:
        alike = [parent for parent in parents if type(parent) is kind]
        computes |= session.read(alike, ["resourcePool", "environmentBrowser", "configurationEx"])
    return tuple(_host(session, ref, found, computes.get(found["parent"], {})) for ref, found in hosts.items())


def _host(session: Session, ref: Any, found: dict[str, Any], compute: dict[str, Any]) -> Host:
    problem = None
    if found.get("runtime.connectionState") != "connected":
        problem = "is not connected"
    elif found.get("runtime.inMaintenanceMode"):
        problem = "is in maintenance mode"
    gpus, types, offers = _host_gpus(found), list(found.get("config.sharedPassthruGpuTypes", ())), {}
    nics = []
    if not problem and (browser := compute.get("environmentBrowser")):
        target = session.call("ask what the host offers", lambda: browser.QueryConfigTarget(ref), attempts=3)
        types += [one.vgpu for one in target.sharedGpuPassthroughTypes]
        types += [one.profileName for one in target.vgpuProfileInfo]
        offers = {one.pciDevice.id: one for one in target.pciPassthrough}
        nics += [
            FastNic("passthrough", at, one)
            for at, one in offers.items()
            if one.pciDevice.classId >> 8 == _NETWORK_CLASS
        ]
        nics += [
            FastNic("sr-iov", one.pciDevice.id, one)
            for one in target.sriov
            if not one.virtualFunction and not one.devicePool
        ]
    cluster, cpu = compute.get("configurationEx"), found.get("hardware.cpuInfo")
    drs = getattr(cluster, "drsConfig", None)
    return Host(
        ref=ref,
        name=found["name"],
        compute=found["parent"],
        problem=problem,
        cores=cpu.numCpuCores if cpu else 0,
        threads=cpu.numCpuThreads if cpu else 0,
        memory_mb=found.get("hardware.memorySize", 0) >> 20,
        gpus=gpus,
        vgpu_types=tuple(dict.fromkeys(types)),
        fixed_offers=offers,
        nic_offers=tuple(nics),
        datastores=tuple(found.get("datastore", ())),
        networks=tuple(found.get("network", ())),
        root_pool=compute.get("resourcePool"),
        drs=bool(drs and drs.enabled),
        drs_overridable=not drs or drs.enableVmBehaviorOverrides is not False,
        drs_overrides={one.key: one.enabled is not False for one in getattr(cluster, "drsVmConfig", ())},
        version=found["config.product"].fullName if "config.product" in found else "",
    )


def _host_gpus(found: dict[str, Any]) -> tuple[HostGpu, ...]:
    graphics = {info.pciId: info for info in found.get("config.graphicsInfo", ())}
    passed = {info.id for info in found.get("config.pciPassthruInfo", ()) if info.passthruActive}
    return tuple(
        HostGpu(
            address=device.id,
            device_id=device.deviceId & 0xFFFF,  # the API's 16 bits are signed
            name=device.deviceName,
            graphics_type=graphics[device.id].graphicsType if device.id in graphics else None,
            passthrough=device.id in passed,
            vms=tuple(graphics[device.id].vm) if device.id in graphics else (),
        )
        for device in found.get("hardware.pciDevice", ())
        # SR-IOV gives an Ampere GPU further functions, which are not GPUs of their own.
        if device.vendorId == NVIDIA and device.classId >> 8 == _DISPLAY_CLASS
        if device.id in graphics or device.id in passed or device.id.endswith(":00.0")
    )
