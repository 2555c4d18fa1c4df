"""What the API may ask of a platform."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager

from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


class Platform(ABC):
    """Turns a scenario into ready tenants. Each platform has a subclass, named `PLATFORM` in its module `platform`."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        self.lab = lab
        self.progress = progress

    @abstractmethod
    def obstacle(self, scenario: Scenario, software: Software) -> str | None:
        """Why the lab cannot host this scenario, or None if it can."""

    @abstractmethod
    def deploy(self, scenario: Scenario, software: Software) -> AbstractContextManager[Deployment]:
        """Make the scenario's tenants ready, and hold them until the block ends."""

    def power_off(self) -> None:
        """Switch off what this run has switched on. It is called after a run of the whole lab."""

    def secrets(self) -> dict[str, str]:
        """The environment variables that a detached run needs to log in as this one did."""
        return {}

    def close(self) -> None:
        """End its logins, and give up what it has claimed."""
