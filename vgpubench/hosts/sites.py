"""What a platform hands to the self-test: places that each give one tenant at a time."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from pydantic import ValidationError

from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.spec.lab import Lab
from vgpubench.spec.parsing import Located
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

SELF_TEST = "selftest"
"""The name of its scenarios, tenants and jobs."""
THIS_COMPUTER = "this computer"
"""The name of the site that is no machine of a lab."""


class Lacking(Exception):
    """A part of the self-test cannot run at a site, so it is skipped. The message says what the site lacks."""


class Site(ABC):
    """A place where the self-test runs: this computer, or one machine of the lab."""

    name: str | None
    """None for this computer."""
    computes_on_gpu: bool
    mend: str
    """What to try when a part fails here for a cause that names no mend itself."""

    def private_words(self) -> list[str]:
        """Its own names and its user's, which must not leave with the logs. This computer's are known already."""
        return []

    @abstractmethod
    def gpu_reader(self, images: Sequence[ImageRecipe]) -> ReadyTenant:
        """A tenant that can read the GPU through NVML. Any of these images will do. Raises `Lacking`."""

    @abstractmethod
    def scenario(self, workload: Workload, on_gpu: bool) -> Scenario:
        """A scenario with one tenant of this site that runs the workload. Raises `Lacking`."""

    @abstractmethod
    def tenant(self, scenario: Scenario, software: Software) -> AbstractContextManager[ReadyTenant]:
        """Make that scenario's tenant ready, and hold it until the block ends. Raises `Lacking`."""


def one_tenant_scenario(name: str, platform: str, tenant: Mapping[str, object], workload: Workload) -> Scenario:
    """Raises `Lacking` if such a tenant cannot run the workload."""
    keys = {"name": name, "platform": platform, "tenants": tenant, "workloads": workload, "ruleset": "quick"}
    try:
        return Scenario.model_validate(keys)
    except ValidationError as error:
        cause = error.errors()[0].get("ctx", {}).get("error")
        if isinstance(cause, Located):
            raise Lacking(str(cause)) from error
        raise


def refuse_rehearsal(lab: Lab) -> None:
    """Skip a part that must compute on a GPU if the lab is a rehearsal."""
    if lab.rehearsal:
        raise Lacking("the lab is a rehearsal, which computes on no GPU")
