"""One pod for each tenant, on the nodes that the lab's `kubernetes` section names."""

from contextlib import AbstractContextManager

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment
from vgpubench.platforms.interface import Platform
from vgpubench.spec.scenario import Scenario


class KubernetesPlatform(Platform):
    """Runs tenants as pods."""

    def deploy(self, scenario: Scenario, software: Software) -> AbstractContextManager[Deployment]:
        raise VgpubenchError("This version starts no pods.")


PLATFORM = KubernetesPlatform
