"""What the API may ask of a platform."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import ClassVar

from vgpubench.gpus.boards import Board
from vgpubench.hosts.places import ALL_OF_IT, Place
from vgpubench.hosts.sites import Site
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import Deployment, ReadyTenant
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.instructions import Instruction
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

OpenSite = Callable[[], AbstractContextManager[Site]]
"""Logs in to one of the self-test's sites."""


@dataclass(frozen=True)
class Teardown:
    """What `teardown` would remove from one platform. Nothing changes until `remove` is called."""

    listing: Sequence[str] = ()
    """A line for each thing that would go."""
    remove: Callable[[], None] = lambda: None
    afterwards: Sequence[str] = ()
    """What to tell the user once it is removed."""
    out_of_reach: Sequence[str] = ()
    """A line for each thing that may be ours, and cannot be removed now."""


@dataclass(frozen=True)
class HostChange:
    """What `vgpubench host` is asked to change on a machine that carries tenants."""

    action: str
    host_name: str | None = None
    """None for the lab's only host."""
    gpu_address: str | None = None
    check_only: bool = False
    """Change nothing, and fail if the change is still needed."""


@dataclass(frozen=True)
class SmokeTest:
    """The short job with which `doctor` shows that a tenant can compute."""

    workload: Workload
    software: Callable[[Scenario], Software]
    """Describes the software of a scenario that runs `workload`."""
    run: Callable[[str, Scenario, ReadyTenant], Iterable[Check]]
    """Runs the job on such a scenario's tenant. The text starts the name of each check."""


@dataclass(frozen=True)
class FoundHardware:
    """Something that a platform's tenants could share: a model of GPU, or the cores of a machine without one."""

    title: str
    """Such as `the A100 80 GB`."""
    board: Board | None = None
    """None for cores, and for a GPU that the catalogue lacks."""
    cores: int | None = None
    """How many physical cores there are. None for a GPU."""
    layouts: tuple[tuple[str, ...], ...] | None = None
    """The only MIG layouts that it can have, each largest first. None if the platform can make any."""
    tenant_counts: tuple[int, ...] = ()
    """Numbers of tenants for which it is set up to be shared, by time or under MPS."""

    @classmethod
    def gpu(cls, card_name: str, board: Board | None) -> "FoundHardware":
        return cls(f"the {board.title if board else card_name}", board)


class Platform(ABC):
    """Turns a scenario into ready tenants. Each platform has a subclass, named `PLATFORM` in its module `platform`.

    Only `deploy` must be written. The defaults suit a platform that keeps nothing between two runs.

    `status`, `teardown`, `doctor` and `self_test_sites` are asked of every platform, so one that the lab does not use
    answers with nothing.
    """

    title: ClassVar[str | None] = None
    """How messages name it, if not as scenarios do."""
    host_actions: ClassVar[Sequence[str]] = ()
    """The actions of `vgpubench host` that its `change_host` carries out."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        """Contacts nothing: a platform logs in when it first needs to."""
        self.lab = lab
        self.progress = progress

    # Running a scenario

    def obstacle(self, scenario: Scenario, software: Software) -> str | None:
        """Why the lab cannot host this scenario, or None if it can."""
        return None

    def places(self, scenarios: Sequence[Scenario], parallel: int | None) -> Mapping[str, Sequence[Place]]:
        """By name, where each of a run's scenarios could run, from the best place to the last. It changes nothing.

        The last has no name, and stands for `deploy`. By default it is the only one, and nothing runs beside it.
        `parallel` is the most scenarios that will run at once, if the user has limited that.
        """
        places = {}
        for scenario in scenarios:
            platform = f"the platform {scenario.platform}"
            places[scenario.name] = [Place(holds={platform: ALL_OF_IT}, scope=platform)]
        return places

    @abstractmethod
    def deploy(self, scenario: Scenario, software: Software) -> AbstractContextManager[Deployment]:
        """Make the scenario's tenants ready, and hold them until the block ends."""

    def deploy_at(self, scenario: Scenario, software: Software, place: Place) -> AbstractContextManager[Deployment]:
        """As `deploy`, at one of its named `places`. Other threads may be at any places that fit together with it.

        Raises `Unreachable` if the place's host is lost. After another error, the scenario tries its next place.
        """
        raise NotImplementedError

    def power_off(self) -> None:
        """Switch off what this run has switched on. It is called after a run of the whole lab."""
        return

    def secrets(self) -> dict[str, str]:
        """The environment variables that a detached run needs to log in as this one did."""
        return {}

    def close(self) -> None:
        """End its logins, and give up what it has claimed."""
        return

    # Preparing for a scenario

    def plan(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        """What `provision` would do, in lines for the user. It changes nothing."""
        return [f"{scenario.name} needs no provisioning."]

    def provision(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        """Make the changes that outlast a run, and say what is ready. With `vms_only`, install nothing."""
        return [f"{scenario.name} has no VMs to provision."]

    def might_host(self, scenario: Scenario, software: Software) -> bool:
        """Whether the lab might host the scenario, as far as that shows without contacting any of its machines."""
        return True

    def fetch(self, software: Software) -> None:
        """Put into the user's cache all that `deploy` would download. It contacts no machine of the lab."""
        return

    # Exploring and advising

    def find_hardware(self) -> Sequence[FoundHardware]:
        """What its tenants could share in this lab, in the order in which it would take them. It changes nothing."""
        return ()

    @classmethod
    def instructions(cls, scenario: Scenario) -> Sequence[Instruction]:
        """How users give this scenario's shares of one GPU to tenants of their own."""
        return ()

    # Looking after the lab

    def status(self) -> Iterable[str]:
        """What we own here, in lines for the user."""
        return ()

    def teardown(self, image: ImageRecipe) -> AbstractContextManager[Teardown]:
        """Find what we own here, and hold it until the block ends. `image` is for any of our tools that must run."""
        return nullcontext(Teardown())

    def change_host(self, change: HostChange) -> str:
        """Carry out one of `host_actions` unless it holds already, and say what came of it."""
        raise NotImplementedError

    def doctor(self, find_scenarios: Callable[[], Sequence[Scenario]], smoke_test: SmokeTest) -> Iterable[Check]:
        """Check what the lab has of this platform. `find_scenarios` loads those that `run --all` would bring here."""
        return ()

    def self_test_sites(self) -> Mapping[str, OpenSite]:
        """Where the self-test runs, by name. Raises `Lacking` if the lab uses this platform, and no guest is ready."""
        return {}
