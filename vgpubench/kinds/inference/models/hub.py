"""Fetches the built-in models' files from the Hugging Face hub, at fixed revisions."""

import json
import os
import subprocess
import sys
from pathlib import Path

from vgpubench.errors import VgpubenchError
from vgpubench.progress import Progress, Update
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

_DOWNLOAD_PROGRAM = Path(__file__).with_name("hub_download.py")


def fetch(model: str, file_name: str, progress: Progress, proxy: Proxy = NO_PROXY) -> Path:
    """Download one file of a built-in model, and return its path in the hub's cache."""
    repository, revision = REPOSITORIES[model]
    with progress.task(f"Downloading {file_name} of {repository}") as update:
        outcome = _run_download([repository, revision, file_name], proxy, update)
    if "error" in outcome:
        raise VgpubenchError(
            f"Cannot download {file_name} of {repository} from huggingface.co: {outcome['error']}\n"
            "Check the network, or copy the model's files to a folder and name it as the "
            "workload's `weights`."
        )
    return Path(outcome["path"])


def _run_download(arguments: list[str], proxy: Proxy, update: Update) -> dict[str, str]:
    """Run `hub_download.py`, pass its progress on, and return its last message, which has a `path` or an `error`.

    The download has a process of its own, because the hub's transport for large files (Xet) takes a proxy only from
    the environment.
    """
    command = [sys.executable, "-P", str(_DOWNLOAD_PROGRAM), *arguments]
    environment = {**os.environ, **proxy}
    outcome = {"error": "the download ended with no answer"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                message = json.loads(line)
                if "done" in message:
                    update(message["done"], message["total"])
                else:
                    outcome = message
        except BaseException:
            process.kill()  # leaving the block would wait for the whole download
            raise
    return outcome
