"""Finds a workload's model and data."""

import shutil
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.spec.lab import Datasets
from vgpubench.spec.points import Point
from vgpubench.spec.workload import MODELS, Workload
from vgpubench.workloads import hub
from vgpubench.workloads.arrays import Arrays, load_arrays
from vgpubench.workloads.built_in import built_in_model
from vgpubench.workloads.images import ImageFolder
from vgpubench.workloads.models import Model
from vgpubench.workloads.onnx_files import input_names, onnx_model
from vgpubench.workloads.samples import Dataset
from vgpubench.workloads.squad import Squad
from vgpubench.workloads.synthetic import Synthetic

_TOKENIZERS = ("tokenizer.json", "vocab.txt")


def data_path(point: Point, datasets: Datasets) -> Path | None:
    """None for synthetic inputs."""
    named: dict[str, Path | None] = dict(datasets)
    workload, dataset = point.workload, point.values.get("dataset")
    if dataset is None:
        return named.get({"resnet50": "imagenet", "bert": "squad", "distilbert": "squad"}.get(workload.model, ""))
    if dataset in named and named[dataset] is None:
        raise InputError(f"{workload.model} asks for the lab's `datasets.{dataset}`, which is not set.")
    return None if dataset == "synthetic" else named.get(dataset, Path(dataset))


def model_and_data(point: Point, datasets: Datasets, progress: Progress) -> tuple[Model, Dataset]:
    workload, path = point.workload, data_path(point, datasets)
    if workload.onnx is None:
        model = built_in_model(workload.model, workload.weights, progress)
    elif path is None or workload.model in MODELS:
        model = onnx_model(workload.model, workload.onnx, workload.shapes or {})
    else:
        names = input_names(workload.onnx)
        arrays = load_arrays(path, names)
        shapes = {name: array.shape[1:] or (1,) for name, array in zip(names, arrays, strict=True)}
        if any(shapes.get(name) != shape for name, shape in (workload.shapes or {}).items()):
            raise InputError(f"`shapes` of {workload.model} differs from the shapes in {path}. Remove it.")
        model = onnx_model(workload.model, workload.onnx, shapes)
        return model, Arrays(path, arrays, model.facts.signature.inputs)
    if path is None:
        return model, Synthetic(model.facts)
    if model.facts.task == "images":
        return model, ImageFolder(path, outputs=model.facts.signature.outputs[0].shape[0])
    if path.is_dir():
        if len(found := sorted(path.glob("*.json"))) != 1:
            raise InputError(f"{path} holds {len(found)} JSON files. Name the SQuAD file itself.")
        path = found[0]
    return model, Squad(path, _tokenizer(workload, progress), model.facts)


def fetch_files(workload: Workload, progress: Progress) -> None:
    """All that it could need from the hub, with or without a data set."""
    if workload.model in MODELS and workload.onnx is None:
        built_in_model(workload.model, workload.weights, progress)
    if workload.model in ("bert", "distilbert"):
        _tokenizer(workload, progress)


def _tokenizer(workload: Workload, progress: Progress) -> Path:
    """The one beside the user's weights, or else the built-in model's."""
    own = [workload.weights / name for name in _TOKENIZERS] if workload.weights else []
    if found := next(filter(Path.is_file, own), None):
        return found

    def copy(folder: Path) -> None:
        shutil.copyfile(hub.fetch(workload.model, _TOKENIZERS[0], progress), folder / _TOKENIZERS[0])

    return cached("tokenizers", fingerprint(hub.REPOSITORIES[workload.model]), copy) / _TOKENIZERS[0]
