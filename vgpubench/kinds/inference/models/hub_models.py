"""Fetches a user's ONNX model from the Hugging Face hub, with its external weights and its tokenizer."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from vgpubench.cache import cached
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.common import hub
from vgpubench.kinds.inference.models.external_data import external_locations
from vgpubench.kinds.inference.models.onnx_wrapper import load_onnx
from vgpubench.kinds.inference.models.published import SETTINGS_FILES, TOKENIZER_FILES
from vgpubench.kinds.inference.sources import HubModel, obvious_onnx_file
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint

_ONNX_FOLDER = "onnx"


def fetch_hub_model(model: HubModel, progress: Progress, proxy: Proxy) -> Path:
    """The model's ONNX file in our cache, from the revision that the main branch had when it was first used."""

    def build(entry: Path) -> None:
        listing = hub.list_files(model.repository, proxy)

        def fetch(name: PurePosixPath, target: Path) -> None:
            if str(name) not in listing.sizes:
                raise InputError(f"{model.repository} lacks {name}, in which its model keeps its weights.")
            _keep(hub.download(model.repository, listing.revision, str(name), progress, proxy), target)

        file = PurePosixPath(_chosen_file(model, listing))
        onnx_file = entry / _ONNX_FOLDER / "model.onnx"
        fetch(file, onnx_file)
        for location in external_locations(load_onnx(onnx_file, external_data=False), onnx_file):
            fetch(file.parent / location, onnx_file.parent / location)
        for name in (*TOKENIZER_FILES, *SETTINGS_FILES):
            nearest = [folder / name for folder in file.parents if str(folder / name) in listing.sizes]
            if nearest:
                fetch(nearest[0], entry / name)

    with _explaining_refusals(model):
        entry = cached("hub-models", fingerprint(str(model)), build)
    return entry / _ONNX_FOLDER / "model.onnx"


def _chosen_file(model: HubModel, listing: hub.Listing) -> str:
    onnx_files = sorted(name for name in listing.sizes if name.lower().endswith(".onnx"))
    if not onnx_files:
        raise InputError(
            f"{model.repository} has no ONNX file. Name a repository that has an export of it. "
            "A language model needs `input_tokens` and `output_tokens`."
        )
    if model.file is None:
        try:
            return obvious_onnx_file(onnx_files, model.repository)
        except ValueError as error:
            raise InputError(str(error)) from error
    if model.file not in onnx_files:
        raise InputError(f"{model.repository} has no {model.file}. It has: {', '.join(onnx_files)}.")
    return model.file


def _keep(downloaded: Path, target: Path) -> None:
    """Put a file into our cache. It is no link into the hub's, so that ours can be copied elsewhere."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(downloaded.resolve())
    except OSError:  # the two caches are on different file systems
        shutil.copyfile(downloaded, target)


@contextmanager
def _explaining_refusals(model: HubModel) -> Iterator[None]:
    try:
        yield
    except hub.HubError as error:
        if error.cause == "gated":
            raise InputError(
                f"{model.repository} is gated. Accept its terms at https://huggingface.co/{model.repository}, and set "
                "HF_TOKEN to a read token of that account."
            ) from None
        if error.cause == "unknown":
            raise InputError(
                f"{model} is neither on this computer nor on huggingface.co. "
                "Check its spelling. A private model needs a read token in HF_TOKEN."
            ) from None
        raise VgpubenchError(
            f"{model} is not on this computer, and cannot be downloaded from huggingface.co: "
            f"{str(error).rstrip('.')}.\nCheck the network, or copy the model's files to a folder and name that."
        ) from error
