"""Tells what a workload's `model` names: a model on the hub, a downloaded folder, or a model in a Triton repository.

It is loaded for every scenario, so it imports no library and asks the hub nothing.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from vgpubench.spec.model_names import name_of_file

TRITON_CONFIG = "config.pbtxt"

_USUAL_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_HUB_PREFIX = re.compile(r"(https?://)?(huggingface\.co|hf\.co)/|hf://")
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)([/:](?P<file>[^?]*))?(\?.*)?", re.ASCII)
_PAGE_AND_REVISION = re.compile(r"(blob|resolve|tree)/(?P<revision>[^/]+)/?")
_FILES_SHOWN = 12


class HubModel(NamedTuple):
    """An ONNX model on the Hugging Face hub."""

    repository: str
    file: str | None
    """None stands for the repository's obvious one."""

    def __str__(self) -> str:
        return self.repository if self.file is None else f"{self.repository}/{self.file}"


class Source(NamedTuple):
    """Where a model's files are, as a workload's key and its value."""

    key: str
    value: str
    name: str
    """What to call the model."""


def parse_hub_model(text: str) -> HubModel:
    """Read `org/name`, with an optional file after a slash or a colon, or the address of either in a browser."""
    name = text.strip()
    prefix = _HUB_PREFIX.match(name)
    found = _HUB_NAME.fullmatch(name[prefix.end() :] if prefix else name)
    if found is None:
        raise ValueError(f"{text!r} is not a hub name, such as Xenova/all-MiniLM-L6-v2.")

    file = found["file"] or ""
    page = _PAGE_AND_REVISION.match(file)
    if page is not None:
        if page["revision"] != "main":
            raise ValueError(f"only a main branch is fetched. Download {page['revision']}, and name its file.")
        file = file[page.end() :]
    if file and not file.lower().endswith(".onnx"):
        raise ValueError(f"{file} is not an .onnx file.")
    return HubModel(found["repository"], file or None)


def names_hub_model(text: str, folder: Path) -> bool:
    """Whether the text is a hub name. It is a path if its first part exists in the folder that paths start from."""
    if _HUB_PREFIX.match(text):
        return True
    found = _HUB_NAME.fullmatch(text)
    if found is None or os.path.lexists(folder / text.partition("/")[0]):
        return False
    if found["file"]:
        return found["file"].lower().endswith(".onnx")
    return PurePosixPath(text).suffix.lower() not in (".onnx", ".pt2", ".gguf", ".pbtxt")


def names_local_model(text: str, folder: Path) -> bool:
    """Whether the text is the path of a Triton model or repository, or of a folder with an ONNX file."""
    if not text:
        return False
    try:
        path = folder / Path(text).expanduser()
        return _is_for_triton(path) or bool(onnx_files_in(path))
    except (OSError, RuntimeError, ValueError):  # it cannot be a path, and the check of a model's name says so
        return False


def source_of(text: str, folder: Path) -> Source | None:
    """None if the text names neither a hub model nor a folder. Raises `ValueError` if it names no single model."""
    if names_hub_model(text, folder):
        model = parse_hub_model(text)
        return Source("hub", str(model), name_of_file(PurePosixPath(model.repository, model.file or "model.onnx")))
    if not names_local_model(text, folder):
        return None

    path = (folder / Path(text).expanduser()).resolve()
    if _is_for_triton(path):
        model_folder = path.parent if path.name == TRITON_CONFIG else path
        return Source("triton_model", str(model_folder), name_of_file(model_folder / "model.onnx"))
    if path.name.isdecimal() and (path.parent / TRITON_CONFIG).is_file():
        raise ValueError(f"{text} is a version of a Triton model. Name {path.parent}, or the ONNX file by itself.")
    file = path / obvious_onnx_file(onnx_files_in(path), text)
    return Source("onnx", str(file), name_of_file(file))


def onnx_files_in(folder: Path) -> list[str]:
    """The ONNX files in a folder and in its `onnx/`, where exports put them, by their relative paths."""
    files = [*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")]
    return [file.relative_to(folder).as_posix() for file in files]


def obvious_onnx_file(file_names: Iterable[str], owner: str) -> str:
    """The export's main file, or its only one. Raises `ValueError` if there is a choice."""
    files = sorted(name for name in file_names if name.lower().endswith(".onnx"))
    for usual in _USUAL_ONNX_FILES:
        if usual in files:
            return usual
    if len(files) > 1:
        shown = ", ".join(files[:_FILES_SHOWN])
        raise ValueError(f"{owner} has {len(files)} ONNX files. Name one, as in {owner}/{files[0]}. It has: {shown}.")
    return files[0]


def _is_for_triton(path: Path) -> bool:
    if path.name == TRITON_CONFIG:
        return True
    return (path / TRITON_CONFIG).is_file() or any(path.glob(f"*/{TRITON_CONFIG}"))
