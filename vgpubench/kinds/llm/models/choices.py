"""What a workload's keys leave open: where its model is, its engine's name, and its precision."""

from pathlib import Path, PurePosixPath

from vgpubench.errors import InputError
from vgpubench.gpus.boards import Board
from vgpubench.gpus.software import AMPERE
from vgpubench.kinds.llm.keys import ENGINE_PRECISIONS, LLAMA_CPP, VLLM, LlmPoint, LlmWorkload, OwnEngine
from vgpubench.kinds.llm.models.checkpoint import Checkpoint
from vgpubench.kinds.llm.models.fit import MemoryNeed, weights_bytes
from vgpubench.kinds.llm.models.in_folder import FolderCheckpoint
from vgpubench.kinds.llm.models.in_gguf import GgufCheckpoint
from vgpubench.kinds.llm.models.on_hub import HubCheckpoint
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy

_LAUNCHERS = ("env", "python", "python3", "sh", "bash", "exec")


def open_checkpoint(workload: LlmWorkload, progress: Progress, proxy: Proxy) -> Checkpoint:
    """The workload's model. Of one on the hub, this fetches the list of files, the config and the weights' index."""
    if workload.hub_name is not None:
        return HubCheckpoint(workload.hub_name, progress, proxy)
    path = Path(str(workload.source))
    return GgufCheckpoint(path, progress) if workload.is_gguf else FolderCheckpoint(path, progress)


def engine_name(engine: str | OwnEngine) -> str:
    """How records name it. The user's own goes by its program, script or module, such as `sglang.launch_server`."""
    if isinstance(engine, str):
        return engine
    for word in " ".join(engine.command).split():
        name = PurePosixPath(word).name
        is_launcher = name.partition(".")[0] in _LAUNCHERS
        if name and not is_launcher and not word.startswith("-") and "=" not in word:
            return f"own {name}" if name in ENGINE_PRECISIONS else name
    return PurePosixPath(engine.command[0]).name


def precision_of(point: LlmPoint, engine: str | OwnEngine, checkpoint: Checkpoint, board: Board | None) -> str:
    """The precision that the engine computes in. Raises `InputError` if the checkpoint lacks the one asked for."""
    asked: str | None = point.values.get("precision")
    if checkpoint.fixed_precision is not None:
        if asked not in (None, checkpoint.fixed_precision):
            raise InputError(f"{checkpoint.title} is in {checkpoint.fixed_precision}, not {asked}. Remove `precision`.")
        return checkpoint.fixed_precision
    if engine == LLAMA_CPP:
        return asked if asked in ENGINE_PRECISIONS[LLAMA_CPP] else "q8_0"  # a rehearsal may ask for vLLM's fp8
    if asked is not None:
        return asked
    lacks_bf16 = engine == VLLM and board is not None and board.compute_capability < AMPERE
    return "fp16" if lacks_bf16 or checkpoint.config.stored_precision == "fp16" else "bf16"


def memory_need(checkpoint: Checkpoint, precision: str, tokens: int) -> MemoryNeed:
    """What the model takes in this precision, with sequences of this length."""
    is_fixed = checkpoint.fixed_precision is not None
    weights = weights_bytes(checkpoint.config, checkpoint.stored_bytes, precision, is_fixed)
    return MemoryNeed(weights, checkpoint.config.cache_bytes(tokens), tokens)
