"""Loads the model and the data set that a workload's keys name."""

import shutil
from pathlib import Path
from typing import NamedTuple

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import named_data
from vgpubench.kinds.inference.keys import InferencePoint, InferenceWorkload
from vgpubench.kinds.inference.models import hub
from vgpubench.kinds.inference.models.built_in import ARCHITECTURES, built_in_model, built_in_pytorch_model
from vgpubench.kinds.inference.models.exported_files import FindPytorch
from vgpubench.kinds.inference.models.hub_models import fetch_hub_model
from vgpubench.kinds.inference.models.images import ImageFolder
from vgpubench.kinds.inference.models.mlperf_files import mlperf_model
from vgpubench.kinds.inference.models.model import Model, ModelMetadata
from vgpubench.kinds.inference.models.own_data import BUILT_IN_LENGTHS, LengthRange, OwnDataset
from vgpubench.kinds.inference.models.own_models import open_own_model, own_samples
from vgpubench.kinds.inference.models.resnet import PIXELS
from vgpubench.kinds.inference.models.samples import Dataset, samples_for_inputs
from vgpubench.kinds.inference.models.squad import Squad
from vgpubench.kinds.inference.models.synthetic import Synthetic
from vgpubench.kinds.inference.runner.job import InferenceProvider, Signature
from vgpubench.kinds.inference.sources import parse_hub_model
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint
from vgpubench.spec.lab import Datasets

_TOKENIZER_FILE = "tokenizer.json"
_VOCABULARY_FILE = "vocab.txt"
_IMAGENET_CLASSES = 1000


class Loaded(NamedTuple):
    """A point's model, before any conversion, and its data."""

    model: Model
    dataset: Dataset
    lengths: LengthRange
    """Of its sequences, if it takes any."""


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
) -> Loaded:
    """The point's model and its data set. A built-in model is ONNX in FP32, and the user's own is as it was given."""
    workload = point.workload
    path = data_path(point, datasets)
    if workload.is_built_in:
        model, dataset = _load_built_in(workload, path, progress, proxy)
        return Loaded(model, dataset, BUILT_IN_LENGTHS)
    own_model = open_own_model(workload, find_pytorch, progress, proxy)
    samples = own_samples(workload, own_model, path)
    model = own_model.model(samples)
    return Loaded(model, OwnDataset(samples, model.metadata.signature.inputs), samples.lengths or BUILT_IN_LENGTHS)


def check_data_alone(workload: InferenceWorkload, path: Path, count: int, progress: Progress, proxy: Proxy) -> None:
    """Raise `InputError` for a fault in the data set of a built-in model, whose weights stay on the hub."""
    if ARCHITECTURES[workload.model].task == "images":
        samples_for_inputs((PIXELS,), ImageFolder(path, outputs=_IMAGENET_CLASSES), count, progress)
        return
    file = _squad_file(path)
    if not file.is_file():  # this shows with no network, which the tokenizer needs
        raise InputError(f"{file} does not exist.")
    any_model = ModelMetadata(signature=Signature(inputs=(), outputs=()), weights_sha256="")
    Squad(file, _tokenizer_file(workload, progress, proxy), any_model)


def fetch_files(workload: InferenceWorkload, provider: InferenceProvider, progress: Progress, proxy: Proxy) -> None:
    """Put into the cache everything that the workload could need from the hub, with or without a data set."""
    if workload.hub is not None:
        fetch_hub_model(parse_hub_model(workload.hub), progress, proxy)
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
