"""Looks into the ONNX files of a Triton repository, which say more than their configurations."""

from pathlib import Path

import onnx

from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.external_data import external_files
from vgpubench.kinds.inference.models.onnx_wrapper import load_onnx, required_inputs
from vgpubench.kinds.inference.models.repository_files import StoredModel

_USUAL_FILE = "model.onnx"


def checked_graph(model: StoredModel) -> onnx.GraphProto | None:
    """The graph that the model serves, or None if that is in no ONNX file. Raises `InputError` if it cannot load."""
    file = _served_file(model)
    if file is None:
        return None
    loaded = load_onnx(file, external_data=False)
    external_files(loaded, file)

    sides = [("input", model.config.input, loaded.graph.input), ("output", model.config.output, loaded.graph.output)]
    for side, entries, values in sides:
        names = [value.name for value in values]
        for entry in entries:
            if entry.name not in names:
                raise InputError(
                    f"{model.config_file} has the {side} {entry.name!r}, and {file} only {', '.join(names)}. "
                    "Give it the file's name."
                )
    listed = [entry.name for entry in model.config.input]
    is_fed_by_triton = model.config.batch_input or model.config.HasField("sequence_batching")
    for value in required_inputs(loaded):
        if listed and value.name not in listed and not is_fed_by_triton:
            raise InputError(f"{model.config_file} lacks the input {value.name!r}, which {file} needs. Add it.")
    return loaded.graph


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
