"""Sets a host's graphics type to Shared Direct, which vGPUs need, through vSphere's API."""

import copy
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from pyVmomi import vim

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.inventory import read_inventory
from vgpubench.platforms.vsphere.lookup import find_hosts
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import EsxiHost, PhysicalGpu
from vgpubench.spec.lab import Vsphere

_SHARED_DIRECT = "sharedDirect"


def share_directly(config: Vsphere, name: str, gpu_address: str | None, check_only: bool) -> str:
    """Set the host's default type, and each GPU's own, which overrides the default."""
    with closing(Session(config)) as session:
        inventory = read_inventory(session, config.model_copy(update={"host": name}))
        host = find_hosts([name], inventory)[0]
        gpus = _gpus(host, gpu_address)
        found = session.read([host.ref], ["config.graphicsConfig", "configManager.graphicsManager"])[host.ref]
        current = found.get("config.graphicsConfig")
        if current is None:
            raise VgpubenchError(f"{host.name} has no graphics settings. Check that it is connected to vCenter.")
        is_configured = _is_configured(current, gpus)
        is_active = all(gpu.graphics_type == _SHARED_DIRECT for gpu in gpus)
        if is_configured and is_active:
            return f"graphics already holds on {host.name}."
        if check_only:
            pending = " It is set, and takes effect when you reboot the host." if is_configured else ""
            raise VgpubenchError(f"graphics does not hold on {host.name}.{pending}")
        if not is_configured:
            manager = found["configManager.graphicsManager"]
            wanted = _with_shared_direct(current, gpus)
            session.call(f"set the graphics type of {host.name}", lambda: manager.UpdateGraphicsConfig(wanted))
        if is_active:
            return f"graphics now holds on {host.name}."
        return f"graphics is set on {host.name}, and takes effect when you reboot it."


def _gpus(host: EsxiHost, address: str | None) -> list[PhysicalGpu]:
    gpus = [gpu for gpu in host.gpus if not gpu.is_passthrough and address in (None, gpu.address)]
    if not gpus:
        where = f" at {address}" if address else ""
        raise VgpubenchError(
            f"{host.name} has no NVIDIA GPU{where} that could offer vGPUs. If it is set to passthrough, "
            "open Configure > PCI Devices > Toggle Passthrough in the vSphere client."
        )
    return gpus


def _is_configured(config: Any, gpus: Sequence[PhysicalGpu]) -> bool:
    if config.hostDefaultGraphicsType != _SHARED_DIRECT:
        return False
    own_types = {device.deviceId: device.graphicsType for device in config.deviceType}
    return all(own_types.get(gpu.address, _SHARED_DIRECT) == _SHARED_DIRECT for gpu in gpus)


def _with_shared_direct(config: Any, gpus: Sequence[PhysicalGpu]) -> Any:
    """The assignment policy, the other devices and each GPU's vGPU mode stay as they are."""
    devices = {device.deviceId: copy.copy(device) for device in config.deviceType}
    for gpu in gpus:
        device = devices.setdefault(gpu.address, vim.host.GraphicsConfig.DeviceType(deviceId=gpu.address))
        device.graphicsType = _SHARED_DIRECT
    return vim.host.GraphicsConfig(
        hostDefaultGraphicsType=_SHARED_DIRECT,
        sharedPassthruAssignmentPolicy=config.sharedPassthruAssignmentPolicy,
        deviceType=list(devices.values()),
    )
