"""Gives workloads what they need from the lab and this computer."""

from dataclasses import replace

from vgpubench.kinds.inference.models.prepared import Supplies
from vgpubench.platforms.registry import Platforms
from vgpubench.progress import Progress


def supplies_of(platforms: Platforms) -> Supplies:
    return Supplies(
        platforms.lab.datasets, platforms.local.any_pytorch, platforms.progress, platforms.lab.download_proxy
    )


def quiet_supplies(platforms: Platforms) -> Supplies:
    """For small models, which are prepared in a moment and would fill the screen with steps."""
    return replace(supplies_of(platforms), progress=Progress(quiet=True))
