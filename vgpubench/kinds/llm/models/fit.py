"""Whether a model fits a tenant's memory, and with how many sequences. Pure.

These are estimates. The engine itself has the last word when it starts.
"""

from dataclasses import dataclass

from vgpubench.gpus.boards import Board
from vgpubench.gpus.profiles import Profile
from vgpubench.kinds.llm.models.config import ModelConfig
from vgpubench.schema.sharing import Sharing, memory_part

GIB = 2**30

_GPU_OVERHEAD_BYTES = int(1.4 * GIB)
"""Activations and the libraries' buffers. vLLM reports 1.26 GiB of the former for an 8B model."""
_CPU_OVERHEAD_BYTES = GIB // 2
"""llama.cpp's buffers, the agent and the harness."""
_WEIGHT_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "q8_0": 34 / 32}
_SCALE_BITS = 0.25
"""What the scales and zero points of a quantized checkpoint add to each weight."""

_USABLE_HBM = 0.985
_USABLE_GDDR = 0.925
"""ECC takes a sixteenth of the memory of a card without HBM."""
_SLICE_RESERVE_GIB = 0.25


def gpu_memory_share(is_vgpu: bool, sharing: Sharing | None = None) -> float:
    """The part of a tenant's GPU memory that vLLM is told to fill. It refuses to start if less than that is free.

    A vGPU keeps up to a tenth of the memory that it shows for itself. A tenant that shares its GPU sees all
    of the memory, so it fills as much of its own part.
    """
    of_its_part = 0.85 if is_vgpu else 0.9
    return round(of_its_part * memory_part(sharing), 4)


@dataclass(frozen=True)
class Fit:
    """How many sequences a tenant's memory holds beside the weights."""

    sequences: int | None
    """0 if the model does not fit, and None if that is not known."""
    why: str
    """A sentence with the figures."""


@dataclass(frozen=True)
class MemoryNeed:
    """What a model takes in one precision, for sequences of one length."""

    weights_bytes: int | None
    sequence_bytes: int
    tokens: int

    def on_gpu(self, memory_bytes: float | None, is_vgpu: bool = False, sharing: Sharing | None = None) -> Fit:
        """`memory_bytes` is all that the tenant sees."""
        if memory_bytes is None:
            return Fit(None, f"{self._sizes}. The size of the GPU's memory is not known.")
        return self._within(memory_bytes * gpu_memory_share(is_vgpu, sharing), _GPU_OVERHEAD_BYTES)

    def on_cpu(self, memory_gb: int | None) -> Fit:
        if memory_gb is None:
            return Fit(None, f"{self._sizes}. The tenant's memory has no set limit.")
        return self._within(memory_gb * GIB, _CPU_OVERHEAD_BYTES)

    @property
    def _sizes(self) -> str:
        weights = _size(self.weights_bytes)
        return f"The weights take {weights}, and a sequence of {self.tokens:,} tokens {_size(self.sequence_bytes)}"

    def _within(self, usable_bytes: float, overhead_bytes: int) -> Fit:
        if self.weights_bytes is None or self.sequence_bytes == 0:
            return Fit(None, f"{self._sizes}.")
        free_bytes = usable_bytes - self.weights_bytes - overhead_bytes
        why = (
            f"{self._sizes}. The engine may use {_size(usable_bytes)}, and needs about {_size(overhead_bytes)} itself."
        )
        return Fit(max(int(free_bytes // self.sequence_bytes), 0), why)


def weights_bytes(config: ModelConfig, stored_bytes: int | None, precision: str, is_fixed: bool) -> int | None:
    """The memory that the weights take. `is_fixed` says that they are loaded as they are stored."""
    if is_fixed and stored_bytes is not None:
        return stored_bytes
    parameters = config.parameters
    if parameters is None and stored_bytes is not None:
        parameters = int(stored_bytes / _WEIGHT_BYTES[config.stored_precision])
    if parameters is None:
        return None
    if not is_fixed and precision != "fp8":
        return int(parameters * _WEIGHT_BYTES[precision])
    bits = config.quantized_bits if is_fixed else 8
    if bits is None:
        return None
    scale_bits = _SCALE_BITS if bits < 8 else 0
    quantized = max(parameters - config.embedding_parameters, 0)
    return int(quantized * (bits + scale_bits) / 8 + config.embedding_parameters * _WEIGHT_BYTES["bf16"])


def fit_on_profile(need: MemoryNeed, profile: Profile, board: Board | None, in_a_vm: bool) -> Fit:
    """What a GPU tenant with this profile should hold, from the catalogue."""
    is_vgpu = in_a_vm and profile.type != "passthrough"
    return need.on_gpu(gpu_memory_bytes(profile, board), is_vgpu, profile.sharing)


def gpu_memory_bytes(profile: Profile, board: Board | None) -> float | None:
    """About how much memory a tenant with this profile sees. It is a little less than the profile's name says."""
    if profile.type == "time-sliced":
        return profile.memory_gb * GIB
    if board is None:
        return (profile.memory_gb * _USABLE_HBM - _SLICE_RESERVE_GIB) * GIB if profile.memory_gb else None
    has_hbm = bool(board.slices) or board.name.startswith("v100")
    board_gib = board.memory_gb * (_USABLE_HBM if has_hbm else _USABLE_GDDR)
    if profile.slice is None:
        return board_gib * GIB
    part = profile.slice.memory_slices / board.slices[0].memory_slices
    return (board_gib * part - _SLICE_RESERVE_GIB) * GIB


def _size(size_bytes: float | None) -> str:
    if not size_bytes:
        return "an unknown amount"
    if size_bytes >= GIB / 2:
        return f"{size_bytes / GIB:.1f} GiB"
    return f"{size_bytes / 2**20:.3g} MiB"
