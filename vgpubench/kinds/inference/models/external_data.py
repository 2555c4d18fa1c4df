"""The weights that an ONNX file keeps in other files.

onnx's own loader refuses files that are links, and all those in the Hugging Face cache are.
"""

import os
from pathlib import Path, PurePosixPath

import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.onnx_graph import all_tensors


def external_locations(model: onnx.ModelProto, path: Path) -> list[str]:
    """The files that hold the weights of the model at `path`, relative to its folder."""
    locations = {ExternalDataInfo(tensor).location for tensor in all_tensors(model) if uses_external_data(tensor)}
    for location in locations:
        relative = PurePosixPath(location)
        if relative.is_absolute() or ".." in relative.parts:
            raise InputError(f"{path} keeps its weights in {location}, outside its folder. Save them beside it.")
    return sorted(locations)


def external_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """The same as paths. Raises `InputError` if one is missing."""
    files = sorted(path.parent / location for location in external_locations(model, path))
    for file in files:
        if not file.is_file():
            raise InputError(f"{path} keeps its weights in {file}, which is missing. Copy or download it there.")
    return files


def load_external_data(model: onnx.ModelProto, path: Path) -> None:
    """Read the weights into the model."""
    external_files(model, path)
    for tensor in all_tensors(model):
        if uses_external_data(tensor):
            tensor.raw_data = _read(ExternalDataInfo(tensor), tensor.name, path.parent)
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]


def _read(info: ExternalDataInfo, tensor_name: str, folder: Path) -> bytes:
    file = folder / info.location
    start = info.offset or 0
    with file.open("rb") as stream:
        if start + (info.length or 0) > os.fstat(stream.fileno()).st_size:
            raise InputError(f"{file} ends before the weights {tensor_name!r} do. Copy or download it again.")
        stream.seek(start)
        return stream.read(info.length)  # to the file's end if it states none
