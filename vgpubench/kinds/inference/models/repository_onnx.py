"""Looks into the ONNX files of a Triton repository, which say more than their configurations."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from tritonclient.grpc.model_config_pb2 import DataType
from tritonclient.utils import np_to_triton_dtype

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.external_data import external_files
from vgpubench.kinds.inference.models.onnx_wrapper import declared_shape, load_onnx, required_inputs
from vgpubench.kinds.inference.models.repository_files import StoredModel
from vgpubench.kinds.inference.models.shapes import format_shape

_USUAL_FILE = "model.onnx"


def checked_graph(models: Sequence[StoredModel]) -> onnx.GraphProto | None:
    """The graph of the first of these models, or None if that is in no ONNX file.

    Raises `InputError` if a configuration contradicts its ONNX file, or an ensemble one of its steps.
    """
    graphs = {model.name: _graph_of(model) for model in models}
    by_name = {model.name: model for model in models}
    for model in models:
        for step in model.config.ensemble_scheduling.step:
            _check_step(model, step, by_name[step.model_name], graphs[step.model_name])
    return graphs[models[0].name]


def _graph_of(model: StoredModel) -> onnx.GraphProto | None:
    file = _served_file(model)
    if file is None:
        return None
    loaded = load_onnx(file, external_data=False)
    external_files(loaded, file)

    for side in ("input", "output"):
        values = {value.name: value for value in getattr(loaded.graph, side)}
        for entry in getattr(model.config, side):
            if entry.name not in values:
                raise InputError(
                    f"{model.config_file} has the {side} {entry.name!r}, and {file} only {', '.join(values)}. "
                    "Use the file's name for it."
                )
            _check_type(model, entry, values[entry.name])
            _check_dims(model, entry, values[entry.name])

    listed = [entry.name for entry in model.config.input]
    is_fed_by_triton = model.config.batch_input or model.config.HasField("sequence_batching")
    for value in required_inputs(loaded):
        if listed and value.name not in listed and not is_fed_by_triton:
            raise InputError(f"{model.config_file} lacks the input {value.name!r}, which {file} needs. Add it.")
    return loaded.graph


def _check_type(model: StoredModel, entry: Any, value: onnx.ValueInfoProto) -> None:
    onnx_type = value.type.tensor_type.elem_type
    if onnx_type == onnx.TensorProto.UNDEFINED or entry.data_type == DataType.TYPE_INVALID:
        return
    name = np_to_triton_dtype(onnx.helper.tensor_dtype_to_np_dtype(onnx_type))
    if name is None:
        return
    needed = "TYPE_STRING" if name == "BYTES" else f"TYPE_{name}"
    stated = DataType.Name(entry.data_type)
    if stated != needed:
        raise InputError(f"{model.config_file}: {entry.name!r} is {stated}. Make it {needed}, as in the ONNX file.")


def _check_dims(model: StoredModel, entry: Any, value: onnx.ValueInfoProto) -> None:
    declared = declared_shape(value)
    is_reshaped = entry.HasField("reshape") or getattr(entry, "allow_ragged_batch", False) or model.config.batch_output
    if not declared or not entry.dims or is_reshaped:
        return
    in_file = f"{model.config_file}: {entry.name!r} is {format_shape(declared)} in the ONNX file"
    has_batch = model.config.max_batch_size > 0
    if has_batch and declared[0] is not None:
        raise InputError(f"{in_file}, which is no open batch. Set `max_batch_size: 0`, or export it with one.")

    dims = declared[1:] if has_batch else declared
    has_same_rank = len(dims) == len(entry.dims)
    sizes = zip(dims, entry.dims, strict=False)
    if has_same_rank and all(size is None or stated in (size, -1) for size, stated in sizes):
        return
    if not dims:
        raise InputError(f"{in_file}. Give it `dims: [1]` and `reshape: {{shape: []}}`.")
    reason = ", as Triton adds the batch" if has_batch else ""
    raise InputError(f"{in_file}. Give it `dims: {[size or -1 for size in dims]}`{reason}.")


def _check_step(ensemble: StoredModel, step: Any, called: StoredModel, graph: onnx.GraphProto | None) -> None:
    """A side that the called model leaves to Triton, and that no graph shows, is not checked."""
    for side, mapped in (("input", step.input_map), ("output", step.output_map)):
        names = [each.name for each in getattr(called.config if graph is None else graph, side)]
        for name in sorted(mapped):
            if names and name not in names:
                raise InputError(
                    f"{ensemble.config_file}: the `{side}_map` of {called.name!r} has the key {name!r}. "
                    f"Use one of that model's {side}s: {', '.join(names)}."
                )


def _served_file(model: StoredModel) -> Path | None:
    """The file of the newest version that the version policy allows, which is the one that answers."""
    if model.backend != "onnxruntime":
        return None
    allowed = model.config.version_policy.specific.versions
    versions = [folder for folder in model.versions if not allowed or int(folder.name) in allowed]
    if not versions:
        raise InputError(f"{model.config_file}: its `version_policy` names no version that {model.folder} has.")
    path = versions[-1] / (model.config.default_model_filename or _USUAL_FILE)
    if path.is_dir():  # as a model with external weights may be
        path /= _USUAL_FILE
    return path if path.suffix == ".onnx" and path.is_file() else None
