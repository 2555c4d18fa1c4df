"""Loads the FP32 model and the data set that a workload's keys name."""

import shutil
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import named_data
from vgpubench.kinds.inference.keys import InferencePoint, InferenceWorkload
from vgpubench.kinds.inference.models import hub
from vgpubench.kinds.inference.models.arrays import Arrays, load_arrays
from vgpubench.kinds.inference.models.built_in import ARCHITECTURES, built_in_model, built_in_pytorch_model
from vgpubench.kinds.inference.models.exported_files import ExportedFile, FindPytorch
from vgpubench.kinds.inference.models.images import ImageFolder
from vgpubench.kinds.inference.models.mlperf_files import mlperf_model
from vgpubench.kinds.inference.models.model import Model
from vgpubench.kinds.inference.models.onnx_files import OnnxFile
from vgpubench.kinds.inference.models.samples import Dataset
from vgpubench.kinds.inference.models.squad import Squad
from vgpubench.kinds.inference.models.synthetic import Synthetic
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint
from vgpubench.schema.providers import Provider
from vgpubench.spec.lab import Datasets

_TOKENIZER_FILE = "tokenizer.json"
_VOCABULARY_FILE = "vocab.txt"


def data_path(point: InferencePoint, datasets: Datasets) -> Path | None:
    """The data that the point names, or else the lab's data set for its model. None for synthetic inputs."""
    if "dataset" in point.values:
        return named_data(point, datasets)
    if not point.workload.is_built_in:
        return None
    if ARCHITECTURES[point.workload.model].task == "images":
        return datasets.imagenet
    return datasets.squad


def load_model_and_dataset(
    point: InferencePoint, datasets: Datasets, find_pytorch: FindPytorch, progress: Progress, proxy: Proxy
) -> tuple[Model, Dataset]:
    """The point's model in FP32, and its data set. The model is ONNX unless it comes from a `torch.export` file."""
    workload = point.workload
    path = data_path(point, datasets)
    if workload.is_built_in:
        return _load_built_in(workload, path, progress, proxy)
    if workload.torch_export is not None:
        return _load_own(workload, ExportedFile(workload.torch_export, find_pytorch), path)
    assert workload.onnx is not None, "a model that is not built in has one of the two files"
    return _load_own(workload, OnnxFile(workload.model, workload.onnx), path)


def fetch_files(workload: InferenceWorkload, provider: Provider, progress: Progress, proxy: Proxy) -> None:
    """Put into the cache everything that the workload could need from the hub, with or without a data set."""
    if not workload.is_built_in:
        return
    if workload.onnx is None:
        as_onnx = built_in_model(workload.model, workload.weights, progress, proxy)
        if provider == "pytorch":
            built_in_pytorch_model(workload.model, workload.weights, as_onnx, progress, proxy)
    if ARCHITECTURES[workload.model].task == "questions":
        _tokenizer_file(workload, progress, proxy)


def _load_built_in(
    workload: InferenceWorkload, path: Path | None, progress: Progress, proxy: Proxy
) -> tuple[Model, Dataset]:
    if workload.onnx is None:
        model = built_in_model(workload.model, workload.weights, progress, proxy)
    else:
        model = mlperf_model(workload.model, workload.onnx)

    if path is None:
        return model, Synthetic(model.metadata)
    if model.metadata.task == "images":
        (logits,) = model.metadata.signature.outputs
        return model, ImageFolder(path, outputs=logits.shape[0])
    return model, Squad(_squad_file(path), _tokenizer_file(workload, progress, proxy), model.metadata)


def _load_own(workload: InferenceWorkload, file: OnnxFile | ExportedFile, path: Path | None) -> tuple[Model, Dataset]:
    """The model's dynamic dimensions take their sizes from the data, or without data from the workload's `shapes`."""
    stated_shapes = workload.shapes or {}
    if path is None:
        model = file.model(stated_shapes)
        return model, Synthetic(model.metadata)

    arrays = load_arrays(path, file.input_names)
    data_shapes = {}
    for name, array in zip(file.input_names, arrays, strict=True):
        data_shapes[name] = array.shape[1:] or (1,)  # Triton needs a dimension besides the batch
    for name, shape in stated_shapes.items():
        if data_shapes.get(name) != shape:
            raise InputError(f"`shapes` of {workload.model} differs from the shapes in {path}. Remove it.")
    model = file.model(data_shapes)
    return model, Arrays(path, arrays, model.metadata.signature.inputs)


def _squad_file(path: Path) -> Path:
    """The path itself, or the only JSON file in it if it is a folder."""
    if not path.is_dir():
        return path
    files = list(path.glob("*.json"))
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} JSON files. Name the SQuAD file itself.")
    return files[0]


def _tokenizer_file(workload: InferenceWorkload, progress: Progress, proxy: Proxy) -> Path:
    """The tokenizer beside the user's weights, or else the one from the hub."""
    if workload.weights is not None:
        for name in (_TOKENIZER_FILE, _VOCABULARY_FILE):
            if (workload.weights / name).is_file():
                return workload.weights / name

    def build(folder: Path) -> None:
        shutil.copyfile(hub.fetch(workload.model, _TOKENIZER_FILE, progress, proxy), folder / _TOKENIZER_FILE)

    folder = cached("tokenizers", fingerprint(hub.REPOSITORIES[workload.model]), build)
    return folder / _TOKENIZER_FILE
