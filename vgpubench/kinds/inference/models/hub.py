"""Fetches the built-in models' files from the Hugging Face hub, at fixed revisions."""

from pathlib import Path

from vgpubench.errors import VgpubenchError
from vgpubench.kinds.common.hub import HubError, download
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY, Proxy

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
"""Each built-in model's repository and revision."""


def fetch(model: str, file_name: str, progress: Progress, proxy: Proxy = NO_PROXY) -> Path:
    """Download one file of a built-in model, and return its path in the hub's cache."""
    repository, revision = REPOSITORIES[model]
    try:
        return download(repository, revision, file_name, progress, proxy)
    except HubError as error:
        raise VgpubenchError(
            f"Cannot download {file_name} of {repository} from huggingface.co: {error}\n"
            "Check the network, or copy the model's files to a folder and name it as the "
            "workload's `weights`."
        ) from error
