"""The name under which results know a model that was given as a file. Pure."""

import re
import unicodedata
from pathlib import PurePath

from vgpubench.spec.fields import checked_name

_MAX_CHARACTERS = 70
_CONVERSION = (
    r"(?:quantized|quant|optimized|opt|merged|O[1-4]|fp16|fp32|bf16|bnb4|(?:q?u?int|q)[48](?:f16)?"
    r"|avx2|avx512|vnni|arm64)"
)
_USUAL_STEM = re.compile(
    rf"(?:(?P<part>encoder|decoder|text|vision|audio)_)?model(?:[_.-](?P<variant>{_CONVERSION}(?:_{_CONVERSION})*))?",
    re.I,
)
"""The names that exporters give every model: `model`, `model_quantized`, `encoder_model` and so on."""
_UNTELLING_FOLDER = re.compile(r"onnx|models?|snapshots|[0-9a-f]{40}", re.I)
_VERSION_FOLDER = re.compile(r"v?[0-9]+")
_HUB_CACHE_PREFIX = re.compile(r"^models--.+?--")
_NOT_IN_A_NAME = re.compile(r"(?:[^\w .+×-]|\.\.)+")


def name_of_file(file: PurePath) -> str:
    """The file's own name, or its folder's if the file is named as every export is.

    `ranker.onnx` is `ranker`, `minilm/onnx/model.onnx` is `minilm`, and `minilm/onnx/model_int8.onnx` is
    `minilm-int8`. A version's folder is kept, so `ranker/2/model.onnx` is `ranker-2`.
    """
    usual = _USUAL_STEM.fullmatch(file.stem)
    if usual is None:
        try:
            return checked_name(file.stem)
        except ValueError:
            return _as_name(file.stem)

    parts = [part for part in (usual["part"], usual["variant"]) if part]
    for folder in file.parents:
        if _VERSION_FOLDER.fullmatch(folder.name):
            parts.insert(0, folder.name)
        elif folder.name and not _UNTELLING_FOLDER.fullmatch(folder.name):
            return _as_name("-".join([_HUB_CACHE_PREFIX.sub("", folder.name), *parts]))
    return _as_name(file.stem)


def _as_name(text: str) -> str:
    """A long name keeps its end, which tells the variants of one model apart."""
    name = _NOT_IN_A_NAME.sub("-", unicodedata.normalize("NFC", text))
    return name[-_MAX_CHARACTERS:].strip(" ._+×-") or "model"
