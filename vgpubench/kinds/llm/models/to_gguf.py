"""Converts a checkpoint in the hub's layout to the GGUF file that llama.cpp loads. It needs no PyTorch."""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # NumPy then knows bfloat16, which safetensors asks it for
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from vgpubench.cache import cached, file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.llm.models.checkpoint import CONFIG_FILE, SECTION, Checkpoint, ModelFiles
from vgpubench.kinds.llm.models.config import ModelConfig
from vgpubench.kinds.llm.models.gguf_vocabulary import add_vocabulary
from vgpubench.progress import Progress, Update
from vgpubench.schema.base import fingerprint

_FORMAT = 1
"""Part of the cache key. Raise it when the same checkpoint would give another file."""
_FILE = "model.gguf"
_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mistral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
}
_TYPES = {
    "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
    "fp16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "bf16": (gguf.GGMLQuantizationType.BF16, gguf.LlamaFileType.MOSTLY_BF16),
    "fp32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
}
_ROTARY_TYPES = ("default", "llama3")
_ROWS_AT_ONCE = 4096
"""A large matrix is converted in pieces, so that it is never all in memory at 32 bits."""
_MEND = "Convert it with llama.cpp's convert_hf_to_gguf.py, and name the GGUF file as the `model`."

_Array = NDArray[Any]


@dataclass(frozen=True)
class _Tensor:
    """One tensor of a safetensors file, and what it becomes."""

    file: Any
    name: str
    gguf_name: str
    shape: tuple[int, ...]
    stored_as: gguf.GGMLQuantizationType


def check_convertible(checkpoint: Checkpoint) -> None:
    """Raise `InputError` if its config shows that it cannot be converted."""
    config = checkpoint.config
    if config.model_type not in _ARCHITECTURES:
        problem = f"is a {config.model_type} model, and vgpubench converts only {', '.join(_ARCHITECTURES)}"
    elif config.quantization is not None:
        problem = f"is already quantized, to {config.quantization}, and vgpubench cannot convert that"
    elif _rotary_type(config) not in _ROTARY_TYPES:
        problem = f"scales its rotary positions by {_rotary_type(config)}, and vgpubench cannot convert that"
    elif config.parameters is None or config.context is None:
        problem = f"lacks some of its sizes in its {CONFIG_FILE}, so vgpubench cannot convert it"
    else:
        return
    raise InputError(f"{checkpoint.title} {problem} for llama.cpp. {_MEND}")


def as_gguf(checkpoint: Checkpoint, precision: str, progress: Progress) -> ModelFiles:
    """The checkpoint's files for llama.cpp, converted on first use. It must have passed `check_convertible`."""
    source = checkpoint.files()

    def build(entry: Path) -> None:
        with progress.task(f"Converting {checkpoint.title} to GGUF in {precision}") as update:
            _write(checkpoint, source, precision, entry / _FILE, update)

    settings = [file_digest(file) for file in (source.folder / CONFIG_FILE, source.tokenizer)]
    entry = cached(SECTION, f"{precision}-{fingerprint(source.digest, settings, _FORMAT)}", build)
    return replace(source, folder=entry, gguf_name=_FILE)


def _write(checkpoint: Checkpoint, source: ModelFiles, precision: str, path: Path, update: Update) -> None:
    config = checkpoint.config
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[_ARCHITECTURES[config.model_type]])
    with ExitStack() as open_files:
        open_files.callback(writer.close)
        files = []
        for weights in sorted(source.folder.glob("*.safetensors")):
            files.append(open_files.enter_context(safe_open(weights, "numpy")))
        tensors = list(_tensors(files, checkpoint, precision))

        _add_settings(writer, config, precision)
        add_vocabulary(writer, json.loads(source.tokenizer.read_bytes()), config, checkpoint.title)
        factors = _rotary_factors(config)
        if factors is not None:
            writer.add_tensor_info("rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes)
        for tensor in tensors:
            byte_shape = gguf.quant_shape_to_byte_shape(tensor.shape, tensor.stored_as)
            size = math.prod(byte_shape)
            writer.add_tensor_info(tensor.gguf_name, byte_shape, np.dtype(np.uint8), size, tensor.stored_as)

        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        if factors is not None:
            writer.write_tensor_data(factors)
        for done, tensor in enumerate(tensors, start=1):
            writer.write_tensor_data(_converted(tensor, config))
            update(done, len(tensors))


def _tensors(files: list[Any], checkpoint: Checkpoint, precision: str) -> Iterator[_Tensor]:
    config = checkpoint.config
    names = gguf.get_tensor_name_map(_ARCHITECTURES[config.model_type], config.layers)
    for file in files:
        for name in file.keys():  # noqa: SIM118  # it is no dict
            is_tied_copy = name == "lm_head.weight" and config.tie_word_embeddings
            if is_tied_copy or name.endswith("rotary_emb.inv_freq"):
                continue
            gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            if gguf_name is None:
                raise InputError(f"{checkpoint.title} has a tensor {name}, which vgpubench cannot convert. {_MEND}")
            shape = tuple(file.get_slice(name).get_shape())
            yield _Tensor(file, name, gguf_name, shape, _stored_type(shape, precision))


def _stored_type(shape: tuple[int, ...], precision: str) -> gguf.GGMLQuantizationType:
    """Vectors stay at 32 bits, and a matrix whose rows are no whole blocks gets 16, as in llama.cpp's converter."""
    if len(shape) == 1:
        return gguf.GGMLQuantizationType.F32
    wanted, _ = _TYPES[precision]
    block_size, _ = gguf.GGML_QUANT_SIZES[wanted]
    return wanted if shape[-1] % block_size == 0 else gguf.GGMLQuantizationType.F16


def _converted(tensor: _Tensor, config: ModelConfig) -> _Array:
    values = tensor.file.get_tensor(tensor.name)
    is_rotated = ".attn_q." in tensor.gguf_name or ".attn_k." in tensor.gguf_name
    if is_rotated and _ARCHITECTURES[config.model_type] == gguf.MODEL_ARCH.LLAMA:
        values = _interleaved(values, config.head_size)
    pieces = []
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = values[start : start + _ROWS_AT_ONCE].astype(np.float32)
        pieces.append(gguf.quantize(rows, tensor.stored_as))
    return np.concatenate(pieces)


def _interleaved(values: _Array, head_size: int) -> _Array:
    """The hub's llama rotates a head's first half with its second, and llama.cpp's each row with the next."""
    by_half = values.reshape(-1, 2, head_size // 2, *values.shape[1:])
    return by_half.swapaxes(1, 2).reshape(values.shape)


def _add_settings(writer: gguf.GGUFWriter, config: ModelConfig, precision: str) -> None:
    assert config.context and config.intermediate_size and config.vocab_size and config.heads, "it is convertible"
    _, file_type = _TYPES[precision]
    writer.add_file_type(file_type)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.context)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.layers)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(_rotary_base(config))


def _rotary_type(config: ModelConfig) -> str:
    return str(config.rope_scaling.get("rope_type") or config.rope_scaling.get("type") or "default")


def _rotary_base(config: ModelConfig) -> float:
    return float(config.rope_scaling.get("rope_theta", config.rope_theta))


def _rotary_factors(config: ModelConfig) -> _Array | None:
    """What Llama 3.1 divides each rotary frequency by: slow ones by `factor`, fast ones by 1, and a blend between."""
    if _rotary_type(config) != "llama3":
        return None
    scaling = config.rope_scaling
    frequencies = _rotary_base(config) ** -(np.arange(0, config.head_size, 2) / config.head_size)
    turns = scaling.get("original_max_position_embeddings", 8192) * frequencies / (2 * np.pi)
    slow = scaling.get("low_freq_factor", 1)
    fast = scaling.get("high_freq_factor", 4)
    blend = np.clip((turns - slow) / (fast - slow), 0, 1)
    return np.asarray(1 / ((1 - blend) / scaling.get("factor", 8) + blend), dtype=np.float32)
