"""Sets a host's graphics type to Shared Direct, which vGPUs need, through vSphere's API."""

import copy
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from pyVmomi import vim

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere.inventory import read_inventory
from vgpubench.platforms.vsphere.planning.lookup import find_hosts
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import SHARED_DIRECT, EsxiHost, PhysicalGpu
from vgpubench.spec.lab import Vsphere


def set_shared_direct(config: Vsphere, host_name: str, gpu_address: str | None, check_only: bool) -> str:
    """Set the host's default type, and each GPU's own, which overrides the default. Return a line for the user.

    With `check_only`, change nothing, and raise unless the type is both configured and in effect.
    """
    with closing(Session(config)) as session:
        inventory = read_inventory(session, config.model_copy(update={"host": host_name}))
        host = find_hosts([host_name], inventory)[0]
        gpus = _shared_gpus(host, gpu_address)
        properties = session.read([host.ref], ["config.graphicsConfig", "configManager.graphicsManager"])[host.ref]
        current = properties.get("config.graphicsConfig")
        if current is None:
            raise VgpubenchError(f"{host.name} has no graphics settings. Check that it is connected to vCenter.")

        is_configured = _is_configured(current, gpus)
        is_active = all(gpu.graphics_type == SHARED_DIRECT for gpu in gpus)
        if is_configured and is_active:
            return f"graphics already holds on {host.name}."
        if check_only:
            pending = " It is set, and takes effect when you reboot the host." if is_configured else ""
            raise VgpubenchError(f"graphics does not hold on {host.name}.{pending}")

        if not is_configured:
            manager = properties["configManager.graphicsManager"]
            wanted = _with_shared_direct(current, gpus)
            session.call(f"set the graphics type of {host.name}", partial(manager.UpdateGraphicsConfig, wanted))
        if is_active:
            return f"graphics now holds on {host.name}."
        return f"graphics is set on {host.name}, and takes effect when you reboot it."


def _shared_gpus(host: EsxiHost, address: str | None) -> list[PhysicalGpu]:
    """The GPUs that are not set to passthrough: all of them, or the one at this PCI address."""
    gpus = [gpu for gpu in host.shared_gpus if address in (None, gpu.address)]
    if not gpus:
        where = f" at {address}" if address else ""
        raise VgpubenchError(
            f"{host.name} has no NVIDIA GPU{where} that could offer vGPUs. If it is set to passthrough, "
            "open Configure > PCI Devices > Toggle Passthrough in the vSphere client."
        )
    return gpus


def _is_configured(config: Any, gpus: Sequence[PhysicalGpu]) -> bool:
    """Whether a `HostGraphicsConfig` has Shared Direct as its default, and gives none of these GPUs another type."""
    if config.hostDefaultGraphicsType != SHARED_DIRECT:
        return False
    own_types = {device.deviceId: device.graphicsType for device in config.deviceType}
    return all(own_types.get(gpu.address, SHARED_DIRECT) == SHARED_DIRECT for gpu in gpus)


def _with_shared_direct(config: Any, gpus: Sequence[PhysicalGpu]) -> Any:
    """A `HostGraphicsConfig` with Shared Direct as its default, and for these GPUs.

    The assignment policy, the other devices and each GPU's vGPU mode stay as they are in `config`.
    """
    devices = {device.deviceId: copy.copy(device) for device in config.deviceType}
    for gpu in gpus:
        device = devices.setdefault(gpu.address, vim.host.GraphicsConfig.DeviceType(deviceId=gpu.address))
        device.graphicsType = SHARED_DIRECT
    return vim.host.GraphicsConfig(
        hostDefaultGraphicsType=SHARED_DIRECT,
        sharedPassthruAssignmentPolicy=config.sharedPassthruAssignmentPolicy,
        deviceType=list(devices.values()),
    )
