"""Tenants on this computer: sets of cores, or its own GPUs."""

import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from vgpubench.gpus.boards import how_to_name
from vgpubench.gpus.software import DRIVER_FOR_CUDA, TURING, newest_cuda
from vgpubench.hosts.host import ThisComputer
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.hosts.this_computer import LocalGpu, usable_cores, visible_gpus
from vgpubench.kinds.common.installer import InstallFailed
from vgpubench.kinds.common.pytorch import pytorch_for
from vgpubench.kinds.inference.install.embedded import embedded_triton, embedded_triton_with, why_unavailable
from vgpubench.kinds.inference.keys import providers_of
from vgpubench.kinds.inference.runner.job import TritonInstall, TritonInstalls
from vgpubench.platforms.claims import claim
from vgpubench.platforms.cores import share_cores
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.progress import Progress
from vgpubench.schema.control import Runtime, TorchInstall
from vgpubench.schema.providers import Provider
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab, uses_gpu
from vgpubench.spec.scenario import Scenario


class LocalPlatform:
    def __init__(self, lab: Lab, progress: Progress) -> None:
        self._lab = lab
        self._progress = progress

    def obstacle(self, scenario: Scenario) -> str | None:
        if scenario.is_distributed and sys.platform != "linux":
            return "training on this computer needs Linux. It can still drive a remote lab"
        if not scenario.is_distributed and (reason := why_unavailable()):
            return reason
        count = len(scenario.profiles)
        if (cores := sum(map(len, usable_cores()))) < count:
            return f"it needs {count} cores, and this computer has {cores}"
        if scenario.on_cpu:
            return None
        if not (gpus := visible_gpus()):
            return "this computer has no NVIDIA GPU with a working driver"
        if len(gpus) < (scenario.gpus or 0):
            return f"it needs {scenario.gpus} GPUs, and this computer has {len(gpus)}"
        for gpu in gpus[: scenario.gpus]:
            if gpu.mig:
                return f"this computer's {gpu.name} is in MIG mode, so it cannot be used whole"
            if scenario.board and gpu.pci_id not in scenario.board.pci_ids:
                mend = how_to_name(gpu.pci_id, gpu.name).rstrip(".")
                return f"it is for the {scenario.board.title}, and this computer's GPU is {gpu.name}. {mend}"
            if reason := _software_obstacle(gpu, providers_of(scenario, self._lab)):
                return reason
        return None

    def runtime(self, scenario: Scenario) -> Runtime:
        """Install what the scenario's tenants need, on first use."""
        gpu = _first_gpu() if uses_gpu(scenario, self._lab) else None
        if scenario.is_distributed:
            return pytorch_for("training", gpu, self._progress).as_install()
        providers = providers_of(scenario, self._lab)
        with_onnx = None
        with_pytorch = None
        if providers - {"pytorch"}:
            with_onnx = self._triton_with_onnx_runtime(uses_gpu(scenario, self._lab))
        if "pytorch" in providers:
            with_pytorch = embedded_triton_with(pytorch_for("serving", gpu, self._progress), self._progress)
        return TritonInstalls(onnx=with_onnx, pytorch=with_pytorch)

    def any_pytorch(self) -> TorchInstall:
        """For reading a `torch.export` file. On a GPU computer it is the build that would serve there too."""
        return pytorch_for("reading", _first_gpu(), self._progress).as_install()

    def _triton_with_onnx_runtime(self, on_gpu: bool) -> TritonInstall:
        try:
            return embedded_triton(on_gpu, self._progress)
        except InstallFailed as error:
            raise InstallFailed(f"{error}\nWhere PyTorch is installed, `--provider pytorch` needs less.") from error

    @contextmanager
    def deploy(self, scenario: Scenario) -> Iterator[Deployment]:
        on_gpu = uses_gpu(scenario, self._lab)
        runtime = self.runtime(scenario)
        gpus = visible_gpus()[: scenario.gpus or 0]
        each = scenario.profiles[0].gpus
        physical, count = usable_cores(), len(scenario.profiles)
        settings = read_host_settings(ThisComputer())
        tenants = []
        for position, cores in enumerate(share_cores(physical, count)):
            own_gpus = gpus[position * each : (position + 1) * each]
            info = Tenant(
                name=tenant_name(position),
                profile=scenario.profiles[position].name,
                host=socket.gethostname(),
                cores=len(cores),
                gpus=each,
                share=len(cores) / sum(map(len, physical)) if scenario.on_cpu else 1 / count,
                host_facts=settings.facts(cores, own_gpus[0].address if own_gpus else None),
            )
            link = LocalAgent(runtime, cores, tuple(gpu.uuid for gpu in own_gpus))
            tenants.append(ReadyTenant(info, link, on_gpu))
        with ExitStack() as claims:
            for gpu in gpus:
                claims.enter_context(claim(f"the GPU {gpu.uuid}"))
            claims.enter_context(claim("this computer's cores", waiting=self._progress))
            yield Deployment(tuple(tenants), "rehearsal" if self._lab.rehearsal else "gpu" if on_gpu else "cpu")


def _first_gpu() -> LocalGpu | None:
    return next(iter(visible_gpus()), None)


def _software_obstacle(gpu: LocalGpu, providers: set[Provider]) -> str | None:
    if newest_cuda(gpu.driver, gpu.compute_capability) is None:
        return f"this computer's driver is {gpu.driver}, and CUDA 12 needs R{DRIVER_FOR_CUDA[12]} or newer"
    if "cuda" in providers and gpu.compute_capability < TURING:
        return f"the provider cuda comes with a cuDNN that has dropped the {gpu.name}. Use `provider: pytorch`"
    return None
