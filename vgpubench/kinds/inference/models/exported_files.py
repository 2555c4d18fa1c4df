"""A user's own model in a `torch.export` file.

The controller has no PyTorch, so it examines and runs the file with `export_tool`, in an interpreter that has.
"""

import os
import shutil
import subprocess
import zipfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vgpubench.cache import cached, file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import trial
from vgpubench.kinds.inference.models.model import Model, ModelMetadata, NetworkConfig, cached_pytorch_model
from vgpubench.kinds.inference.models.model_inputs import ModelInput, marking_tokens
from vgpubench.kinds.inference.models.own_data import OwnSamples
from vgpubench.kinds.inference.models.samples import REFERENCE_SAMPLES, Samples, feeds, save_references
from vgpubench.kinds.inference.models.shapes import (
    DeclaredShape,
    SampleShapes,
    fits,
    format_shape,
    is_plain_number,
    shape_mismatch,
)
from vgpubench.kinds.inference.runner.job import EXACT_TOLERANCE, Precision, Signature, Tensor
from vgpubench.kinds.inference.runner.pytorch.files import PROGRAM_FILE
from vgpubench.own_package import importable_from
from vgpubench.schema.base import Frozen, fingerprint
from vgpubench.schema.control import TorchInstall
from vgpubench.scratch import scratch_folder

FindPytorch = Callable[[], TorchInstall]
"""Gives an interpreter that has PyTorch, installing one on first use."""
_Arrays = list[NDArray[Any]]
"""The inputs, or the outputs, of one call of the model."""

_EXPORT_TOOL = "vgpubench.kinds.inference.runner.pytorch.export_tool"
_DESCRIPTION_FILE = "description.json"
_INPUT_TYPES = ("float32", "int64", "int32", "int16", "int8", "uint8", "bool")


class _Input(Frozen):
    """One input tensor of the exported program."""

    name: str
    dtype: str
    sizes: DeclaredShape
    largest_batch: int | None
    """The limit on its first dimension, if it has one."""


class _Description(Frozen):
    """What `export_tool describe` says of a file."""

    inputs: tuple[_Input, ...]
    weight_types: tuple[str, ...]


class ExportedFile:
    """A `torch.export` file whose inputs and outputs are tensors, with the batch as their first dimension."""

    positions = None

    def __init__(self, path: Path, find_pytorch: FindPytorch) -> None:
        self._path = path
        self._find_pytorch = find_pytorch
        self.title = str(path)
        self.folder = path.parent
        refuse_other_file(path)
        self._digest = file_digest(path)

        description = self._describe()
        _refuse_what_cannot_be_served(path, description)
        self.inputs = marking_tokens([ModelInput(each.name, each.dtype, each.sizes) for each in description.inputs])
        limits = [each.largest_batch for each in description.inputs if each.largest_batch is not None]
        self._largest_batch = min(limits, default=None)

    def model(self, samples: OwnSamples) -> Model:
        """The model to serve, with inputs that take these samples."""
        inputs = self._input_tensors(samples.shapes)

        def build(folder: Path) -> tuple[NetworkConfig, ModelMetadata]:
            shutil.copyfile(self._path, folder / PROGRAM_FILE)
            outputs, takes_padding = self._try(samples)
            metadata = ModelMetadata(
                signature=Signature(inputs=inputs, outputs=outputs),
                weights_sha256=self._digest,
                input_names=tuple(each.name for each in self.inputs),
                batches=self._largest_batch != 1 and takes_padding,
                largest_batch=self._largest_batch,
                takes_padding=takes_padding,
            )
            return {"kind": "exported"}, metadata

        return cached_pytorch_model(f"file-{fingerprint(self._digest, samples.shapes, samples.lengths)}", build)

    def _describe(self) -> _Description:
        def build(folder: Path) -> None:
            arguments = ["describe", str(self._path), str(folder / _DESCRIPTION_FILE)]
            advice = "It must come from `torch.export.save`, on the CPU, in a release that this PyTorch can read."
            _call_export_tool(self._find_pytorch(), arguments, f"Cannot load {self._path}. {advice}")

        folder = cached("exports", self._digest[:16], build)
        return _Description.model_validate_json((folder / _DESCRIPTION_FILE).read_bytes())

    def _input_tensors(self, shapes: SampleShapes) -> tuple[Tensor, ...]:
        tensors = []
        for position, each in enumerate(self.inputs):
            sample_dims = each.declared[1:] or (1,)  # Triton needs a dimension besides the batch
            if not fits(shapes[each.name], sample_dims):
                raise shape_mismatch(self.title, each.name, each.declared, shapes[each.name])
            tensors.append(Tensor(name=f"sample_input{position}", dtype=each.dtype, shape=shapes[each.name]))
        return tuple(tensors)

    def _try(self, samples: OwnSamples) -> tuple[tuple[Tensor, ...], bool]:
        """Run the model on a short and a long sample, and on both together if it takes batches.

        Returns its outputs, and whether padding leaves them as they are.
        """
        shortest, *_, longest = samples.for_trial()
        calls = [[shortest], [longest]]
        if self._largest_batch != 1:
            calls.append([shortest, longest])
        batches = [trial.batch_of(call, samples.varying) for call in calls]
        failure = f"Cannot run {self._path}."
        if samples.lengths is not None:
            failure += " Its sequences have {} to {} tokens, and `max_tokens` cuts them.".format(*samples.lengths)
        for_shortest, for_longest, *for_pair = _run_program(self._find_pytorch(), self._path, "fp32", batches, failure)
        if not for_shortest:
            raise InputError(f"{self._path} returns no tensor.")

        lengths = trial.lengths_of([shortest, longest], samples.varying)
        tensors = []
        shapes = []
        for position, output in enumerate(for_longest):
            shape = trial.output_shape([for_shortest[position], output], lengths)
            if shape is None:
                problem = f"{self._path}: the shape of output {position + 1} is not fixed, nor that of the sequence."
                raise InputError(f"{problem} Export the model to ONNX, whose outputs may have any shape.")
            has_row_for_each = all(outputs[position].shape == (2, *output.shape[1:]) for outputs in for_pair)
            if shape[:1] != (1,) or not has_row_for_each:
                raise InputError(f"{self._path}: the first dimension of output {position + 1} is not the batch.")
            if not is_plain_number(output.dtype):
                raise InputError(f"{self._path}: output {position + 1} is {output.dtype}, which Triton cannot return.")
            tensors.append(Tensor(name=f"sample_output{position}", dtype=output.dtype.name, shape=shape[1:]))
            shapes.append(shape)

        if samples.lengths is None:
            return tuple(tensors), True
        takes_padding = any(trial.ignores_padding(for_shortest, pair, shapes, EXACT_TOLERANCE) for pair in for_pair)
        return tuple(tensors), takes_padding


def refuse_other_file(path: Path) -> None:
    """Raise `InputError` if it is plain without PyTorch that this is no exported program."""
    try:
        with path.open("rb") as file:
            is_archive = zipfile.is_zipfile(file)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if not is_archive:
        raise InputError(f"{path} is not a file that `torch.export.save` wrote.")


def exported_references(model: Model, samples: Samples, precision: Precision, find_pytorch: FindPytorch) -> Path:
    """The folder of reference outputs: what PyTorch, called directly on the CPU, gives for the first few samples."""

    def build(folder: Path) -> None:
        batches = [list(feed.values()) for feed in islice(feeds(model, samples), REFERENCE_SAMPLES)]
        failure = f"Cannot run the model on these samples in {precision.upper()}."
        results = _run_program(find_pytorch(), model.folder / PROGRAM_FILE, precision, batches, failure)
        save_references(results, model, samples, folder)

    return cached("references", fingerprint(model.folder.name, samples.folder.name, precision), build)


def _refuse_what_cannot_be_served(path: Path, description: _Description) -> None:
    if not description.inputs:
        raise InputError(f"{path} has no input tensor.")

    other_weight_types = set(description.weight_types) - {"float32"}
    if other_weight_types:
        # Its results would be labelled with the wrong precision.
        raise InputError(f"{path} has {min(other_weight_types)} weights. Export it in FP32, and set `precision`.")

    for declared in description.inputs:
        if declared.dtype not in _INPUT_TYPES:
            raise InputError(f"{path}: the input {declared.name!r} is {declared.dtype}. Use float32 or integers.")
        starts_with_batch = len(declared.sizes) > 0 and declared.sizes[0] in (None, 1)
        if not starts_with_batch:
            shape = format_shape(declared.sizes) or "a scalar"
            raise InputError(
                f"{path}: the input {declared.name!r} is {shape}, which is no batch. "
                "Export it with its first dimension open, as in `dynamic_shapes=({0: torch.export.Dim('batch')},)`."
            )


def _run_program(
    pytorch: TorchInstall, file: Path, precision: Precision, batches: Sequence[_Arrays], failure: str
) -> list[_Arrays]:
    """Run an exported program on each batch, and return each batch's outputs.

    The arrays travel in `.npz` files, under the names `<batch>.<position>`.
    """
    named_inputs: dict[str, Any] = {}
    for batch_number, batch in enumerate(batches):
        for position, array in enumerate(batch):
            named_inputs[f"{batch_number}.{position}"] = array

    results: list[_Arrays] = [[] for _ in batches]
    with scratch_folder() as folder:
        inputs_file = folder / "inputs.npz"
        outputs_file = folder / "outputs.npz"
        np.savez(inputs_file, **named_inputs)
        _call_export_tool(pytorch, ["run", str(file), precision, str(inputs_file), str(outputs_file)], failure)
        with np.load(outputs_file) as named_outputs:
            for name, output in named_outputs.items():
                batch_number = int(name.partition(".")[0])
                results[batch_number].append(output)
    return results


def _call_export_tool(pytorch: TorchInstall, arguments: Sequence[str], failure: str) -> None:
    """If the tool fails, raise `failure`, followed by the tool's last line."""
    with scratch_folder() as folder:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([importable_from(folder), *pytorch.packages]),
            "PYTHONDONTWRITEBYTECODE": "",  # or PyTorch is compiled each time
        }
        process = subprocess.run(
            [pytorch.python, "-P", "-m", _EXPORT_TOOL, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=environment,
        )
    if process.returncode != 0:
        lines = process.stderr.strip().splitlines()
        reason = lines[-1] if lines else f"PyTorch ended with status {process.returncode}."
        raise InputError(f"{failure}\n{reason}")
