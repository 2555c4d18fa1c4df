"""The lab's platforms, and the connections that they hold."""

from contextlib import AbstractContextManager, ExitStack
from typing import Protocol, Self

from vgpubench.hosts.tenants import Deployment
from vgpubench.kinds.inference.keys import providers_of
from vgpubench.platforms.bare_metal.platform import BareMetalPlatform
from vgpubench.platforms.image_support import image_obstacle
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.platforms.machines import Machines
from vgpubench.platforms.vsphere.platform import VspherePlatform
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


class Platform(Protocol):
    def obstacle(self, scenario: Scenario) -> str | None:
        """Why the lab cannot host this scenario, or None if it can."""

    def deploy(self, scenario: Scenario) -> AbstractContextManager[Deployment]: ...


class Platforms:
    def __init__(self, lab: Lab, progress: Progress) -> None:
        self._resources = ExitStack()
        self.lab = lab
        self.progress = progress
        self.machines = Machines(lab, progress)
        self.local = LocalPlatform(lab, progress)
        self.bare_metal = BareMetalPlatform(self.machines)
        self.vsphere = VspherePlatform(self.machines, self._resources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def obstacle(self, scenario: Scenario) -> str | None:
        """Why the lab cannot host this scenario. Raises `InputError` if the lab's provider cannot serve it."""
        providers_of(scenario, self.lab)
        return self.image_obstacle(scenario) or self.of(scenario).obstacle(scenario)

    def image_obstacle(self, scenario: Scenario) -> str | None:
        if scenario.platform == "local":
            return None
        return image_obstacle(scenario.board, self.lab, scenario.is_distributed)

    def of(self, scenario: Scenario) -> Platform:
        known: dict[str, Platform] = {"local": self.local, "bare-metal": self.bare_metal, "vsphere": self.vsphere}
        return known[scenario.platform]
