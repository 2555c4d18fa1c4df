"""The software that an LLM tenant needs: its engine, and the agent beside it."""

import shutil

from vgpubench.gpus.boards import Board
from vgpubench.gpus.software import AMPERE, TURING
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.this_computer import LocalGpu
from vgpubench.kinds.llm.install.llama_cpp import installed_llama_cpp, why_unavailable
from vgpubench.kinds.llm.keys import LLAMA_CPP, VLLM, LlmWorkload, OwnEngine
from vgpubench.progress import Progress
from vgpubench.shipped import shipped
from vgpubench.spec.lab import Lab, hardware_of
from vgpubench.spec.scenario import Scenario


class LlmSoftware(Software):
    """The engines of one scenario. Jobs say how to start them, so the agent is told nothing."""

    def __init__(self, scenario: Scenario, lab: Lab, progress: Progress) -> None:
        self._lab = lab
        self._progress = progress
        self._names_its_board = scenario.board is not None
        self._points = scenario.points_as(LlmWorkload)
        hardware = hardware_of(scenario, lab)
        self._engines = [point.workload.engine_on(hardware) for point in self._points]

    def local_obstacle(self) -> str | None:
        for engine in self._engines:
            obstacle = _local_obstacle(engine)
            if obstacle is not None:
                return obstacle
        return None

    def local_gpu_obstacle(self, gpu: LocalGpu) -> str | None:
        return self._precision_obstacle(gpu.name, gpu.compute_capability)

    def install_locally(self) -> None:
        if LLAMA_CPP in self._engines:
            installed_llama_cpp(self._progress, self._lab.download_proxy)

    def images(self) -> list[ImageRecipe]:
        """Its keys see to it that all of a scenario's engines are in one image."""
        engine = self._engines[0]
        if not isinstance(engine, OwnEngine):
            return [vllm_image(self._lab) if engine == VLLM else cpu_image(self._lab)]
        if engine.image is None:
            return []
        return [_with_the_agent(engine.image, "a scenario with that engine")]

    def image_obstacle(self, board: Board) -> str | None:
        return self._precision_obstacle(board.title, board.compute_capability)

    def _precision_obstacle(self, gpu_name: str, compute_capability: tuple[int, int]) -> str | None:
        """Models are prepared before a GPU is read, so the default suits an old one only if the scenario names it."""
        for point, engine in zip(self._points, self._engines, strict=True):
            precision = point.values.get("precision")
            if engine != VLLM or compute_capability >= AMPERE:
                continue
            if precision == "bf16" or (precision == "fp8" and compute_capability < TURING):
                return f"vllm has no {precision} on the {gpu_name}. Use `precision: fp16`"
            if precision is None and not self._names_its_board:
                return f"the {gpu_name} has no bf16. Name its board as `gpu`, or set `precision: fp16`"
        return None


def vllm_image(lab: Lab) -> ImageRecipe:
    """The lab's vLLM image, with the agent."""
    return _with_the_agent(lab.llm.vllm_image, "a language model on GPUs")


def cpu_image(lab: Lab) -> ImageRecipe:
    """The image to which llama.cpp is uploaded, with the agent."""
    return _with_the_agent(lab.llm.cpu_image, "a language model on CPUs")


def _with_the_agent(base: str, used_by: str) -> ImageRecipe:
    return ImageRecipe(base, shipped("templates") / "llm.txt", used_by, keeps_entrypoint=False)


def _local_obstacle(engine: str | OwnEngine) -> str | None:
    if isinstance(engine, OwnEngine):
        program = engine.command[0]
        return None if shutil.which(program) else f"its engine's program {program} is not found on this computer"
    if engine == LLAMA_CPP:
        return why_unavailable()
    if shutil.which(VLLM) is None:
        return "vllm is not on the PATH. `uv tool install vllm` puts it there"
    return None
