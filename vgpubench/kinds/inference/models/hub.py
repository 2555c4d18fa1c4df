"""Fetches the built-in models' files from the Hugging Face hub, at fixed revisions."""

from pathlib import Path
from typing import Any

from vgpubench.errors import VgpubenchError
from vgpubench.progress import Progress

REPOSITORIES = {
    "resnet50": ("microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19"),
    "bert": (
        "google-bert/bert-large-uncased-whole-word-masking-finetuned-squad",
        "979de3ccf2f366b17c326254262eff51aec29d62",
    ),
    "distilbert": (
        "distilbert/distilbert-base-cased-distilled-squad",
        "564e9b582944a57a3e586bbb98fd6f0a4118db7f",
    ),
}


def fetch(model: str, name: str, progress: Progress) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import logging
    from tqdm import tqdm

    repository, revision = REPOSITORIES[model]
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    with progress.task(f"Downloading {name} of {repository}") as update:

        class Bar(tqdm):  # type: ignore[type-arg]
            """The hub's way to report progress, passed on to ours."""

            def __init__(self, *, total: float | None = None, initial: float = 0, **_: Any) -> None:
                super().__init__(total=total, initial=initial, disable=True)

            def update(self, n: float | None = 1) -> None:
                self.n += n or 0
                update(self.n, self.total)

        try:
            return Path(hf_hub_download(repository, name, revision=revision, tqdm_class=Bar))
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            raise VgpubenchError(
                f"Cannot download {name} of {repository} from huggingface.co: {error}\n"
                "Check the network, or copy the model's files to a folder and name it as the "
                "workload's `weights`."
            ) from error
