"""The software that an inference tenant needs: Triton, with ONNX Runtime, TensorRT or PyTorch behind it."""

from dataclasses import replace

from jinja2 import Template

from vgpubench.gpus.boards import Board
from vgpubench.gpus.software import PYTORCH_FOR_CUDA, TURING
from vgpubench.hosts.installer import InstallFailed
from vgpubench.hosts.software import ContainerSetup, ExtraPackage, ExtraPackages, ImageRecipe, Software
from vgpubench.hosts.this_computer import LocalGpu, visible_gpus
from vgpubench.kinds.common.pytorch import has_pytorch, pytorch_for
from vgpubench.kinds.inference.install.embedded import embedded_triton, embedded_triton_with, why_unavailable
from vgpubench.kinds.inference.keys import providers_of
from vgpubench.kinds.inference.providers import serves_with_pytorch
from vgpubench.kinds.inference.runner.job import TritonInstall, TritonInstalls
from vgpubench.kinds.inference.runner.pytorch.files import PATH_VARIABLE
from vgpubench.progress import Progress
from vgpubench.schema.control import TorchInstall
from vgpubench.shipped import shipped
from vgpubench.spec.lab import Container, Lab, uses_gpu
from vgpubench.spec.scenario import Scenario

_TRITON_IN_IMAGE = "/opt/tritonserver/bin/tritonserver"
_PYTORCH_IN_IMAGE = "/opt/vgpubench-pytorch"
_MIB = 1 << 20


class InferenceSoftware(Software):
    """Triton for the providers that one scenario uses."""

    def __init__(self, scenario: Scenario, lab: Lab, progress: Progress) -> None:
        """Raises `InputError` if the lab's provider cannot serve the scenario."""
        self._lab = lab
        self._progress = progress
        self._providers = providers_of(scenario, lab)
        self._on_gpu = uses_gpu(scenario, lab)

    def local_obstacle(self) -> str | None:
        return why_unavailable()

    def local_gpu_obstacle(self, gpu: LocalGpu) -> str | None:
        if "cuda" in self._providers and gpu.compute_capability < TURING:
            return f"the provider cuda comes with a cuDNN that has dropped the {gpu.name}. Use `provider: pytorch`"
        return None

    def large_local_download(self) -> str | None:
        if "pytorch" in self._providers and not has_pytorch("serving", self._lab.download_proxy):
            return "PyTorch is not installed. `vgpubench fetch training-local` installs it"
        return None

    def install_locally(self) -> TritonInstalls:
        with_onnx_runtime = None
        if self._providers - {"pytorch"}:
            with_onnx_runtime = self._install_with_onnx_runtime()
        with_pytorch = None
        if "pytorch" in self._providers:
            with_pytorch = self._install_with_pytorch()
        return TritonInstalls(onnx=with_onnx_runtime, pytorch=with_pytorch)

    def images(self) -> list[ImageRecipe]:
        """PyTorch adds several GB to Triton's image, so only a scenario that serves with it is brought that one."""
        if "pytorch" in self._providers:
            return [triton_image_with_pytorch(self._lab)]
        return [triton_image(self._lab), triton_image_with_pytorch(self._lab)]

    def image_obstacle(self, board: Board) -> str | None:
        is_nvidias_image = self._lab.container.triton_image == Container().triton_image
        if is_nvidias_image and board.compute_capability < TURING:
            return (
                f"TensorRT 10.5 dropped the {board.title}, and so has every Triton image that vgpubench can use. "
                "On a computer that has this GPU, `vgpubench run local-gpu --provider pytorch` still measures it"
            )
        return None

    def in_container(self, image_tag: str, on_gpu: bool) -> ContainerSetup:
        settings = self._lab.container
        memory_pools = (
            f"--pinned-memory-pool-byte-size={settings.pinned_memory_mb * _MIB}",
            f"--cuda-memory-pool-byte-size=0:{settings.cuda_memory_mb * _MIB}",
        )
        triton = TritonInstall(
            executable=_TRITON_IN_IMAGE,
            arguments=memory_pools if on_gpu else (),
            environment={"PYTHONPATH": "", PATH_VARIABLE: _PYTORCH_IN_IMAGE},  # the agent's packages are not Triton's
            versions={"server": f"{settings.triton_image}:{settings.triton_tag}", "image": image_tag},
        )
        return ContainerSetup(TritonInstalls(onnx=triton, pytorch=triton), engines=settings.triton_tag)

    def _install_with_onnx_runtime(self) -> TritonInstall:
        try:
            return embedded_triton(self._on_gpu, self._progress, self._lab.download_proxy)
        except InstallFailed as error:
            raise InstallFailed(f"{error}\nWhere PyTorch is installed, `--provider pytorch` needs less.") from error

    def _install_with_pytorch(self) -> TritonInstall:
        gpu = _first_gpu() if self._on_gpu else None
        pytorch = pytorch_for("serving", gpu, self._progress, self._lab.download_proxy)
        return embedded_triton_with(pytorch, self._progress, self._lab.download_proxy)


def pytorch_for_reading(lab: Lab, progress: Progress) -> TorchInstall:
    """A PyTorch for reading a `torch.export` file. On a computer with a GPU it is the build that would serve there."""
    return pytorch_for("reading", _first_gpu(), progress, lab.download_proxy).as_install()


def triton_image(lab: Lab) -> ImageRecipe:
    """The lab's Triton image, with the agent."""
    return ImageRecipe(
        base=f"{lab.container.triton_image}:{lab.container.triton_tag}",
        requirements=shipped("templates") / "agent.txt",
        used_by="any inference scenario",
    )


def triton_image_with_pytorch(lab: Lab) -> ImageRecipe:
    """The same with a PyTorch for Triton's Python backend."""
    template: Template = Template((shipped("templates") / "pytorch.Dockerfile.j2").read_text(encoding="utf-8"))
    layer = template.render(for_cuda=PYTORCH_FOR_CUDA, folder=_PYTORCH_IN_IMAGE)
    torch = ExtraPackage("torch", f"torch=={PYTORCH_FOR_CUDA[13]}", f"torch=={PYTORCH_FOR_CUDA[12]}")
    packages = ExtraPackages(_PYTORCH_IN_IMAGE, (torch, ExtraPackage("numpy", "numpy")))
    used_by = "a scenario with `provider: pytorch`"
    return replace(triton_image(lab), extra_layers=layer, extra_packages=packages, used_by=used_by)


def all_images(lab: Lab) -> list[ImageRecipe]:
    """Both images. The first is that of the scenarios that name no provider."""
    if serves_with_pytorch(lab):
        return [triton_image_with_pytorch(lab), triton_image(lab)]
    return [triton_image(lab), triton_image_with_pytorch(lab)]


def _first_gpu() -> LocalGpu | None:
    return next(iter(visible_gpus()), None)
