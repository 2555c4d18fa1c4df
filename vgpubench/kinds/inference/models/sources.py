"""Finds a workload's model and data."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import named_data
from vgpubench.kinds.inference.keys import InferencePoint, InferenceWorkload
from vgpubench.kinds.inference.models import hub
from vgpubench.kinds.inference.models.arrays import Arrays, load_arrays
from vgpubench.kinds.inference.models.built_in import built_in_model, built_in_network
from vgpubench.kinds.inference.models.exported_files import ExportedFile, FindPytorch
from vgpubench.kinds.inference.models.images import ImageFolder
from vgpubench.kinds.inference.models.model import Model
from vgpubench.kinds.inference.models.onnx_files import Shapes, input_names, onnx_model
from vgpubench.kinds.inference.models.samples import Dataset
from vgpubench.kinds.inference.models.squad import Squad
from vgpubench.kinds.inference.models.synthetic import Synthetic
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy
from vgpubench.schema.base import fingerprint
from vgpubench.schema.providers import Provider
from vgpubench.spec.lab import Datasets

_TOKENIZERS = ("tokenizer.json", "vocab.txt")


def data_path(point: InferencePoint, datasets: Datasets) -> Path | None:
    """The data that the point names, or else the lab's data set for its model. None for synthetic inputs."""
    if "dataset" in point.values:
        return named_data(point, datasets)
    defaults = {"resnet50": datasets.imagenet, "bert": datasets.squad, "distilbert": datasets.squad}
    return defaults.get(point.workload.model)


def model_and_data(
    point: InferencePoint, datasets: Datasets, pytorch: FindPytorch, progress: Progress, proxy: Proxy = NO_PROXY
) -> tuple[Model, Dataset]:
    """The model is in FP32, and is ONNX unless it comes from a `torch.export` file."""
    workload, path = point.workload, data_path(point, datasets)
    if workload.torch_export is not None:
        exported = ExportedFile(workload.torch_export, pytorch)
        return _own_model_and_data(workload, path, exported.input_names, exported.model)
    if workload.onnx is None:
        model = built_in_model(workload.model, workload.weights, progress, proxy)
    elif workload.is_built_in:
        model = onnx_model(workload.model, workload.onnx, {})
    else:
        names = input_names(workload.onnx)
        return _own_model_and_data(workload, path, names, partial(onnx_model, workload.model, workload.onnx))
    if path is None:
        return model, Synthetic(model.facts)
    if model.facts.task == "images":
        return model, ImageFolder(path, outputs=model.facts.signature.outputs[0].shape[0])
    if path.is_dir():
        if len(found := sorted(path.glob("*.json"))) != 1:
            raise InputError(f"{path} holds {len(found)} JSON files. Name the SQuAD file itself.")
        path = found[0]
    return model, Squad(path, _tokenizer(workload, progress, proxy), model.facts)


def _own_model_and_data(
    workload: InferenceWorkload, path: Path | None, names: Sequence[str], with_shapes: Callable[[Shapes], Model]
) -> tuple[Model, Dataset]:
    """A model that leaves a shape open takes it from the data, or else from the workload."""
    given_shapes = workload.shapes or {}
    if path is None:
        model = with_shapes(given_shapes)
        return model, Synthetic(model.facts)
    arrays = load_arrays(path, names)
    shapes = {name: array.shape[1:] or (1,) for name, array in zip(names, arrays, strict=True)}
    if any(shapes.get(name) != shape for name, shape in given_shapes.items()):
        raise InputError(f"`shapes` of {workload.model} differs from the shapes in {path}. Remove it.")
    model = with_shapes(shapes)
    return model, Arrays(path, arrays, model.facts.signature.inputs)


def fetch_files(workload: InferenceWorkload, provider: Provider, progress: Progress, proxy: Proxy) -> None:
    """All that it could need from the hub, with or without a data set."""
    if workload.is_built_in and workload.onnx is None:
        as_onnx = built_in_model(workload.model, workload.weights, progress, proxy)
        if provider == "pytorch":
            built_in_network(workload.model, workload.weights, as_onnx, progress, proxy)
    if workload.model in ("bert", "distilbert"):
        _tokenizer(workload, progress, proxy)


def _tokenizer(workload: InferenceWorkload, progress: Progress, proxy: Proxy) -> Path:
    """The one beside the user's weights, or else the built-in model's."""
    own = [workload.weights / name for name in _TOKENIZERS] if workload.weights else []
    if found := next(filter(Path.is_file, own), None):
        return found

    def copy(folder: Path) -> None:
        shutil.copyfile(hub.fetch(workload.model, _TOKENIZERS[0], progress, proxy), folder / _TOKENIZERS[0])

    return cached("tokenizers", fingerprint(hub.REPOSITORIES[workload.model]), copy) / _TOKENIZERS[0]
