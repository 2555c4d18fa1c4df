"""PCI addresses, spelled as sysfs and the lab file spell them: `0000:3b:00.0`."""

import re

_ADDRESS = re.compile(r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})\.([0-7])")


def format_pci_address(domain: int, bus: int, device: int, function: int = 0) -> str:
    """The address that has these parts."""
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


def pci_address(text: str) -> str:
    """Respell an address whose domain may be left out, or have eight digits as in `nvidia-smi`.

    Raises `ValueError`, with a message for the user, if the text is no address.
    """
    found = _ADDRESS.fullmatch(text.lower())
    if not found:
        raise ValueError(f"{text!r} must look like 0000:3b:00.0.")
    domain, bus, device, function = (int(part, 16) for part in found.groups(default="0"))
    return format_pci_address(domain, bus, device, function)
