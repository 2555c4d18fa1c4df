"""Provisioning a scenario, and looking after the lab."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.interface import HostChange
from vgpubench.platforms.registry import open_platforms
from vgpubench.plugins import DEFAULT_KIND
from vgpubench.progress import Progress
from vgpubench.spec.fields import choose
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


def plan(scenario: Scenario, vms_only: bool, lab: Lab, progress: Progress) -> list[str]:
    """What `provision` would do, in lines for the user. Nothing is changed."""
    software = open_kinds(lab, progress)[scenario.kind].software(scenario)
    with open_platforms(lab, progress) as platforms:
        return platforms[scenario.platform].plan(scenario, software, vms_only)


def provision(scenario: Scenario, vms_only: bool, lab: Lab, progress: Progress) -> list[str]:
    """Make the lab match the scenario, and say what is ready. With `vms_only`, nothing is installed."""
    software = open_kinds(lab, progress)[scenario.kind].software(scenario)
    with open_platforms(lab, progress) as platforms:
        return platforms[scenario.platform].provision(scenario, software, vms_only)


def status(lab: Lab, progress: Progress) -> Iterator[str]:
    """What we own in the lab. Each line comes as soon as its machine has answered."""
    with open_platforms(lab, progress) as platforms:
        for platform in platforms.values():
            yield from platform.status()


def teardown(confirm: Callable[[Sequence[str]], None], lab: Lab, progress: Progress) -> str:
    """Remove what we own in the lab, and say what is left.

    `confirm` is first shown a line for each thing that will go, and raises to keep them all.
    Raises `VgpubenchError`, after removing the rest, if something that may be ours was out of reach.
    """
    image = open_kinds(lab, progress)[DEFAULT_KIND].images()[0]
    teardowns = []
    listing: list[str] = []
    afterwards: list[str] = []
    out_of_reach: list[str] = []
    with open_platforms(lab, progress) as platforms, ExitStack() as held:
        for platform in platforms.values():
            found = held.enter_context(platform.teardown(image))
            teardowns.append(found)
            listing += found.listing
            afterwards += found.afterwards
            out_of_reach += found.out_of_reach
        if listing:
            confirm(listing)
        for found in teardowns:
            found.remove()
    if out_of_reach:
        raise VgpubenchError("\n".join([*afterwards, *out_of_reach]))
    return "\n".join(afterwards) or "Nothing of ours is left."


def change_host(change: HostChange, lab: Lab, progress: Progress) -> str:
    """Have a host changed by the platform that offers the action, and say what came of it."""
    with open_platforms(lab, progress) as platforms:
        platform_by_action = {}
        for platform in platforms.values():
            platform_by_action.update(dict.fromkeys(platform.host_actions, platform))
        try:
            action = choose(change.action, list(platform_by_action))
        except ValueError as error:
            raise InputError(str(error)) from error
        return platform_by_action[action].change_host(replace(change, action=action))
