"""This computer as a site of the self-test."""

import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.sites import SELF_TEST, Lacking, Site, one_tenant_scenario, refuse_rehearsal
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.hosts.this_computer import driver_fault, visible_gpus
from vgpubench.platforms.interface import Platform
from vgpubench.schema.records import Tenant
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

NO_GPU = "this computer has no NVIDIA GPU with a working driver"

_MOST_RANKS = 2
"""Two GPUs show how NCCL carries data between them, and more would only take longer."""


class LocalSite(Site):
    """This computer. Software that a part needs is installed on first use, as for a run."""

    name = None

    def __init__(self, platform: Platform) -> None:
        self._platform = platform
        self._gpus = visible_gpus()
        self.computes_on_gpu = bool(self._gpus) and not platform.lab.rehearsal
        self.mend = f"If the installation is damaged, remove the folders `triton` and `pytorch` in {cache_root()}."

    def gpu_reader(self, images: Sequence[ImageRecipe]) -> ReadyTenant:
        fault = driver_fault()
        if fault is not None:
            raise VgpubenchError(fault)
        self._require_gpu()
        if sys.platform != "linux":
            raise Lacking("a tenant on this computer needs Linux")
        info = Tenant(name=SELF_TEST, profile="whole", host=socket.gethostname())
        link = LocalAgent(runtime=None, cores=(), gpu_uuids=(self._gpus[0].uuid,))
        return ReadyTenant(info, link, on_gpu=True)

    def scenario(self, workload: Workload, on_gpu: bool) -> Scenario:
        if not on_gpu:
            return one_tenant_scenario(SELF_TEST, "local", {"profile": "cpu"}, workload)
        self._require_gpu()
        refuse_rehearsal(self._platform.lab)
        gpus = min(len(self._gpus), _MOST_RANKS) if workload.DISTRIBUTED else 1
        return one_tenant_scenario(SELF_TEST, "local", {"profile": "whole", "gpus": gpus}, workload)

    @contextmanager
    def tenant(self, scenario: Scenario, software: Software) -> Iterator[ReadyTenant]:
        reason = self._platform.obstacle(scenario, software)
        if reason is None and scenario.on_cpu:
            reason = software.large_local_download()  # too much for a part that faces no GPU
        if reason is not None:
            raise Lacking(reason)
        with self._platform.deploy(scenario, software) as deployment:
            yield deployment.tenants[0]

    def _require_gpu(self) -> None:
        if self._gpus:
            return
        if "CUDA_VISIBLE_DEVICES" in os.environ:
            raise Lacking(f"{NO_GPU} that CUDA_VISIBLE_DEVICES lets it use")
        raise Lacking(NO_GPU)
