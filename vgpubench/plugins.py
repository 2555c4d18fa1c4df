"""Finds the kinds of work and the platforms by name.

Each is a package, of which only the module that is needed gets imported. Another distribution can add one through
an entry point in the group `vgpubench.kinds` or `vgpubench.platforms`.
"""

from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType
from typing import Literal

DEFAULT_KIND = "inference"
"""The kind of a workload that no other kind recognises as its own."""

_BUILT_IN = {
    "vgpubench.kinds": {
        "inference": "vgpubench.kinds.inference",
        "training": "vgpubench.kinds.training",
        "llm": "vgpubench.kinds.llm",
    },
    "vgpubench.platforms": {
        "vsphere": "vgpubench.platforms.vsphere",
        "bare-metal": "vgpubench.platforms.bare_metal",
        "kubernetes": "vgpubench.platforms.kubernetes",
        "local": "vgpubench.platforms.local",
    },
}


def kind_names() -> list[str]:
    """The installed kinds of work, ours first."""
    return list(_packages("vgpubench.kinds"))


def kind_module(name: str, module: Literal["keys", "kind", "reader"]) -> ModuleType:
    """Import one module of a kind's package."""
    package = _packages("vgpubench.kinds")[name]
    return import_module(f"{package}.{module}")


def platform_names() -> list[str]:
    """The installed platforms, ours first."""
    return list(_packages("vgpubench.platforms"))


def platform_module(name: str, module: Literal["keys", "platform"]) -> ModuleType:
    """Import one module of a platform's package."""
    package = _packages("vgpubench.platforms")[name]
    return import_module(f"{package}.{module}")


@cache
def _packages(group: str) -> dict[str, str]:
    """Each plug-in's package, by its name. Ours come first, and cannot be replaced."""
    packages = dict(_BUILT_IN[group])
    for entry_point in entry_points(group=group):
        packages.setdefault(entry_point.name, entry_point.module)
    return packages
