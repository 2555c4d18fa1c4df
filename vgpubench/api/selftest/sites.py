"""The places where the self-test runs: this computer, or one tenant of a lab machine."""

import getpass
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol, get_args

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.containers import Containers
from vgpubench.hosts.host import script
from vgpubench.hosts.image import ImageKind, image_kind
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.hosts.this_computer import driver_fault, visible_gpus
from vgpubench.kinds.common.installer import InstallFailed
from vgpubench.kinds.common.pytorch import has_pytorch
from vgpubench.kinds.inference.keys import providers_of
from vgpubench.kinds.inference.providers import own_provider, provider_problem
from vgpubench.kinds.inference.runner.job import TritonInstalls
from vgpubench.platforms.registry import Platforms
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.points import points_of
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

_TENANT = "selftest"
_MOST_RANKS = 2
"""Two GPUs show how NCCL carries gradients between them, and more would only take longer."""
_SCENARIOS_OF = {
    "triton": "any inference scenario",
    "triton-pytorch": "a scenario with `provider: pytorch`",
    "training": "a training scenario",
}


class Lacking(Exception):
    """A part cannot run at this site. The message says what it lacks."""


class Site(Protocol):
    name: str | None
    """None for this computer."""
    computes_on_gpu: bool
    mend: str
    """What to try when a part fails here for a cause that names no mend itself."""

    def private_words(self) -> list[str]:
        """Its own names and its user's, which must not leave with the logs."""

    def gpu_reader(self) -> ReadyTenant:
        """A tenant that can read the GPU through NVML, and needs nothing else."""

    def tenant(self, workload: Workload, on_gpu: bool) -> AbstractContextManager[ReadyTenant]:
        """A tenant that can run the workload. Raises `Lacking`."""


class LocalSite:
    name: str | None = None

    def __init__(self, platforms: Platforms) -> None:
        self._platforms = platforms
        self._gpus = visible_gpus()
        self._failed_installs: dict[object, str] = {}
        self.computes_on_gpu = bool(self._gpus) and not platforms.lab.rehearsal
        self.mend = f"If the installation is damaged, remove the folders `triton` and `pytorch` in {cache_root()}."

    def private_words(self) -> list[str]:
        return [socket.gethostname(), socket.getfqdn(), getpass.getuser()]

    def gpu_reader(self) -> ReadyTenant:
        fault = driver_fault()
        if fault is not None:
            raise VgpubenchError(fault)
        self._need_gpu()
        if sys.platform != "linux":
            raise Lacking("a tenant on this computer needs Linux")
        link = LocalAgent(TritonInstalls(), cores=(), gpu_uuids=(self._gpus[0].uuid,))
        return ReadyTenant(Tenant(name=_TENANT, profile="whole", host=socket.gethostname()), link, on_gpu=True)

    @contextmanager
    def tenant(self, workload: Workload, on_gpu: bool) -> Iterator[ReadyTenant]:
        scenario = self._scenario(workload, on_gpu)
        local = self._platforms.local
        reason = local.obstacle(scenario)
        if reason is not None:
            raise Lacking(reason)
        providers = providers_of(scenario, self._platforms.lab)
        if not on_gpu and "cpu" not in providers and not has_pytorch("training" if scenario.trains else "serving"):
            # Its ordinary build is a download of several GB, too much for a part that faces no GPU.
            raise Lacking("PyTorch is not installed. `vgpubench fetch training-local` installs it")

        needs = (frozenset(providers), on_gpu)
        if needs not in self._failed_installs:  # with no network, each attempt would wait anew
            try:
                local.runtime(scenario)
            except InstallFailed as error:
                self._failed_installs[needs] = " ".join(str(error).split())
        if needs in self._failed_installs:
            raise Lacking(f"its software is not installed. {self._failed_installs[needs]}")
        with local.deploy(scenario) as deployment:
            yield deployment.tenants[0]

    def _scenario(self, workload: Workload, on_gpu: bool) -> Scenario:
        tenant: dict[str, object] = {"profile": "cpu"}
        if on_gpu:
            self._need_gpu()
            _refuse_rehearsal(self._platforms)
            gpus = min(len(self._gpus), _MOST_RANKS) if workload.trains else 1
            tenant = {"profile": "whole", "gpus": gpus}
        (point,) = points_of([workload])
        provider = own_provider(point)
        problem = provider_problem(provider, point, not on_gpu, "local") if provider else None
        if problem is not None:
            raise Lacking(problem)
        return _scenario("local", tenant, workload)

    def _need_gpu(self) -> None:
        if self._gpus:
            return
        if os.environ.get("CUDA_VISIBLE_DEVICES") is not None:
            raise Lacking("this computer has no NVIDIA GPU with a working driver that CUDA_VISIBLE_DEVICES lets it use")
        raise Lacking("this computer has no NVIDIA GPU with a working driver")


class MachineSite:
    """A lab machine as it is. The self-test installs nothing on it, and leaves its MIG state alone."""

    mend = "`vgpubench doctor` checks the machine's driver, playbooks and licence."

    def __init__(
        self, machine: Containers, has_gpu: bool, platforms: Platforms, gpu_address: str | None = None
    ) -> None:
        self.name: str | None = machine.docker.host.name
        self.computes_on_gpu = has_gpu and not platforms.lab.rehearsal
        self._machine = machine
        self._has_gpu = has_gpu
        self._gpu_address = gpu_address
        self._platforms = platforms

    def private_words(self) -> list[str]:
        own_names = self._machine.workspace.run(script("hostname; hostname -f; id -un")).text.split()
        return [self._machine.docker.host.name, *own_names]

    def gpu_reader(self) -> ReadyTenant:
        self._need_gpu()
        kind = self._use_image(get_args(ImageKind))
        return self._ready([self._device(must_be_free=False)], trains=kind == "training")

    @contextmanager
    def tenant(self, workload: Workload, on_gpu: bool) -> Iterator[ReadyTenant]:
        if on_gpu:
            self._need_gpu()
            _refuse_rehearsal(self._platforms)
        scenario = _scenario("bare-metal", {"profile": "whole" if on_gpu else "cpu"}, workload)
        kind = image_kind(scenario, self._platforms.lab)
        self._use_image([kind, "triton-pytorch"] if kind == "triton" else [kind])
        devices = [self._device(must_be_free=True)] if on_gpu else []
        yield self._ready(devices, scenario.trains)

    def _need_gpu(self) -> None:
        if not self._has_gpu:
            raise Lacking("the machine has no NVIDIA GPU")

    def _use_image(self, kinds: Sequence[ImageKind]) -> ImageKind:
        """Run containers from the first of these images that the machine has."""
        for kind in kinds:
            image = self._platforms.machines.images[kind]
            if self._machine.docker.has_image(image.name):
                self._machine.image = image.name
                return kind
        raise Lacking(f"the machine lacks the image. `vgpubench provision` brings it for {_SCENARIOS_OF[kinds[0]]}")

    def _device(self, must_be_free: bool) -> Device:
        gpus = [gpu for gpu in self._machine.gpus() if self._gpu_address in (None, gpu.address)]
        for gpu in gpus:
            can_compute = bool(gpu.slices) or not gpu.mig.enabled
            if can_compute and not (must_be_free and gpu.processes):
                return next(iter(gpu.slices.values()), gpu.device)
        raise Lacking("the machine has no GPU that is free and is either out of MIG mode or has a slice")

    def _ready(self, devices: Sequence[Device], trains: bool) -> ReadyTenant:
        device = next(iter(devices), None)
        # An engine's folder is named after the profile, and engines for slices of different sizes must stay apart.
        profile = "cpu" if device is None else f"{device.name}, {device.memory_mib} MiB"
        info = Tenant(name=_TENANT, profile=profile, host=self._machine.docker.host.name, device=device)
        return self._platforms.machines.tenant(self._machine, info, devices, trains)


def _scenario(platform: str, tenant: dict[str, object], workload: Workload) -> Scenario:
    keys = {"name": _TENANT, "platform": platform, "tenants": tenant, "workloads": workload, "ruleset": "quick"}
    return Scenario.model_validate(keys)


def _refuse_rehearsal(platforms: Platforms) -> None:
    if platforms.lab.rehearsal:
        raise Lacking("the lab is a rehearsal, which computes on no GPU")
