"""Fills the cache, for a lab with no internet."""

from collections.abc import Sequence
from pathlib import Path

from vgpubench.cache import cache_root
from vgpubench.hosts.image import Image, image_kind
from vgpubench.kinds.inference.models.sources import fetch_files
from vgpubench.kinds.inference.providers import provider_of
from vgpubench.platforms.registry import Platforms
from vgpubench.spec.files import all_scenarios, load_scenario


def fill_cache(names: Sequence[str], platforms: Platforms) -> Path:
    """Contacts no machine of the lab."""
    lab, progress = platforms.lab, platforms.progress
    scenarios = list(map(load_scenario, names))
    if not names:
        hosted = {"local": True, "vsphere": bool(lab.vsphere), "bare-metal": bool(lab.bare_metal)}
        scenarios = [one for one in all_scenarios() if hosted[one.platform] and not one.trains]
        scenarios = [one for one in scenarios if one.platform != "local" or not platforms.local.obstacle(one)]
    for scenario in scenarios:
        for point in () if scenario.trains else scenario.points:
            fetch_files(point.workload, provider_of(point, scenario, lab), progress, lab.download_proxy)
            if point.workload.torch_export is not None:
                platforms.local.any_pytorch()
        if scenario.platform == "local":
            platforms.local.runtime(scenario)
        else:
            here = lab.model_copy(update={"container": lab.container.model_copy(update={"build_on": None})})
            Image(here, progress, image_kind(scenario, lab)).archive()
    return cache_root()
