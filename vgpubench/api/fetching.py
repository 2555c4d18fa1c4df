"""Fills the user's cache, for a lab with no internet."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vgpubench.api.skipping import Skipped
from vgpubench.cache import cache_root
from vgpubench.errors import InputError
from vgpubench.kinds.interface import Kind, open_kinds
from vgpubench.platforms.interface import Platform
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress
from vgpubench.spec.files import all_scenarios, load_scenario
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


def fill_cache(names: Sequence[str], lab: Lab, progress: Progress) -> Path:
    """Download the models and software of the named scenarios, and return the cache's folder.

    With no names, it takes those that `run --all` might run. No machine of the lab is contacted.
    """
    kinds = open_kinds(lab, progress)
    with open_platforms(lab, progress) as platforms:
        scenarios = [load_scenario(name) for name in names]
        if not names:
            scenarios = _scenarios_that_might_run(kinds, platforms, progress)
        for scenario in scenarios:
            kind = kinds[scenario.kind]
            kind.fetch(scenario)
            platforms[scenario.platform].fetch(kind.software(scenario))
    return cache_root()


def _scenarios_that_might_run(
    kinds: Mapping[str, Kind], platforms: Mapping[str, Platform], progress: Progress
) -> list[Scenario]:
    scenarios = []
    skipped = Skipped()
    for scenario in all_scenarios():
        kind = kinds[scenario.kind]
        if not kind.in_run_all:
            continue
        try:
            software = kind.software(scenario)
        except InputError as problem:  # the lab's provider cannot serve it
            skipped.add_problem(scenario.name, problem)
            continue
        if platforms[scenario.platform].might_host(scenario, software):
            scenarios.append(scenario)
    for line in skipped.in_full():
        progress.note(line)
    return scenarios
