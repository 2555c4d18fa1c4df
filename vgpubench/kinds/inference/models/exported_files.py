"""The user's `torch.export` files. vgpubench itself has no PyTorch, so another interpreter looks at them."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from vgpubench.cache import cached, file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import synthetic
from vgpubench.kinds.inference.models.model import Facts, Model, cached_network
from vgpubench.kinds.inference.models.onnx_files import Shapes, shown_sizes
from vgpubench.kinds.inference.models.samples import REFERENCE_SAMPLES, Samples, feeds, save_references
from vgpubench.kinds.inference.runner.job import Precision, Signature, Tensor
from vgpubench.kinds.inference.runner.pytorch.files import PROGRAM_FILE
from vgpubench.own_package import importable_from
from vgpubench.schema.base import Frozen, fingerprint
from vgpubench.schema.control import TorchInstall

FindPytorch = Callable[[], TorchInstall]
"""Gives an interpreter that has PyTorch, installing one on first use."""

_DESCRIPTION_FILE = "description.json"
_INPUT_TYPES = ("float32", "int64", "int32", "int16", "int8", "uint8", "bool")
_OPEN_BATCH = "Export it with its first dimension open, as in `dynamic_shapes=({0: torch.export.Dim('batch')},)`"


class _Input(Frozen):
    name: str
    dtype: str
    sizes: tuple[int | None, ...]
    """None for an open one."""
    largest_batch: int | None


class _Description(Frozen):
    inputs: tuple[_Input, ...]
    weight_types: tuple[str, ...]


class ExportedFile:
    """A file whose inputs and outputs are tensors, with the batch as their first dimension."""

    def __init__(self, path: Path, pytorch: FindPytorch) -> None:
        self._path = path
        self._pytorch = pytorch
        try:
            self._digest = file_digest(path)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        if not zipfile.is_zipfile(path):
            raise InputError(f"{path} is not a file that `torch.export.save` wrote.")
        self._description = self._describe()
        self._refuse_what_cannot_be_served()
        self.input_names = [one.name for one in self._description.inputs]

    def model(self, shapes: Shapes) -> Model:
        """`shapes` gives one sample's shape for each input that leaves it open."""
        unknown = [name for name in shapes if name not in self.input_names]
        if unknown:
            raise InputError(f"{self._path} has no input {unknown[0]!r}. It has: {', '.join(self.input_names)}.")

        def build(folder: Path) -> tuple[dict[str, Any], Facts]:
            shutil.copyfile(self._path, folder / PROGRAM_FILE)
            inputs = self._inputs(shapes)
            limits = [one.largest_batch for one in self._description.inputs if one.largest_batch is not None]
            largest_batch = min(limits, default=None)
            batches = largest_batch != 1
            facts = Facts(
                signature=Signature(inputs=inputs, outputs=self._outputs(inputs, batches)),
                weights_sha256=self._digest,
                input_names=tuple(self.input_names),
                batches=batches,
                largest_batch=largest_batch,
            )
            return {"kind": "exported"}, facts

        return cached_network(f"file-{fingerprint(self._digest, shapes)}", build)

    def _describe(self) -> _Description:
        def describe(folder: Path) -> None:
            arguments = ["describe", str(self._path), str(folder / _DESCRIPTION_FILE)]
            advice = "It must come from `torch.export.save`, on the CPU, in a release that this PyTorch can read."
            _call_tool(self._pytorch(), arguments, f"Cannot load {self._path}. {advice}")

        folder = cached("exports", self._digest[:16], describe)
        return _Description.model_validate_json((folder / _DESCRIPTION_FILE).read_bytes())

    def _refuse_what_cannot_be_served(self) -> None:
        if not self._description.inputs:
            raise InputError(f"{self._path} has no input tensor.")
        other_types = set(self._description.weight_types) - {"float32"}
        if other_types:
            # Its results would carry the wrong precision.
            raise InputError(f"{self._path} has {min(other_types)} weights. Export it in FP32, and set `precision`.")
        for one in self._description.inputs:
            if one.dtype not in _INPUT_TYPES:
                raise InputError(f"{self._path}: the input {one.name!r} is {one.dtype}. Use float32 or integers.")
            if one.sizes[:1] not in ((None,), (1,)):
                shape = shown_sizes(one.sizes) or "a scalar"
                raise InputError(f"{self._path}: the input {one.name!r} is {shape}, which is no batch. {_OPEN_BATCH}.")

    def _inputs(self, shapes: Shapes) -> tuple[Tensor, ...]:
        tensors = []
        for position, one in enumerate(self._description.inputs):
            shape = self._sample_shape(one, shapes.get(one.name))
            tensors.append(Tensor(name=f"sample_input{position}", dtype=one.dtype, shape=shape))
        return tuple(tensors)

    def _sample_shape(self, one: _Input, given: tuple[int, ...] | None) -> tuple[int, ...]:
        sizes = one.sizes[1:] or (1,)  # Triton needs a dimension besides the batch
        if given is None and None in sizes:
            raise InputError(
                f"{self._path} leaves the shape of {one.name!r} open: {shown_sizes(one.sizes)}. Give one sample's "
                f"shape, without the batch, as `shapes: {{{one.name}: [...]}}`, or name a `dataset`."
            )
        if given is None:
            return tuple(size or 1 for size in sizes)
        fits = len(given) == len(sizes) and all(size in (None, own) for size, own in zip(sizes, given, strict=True))
        if not fits:
            raise InputError(
                f"{self._path}: samples of shape {list(given)} do not fit {one.name!r}, "
                f"which is {shown_sizes(one.sizes)}."
            )
        return given

    def _outputs(self, inputs: Sequence[Tensor], batches: bool) -> tuple[Tensor, ...]:
        """Found by running the model on one sample and, if it takes batches, on two."""
        counts = [1, 2] if batches else [1]
        calls = []
        for count in counts:
            named = zip(self.input_names, inputs, strict=True)
            calls.append([synthetic.array(name, tensor.dtype, (count, *tensor.shape)) for name, tensor in named])
        runs = _run(self._pytorch(), self._path, "fp32", calls, f"Cannot run {self._path}.")
        if not runs[0]:
            raise InputError(f"{self._path} returns no tensor.")

        outputs = []
        for position, first in enumerate(runs[0]):
            shapes = [run[position].shape for run in runs]
            if shapes != [(count, *first.shape[1:]) for count in counts] or not first.size:
                raise InputError(f"{self._path}: the first dimension of output {position + 1} is not the batch.")
            outputs.append(Tensor(name=f"sample_output{position}", dtype=first.dtype.name, shape=first.shape[1:]))
        return tuple(outputs)


def exported_references(model: Model, samples: Samples, precision: Precision, pytorch: FindPytorch) -> Path:
    """What PyTorch, called directly on the CPU, gives for the first few samples."""

    def build(folder: Path) -> None:
        calls = [list(feed.values()) for feed in islice(feeds(model, samples), REFERENCE_SAMPLES)]
        failure = f"Cannot run the model on these samples in {precision.upper()}."
        save_references(_run(pytorch(), model.folder / PROGRAM_FILE, precision, calls, failure), model, folder)

    return cached("references", fingerprint(model.folder.name, samples.folder.name, precision), build)


def _run(
    install: TorchInstall, file: Path, precision: Precision, calls: Sequence[Sequence[Any]], failure: str
) -> list[list[Any]]:
    """For each call's input arrays, the output arrays."""
    arrays = {}
    for call, inputs in enumerate(calls):
        for position, array in enumerate(inputs):
            arrays[f"{call}.{position}"] = array

    runs: list[list[Any]] = [[] for _ in calls]
    with tempfile.TemporaryDirectory() as folder:
        calls_file = Path(folder, "calls.npz")
        answer_file = Path(folder, "answer.npz")
        np.savez(calls_file, **arrays)
        _call_tool(install, ["run", str(file), precision, str(calls_file), str(answer_file)], failure)
        with np.load(answer_file) as answer:
            for name, output in answer.items():
                runs[int(name.partition(".")[0])].append(output)
    return runs


def _call_tool(install: TorchInstall, arguments: Sequence[str], failure: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = os.pathsep.join([importable_from(Path(folder)), *install.packages])
        done = subprocess.run(
            [install.python, "-P", "-m", "vgpubench.kinds.inference.runner.pytorch.export_tool", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""},  # or PyTorch is compiled each time
        )
    if done.returncode:
        said = done.stderr.strip().splitlines()[-1:] or [f"PyTorch ended with status {done.returncode}."]
        raise InputError(f"{failure}\n{said[0]}")
