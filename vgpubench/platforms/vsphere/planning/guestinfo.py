"""The `guestinfo` settings that cloud-init's VMware data source reads when a clone boots. Pure."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vgpubench.schema.base import fingerprint
from vgpubench.spec.lab import Vsphere

METADATA = "guestinfo.metadata"
USERDATA = "guestinfo.userdata"


@dataclass(frozen=True)
class CloudInit:
    """What cloud-init sets up in one of our clones."""

    hostname: str
    addressing: dict[str, Any]
    """How each network adapter gets its address, in netplan's keys."""
    user: str | None
    ssh_keys: tuple[str, ...]


def addressing_for(vm_number: int, config: Vsphere) -> dict[str, Any]:
    """netplan's keys for the pool's VM of this number: its static address if the lab file has some, or else DHCP."""
    if not config.addresses:
        # Clones can share a machine id, and DHCP would then give them one address.
        return {"dhcp4": True, "dhcp-identifier": "mac"}
    addressing: dict[str, Any] = {"addresses": [str(config.addresses[vm_number - 1])]}
    if config.gateway:
        addressing["routes"] = [{"to": "0.0.0.0/0", "via": str(config.gateway)}]
    if config.dns:
        addressing["nameservers"] = {"addresses": [str(server) for server in config.dns]}
    return addressing


def guestinfo_settings(cloud_init: CloudInit, macs: Sequence[str]) -> dict[str, str]:
    """The advanced settings that carry cloud-init's data to the VM with these MAC addresses."""
    network = {"version": 2, "ethernets": _ethernets(cloud_init, macs)}
    userdata = {"growpart": {"mode": "auto", "devices": ["/"]}, "resize_rootfs": True, **_login(cloud_init)}
    # cloud-init applies these once for each instance id, so the id changes when they do.
    instance_id = f"{cloud_init.hostname}-{fingerprint(network, userdata)[:8]}"
    metadata = {"instance-id": instance_id, "local-hostname": cloud_init.hostname, "network": network}
    documents = {
        METADATA: json.dumps(metadata),
        USERDATA: f"#cloud-config\n{json.dumps(userdata)}\n",
    }
    settings = {}
    for key, text in documents.items():
        settings[key] = base64.b64encode(text.encode()).decode()
        settings[f"{key}.encoding"] = "base64"
    return settings


def is_cloud_init_setting(key: str) -> bool:
    """Whether an advanced setting holds one of cloud-init's documents, or its encoding."""
    return key in (METADATA, USERDATA) or key.startswith((f"{METADATA}.", f"{USERDATA}."))


def _ethernets(cloud_init: CloudInit, macs: Sequence[str]) -> dict[str, Any]:
    """One entry for each adapter, matched by its MAC address, because only netplan can match by anything else.

    There is no `set-name`, because labs and training scenarios know the interfaces by the guest's own names.
    """
    if not all(macs):  # a host that generates the addresses does so at the first power-on
        return {"lab": {"match": {"driver": "vmxnet3"}, **cloud_init.addressing}}
    ethernets = {}
    for number, mac in enumerate(macs, 1):
        name = "lab" if number == 1 else f"lab{number}"
        ethernets[name] = {"match": {"macaddress": mac}, **cloud_init.addressing}
    return ethernets


def _login(cloud_init: CloudInit) -> dict[str, Any]:
    """The user data that lets us log in: as the image's default user, as root, or as a new user with sudo."""
    if not cloud_init.ssh_keys:
        return {}
    authorized_keys = {"ssh_authorized_keys": list(cloud_init.ssh_keys)}
    if cloud_init.user is None:
        return authorized_keys
    if cloud_init.user == "root":
        return {"disable_root": False, **authorized_keys}
    account = {"name": cloud_init.user, "shell": "/bin/bash", "sudo": "ALL=(ALL) NOPASSWD:ALL", **authorized_keys}
    return {"users": [account]}
