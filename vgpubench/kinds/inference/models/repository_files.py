"""Reads a user's Triton model repository: a model's `config.pbtxt`, and the models that it calls."""

from dataclasses import dataclass
from pathlib import Path

from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from vgpubench.errors import InputError
from vgpubench.kinds.inference.sources import TRITON_CONFIG
from vgpubench.text import read_text

ENSEMBLE = "ensemble"

_MAX_CONFIG_BYTES = 4 * 2**20
_BACKEND_OF_PLATFORM = {
    "onnxruntime_onnx": "onnxruntime",
    "tensorrt_plan": "tensorrt",
    "pytorch_libtorch": "pytorch",
    "tensorflow_savedmodel": "tensorflow",
    "tensorflow_graphdef": "tensorflow",
    "ensemble": ENSEMBLE,
}
_USUAL_FILE_OF_BACKEND = {
    "onnxruntime": "model.onnx",
    "tensorrt": "model.plan",
    "pytorch": "model.pt",
    "python": "model.py",
    "openvino": "model.xml",
    "tensorflow": "model.savedmodel",
}
_ALWAYS_HAVE_THAT_FILE = ("onnxruntime", "tensorrt", "python")


@dataclass(frozen=True)
class StoredModel:
    """One model's folder in a repository."""

    folder: Path
    config: ModelConfig
    """Empty if the folder has none, and Triton is to complete it."""

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def config_file(self) -> Path:
        return self.folder / TRITON_CONFIG

    @property
    def versions(self) -> list[Path]:
        """Their folders, the newest last."""
        folders = [path for path in self.folder.iterdir() if path.name.isdecimal() and path.is_dir()]
        return sorted(folders, key=lambda folder: int(folder.name))

    @property
    def backend(self) -> str:
        """The one that its configuration names, or else the one that Triton would tell from its files."""
        if self.config.HasField("ensemble_scheduling"):
            return ENSEMBLE
        named = self.config.backend or _BACKEND_OF_PLATFORM.get(self.config.platform)
        if named:
            return str(named)
        for backend, file_name in _USUAL_FILE_OF_BACKEND.items():
            if any((version / file_name).exists() for version in self.versions):
                return backend
        raise InputError(f"{self.folder}: nothing says which backend serves it. Name a `backend` in {TRITON_CONFIG}.")

    def files(self) -> list[Path]:
        """All its files but the configuration, also those behind links. Hidden ones and bytecode are left out."""
        return [file for file in _files_under(self.folder, ()) if file != self.config_file]


def read_models(path: Path) -> list[StoredModel]:
    """The model to measure, and then those that it calls. `path` is its folder, or a repository with one such model."""
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Name a model's folder in a Triton repository.")
    models = _with_those_it_calls(_read_model(path) if (path / TRITON_CONFIG).is_file() else _only_model_in(path))
    for model in models:
        _check_files(model)
    return models


def _only_model_in(repository: Path) -> StoredModel:
    """The model that no other one calls."""
    models = [_read_model(file.parent) for file in sorted(repository.glob(f"*/{TRITON_CONFIG}"))]
    if not models:
        raise InputError(f"{repository} has no {TRITON_CONFIG}, and nor has any folder in it.")
    called = {name for model in models for name in _names_called_by(model)}
    uncalled = [model for model in models if model.name not in called]
    if len(uncalled) != 1:
        choices = uncalled or models
        names = ", ".join(model.name for model in choices)
        raise InputError(f"{repository} has several models: {names}. Name one, as in {choices[0].folder}.")
    return uncalled[0]


def _read_model(folder: Path) -> StoredModel:
    file = folder / TRITON_CONFIG
    config = ModelConfig()
    if file.exists():
        try:
            text_format.Parse(read_text(file, _MAX_CONFIG_BYTES), config)
        except text_format.ParseError as error:
            raise InputError(f"{file}:{error}") from error
    if config.name and config.name != folder.name:
        raise InputError(
            f"{file} names the model {config.name!r}, and Triton needs its folder's name. Make them equal."
        )
    return StoredModel(folder, config)


def _with_those_it_calls(first: StoredModel) -> list[StoredModel]:
    models = [first]
    for model in models:  # the list grows as it is read
        for name in _names_called_by(model):
            folder = first.folder.parent / name
            if folder.name != name or not folder.is_dir():
                raise InputError(f"{model.config_file} has a step {name!r}, which is not in {first.folder.parent}.")
            if all(known.name != name for known in models):
                models.append(_read_model(folder))
    return models


def _names_called_by(model: StoredModel) -> list[str]:
    """An ensemble's steps, or the models that a Python model's code or parameters name in quotes."""
    if model.backend == ENSEMBLE:
        return [step.model_name for step in model.config.ensemble_scheduling.step]
    if model.backend != "python":
        return []
    code = b"".join(file.read_bytes() for file in model.files() if file.suffix == ".py")
    if b"InferenceRequest" not in code:
        return []
    parameters = {parameter.string_value for parameter in model.config.parameters.values()}
    names = []
    for other in sorted(model.folder.parent.iterdir()):
        is_quoted = f'"{other.name}"'.encode() in code or f"'{other.name}'".encode() in code
        if other != model.folder and other.is_dir() and (is_quoted or other.name in parameters):
            names.append(other.name)
    return names


def _check_files(model: StoredModel) -> None:
    """An ensemble needs none. Git drops its empty version folder, so the tenant makes one."""
    if model.backend == ENSEMBLE:
        return
    if not model.versions:
        raise InputError(f"{model.folder} has no version. Triton needs the model's files in a folder such as 1/.")
    if model.backend in _ALWAYS_HAVE_THAT_FILE and not model.config.cc_model_filenames:
        file_name = model.config.default_model_filename or _USUAL_FILE_OF_BACKEND[model.backend]
        if not any((version / file_name).exists() for version in model.versions):
            raise InputError(f"{model.versions[-1]} has no {file_name}. Put it there, or set `default_model_filename`.")


def _files_under(folder: Path, ancestors: tuple[Path, ...]) -> list[Path]:
    if folder.resolve() in ancestors:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    files = []
    for path in sorted(folder.glob("[!.]*")):
        if path.is_file():
            files.append(path)
        elif not path.exists():
            raise InputError(f"{path} is a link that leads nowhere.")
        elif path.is_dir() and path.name != "__pycache__":
            files += _files_under(path, (*ancestors, folder.resolve()))
    return files
