"""Lists and downloads files on the Hugging Face hub.

The hub's client takes the user's token from `HF_TOKEN` or from its own login. vgpubench never reads it.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

from vgpubench.errors import VgpubenchError
from vgpubench.progress import Progress, Update
from vgpubench.proxy import Proxy
from vgpubench.schema.base import Frozen

_CLIENT_PROGRAM = Path(__file__).with_name("hub_client.py")


class HubError(VgpubenchError):
    """The hub did not give what was asked for. The message is its client's, and has no mend."""

    def __init__(self, message: str, cause: Literal["gated", "unknown", "other"]) -> None:
        super().__init__(message)
        self.cause = cause
        """`unknown` is a repository that does not exist, or a private one."""


class Listing(Frozen):
    """A repository's files at one revision."""

    revision: str
    sizes: dict[str, int | None]
    """In bytes, by the file's name. A mirror may not say."""


def list_files(repository: str, proxy: Proxy) -> Listing:
    """The files of the repository's main branch. Raises `HubError`."""
    return Listing.model_validate(_ask(["list", repository], proxy, lambda done, total: None))


def download(repository: str, revision: str, file_name: str, progress: Progress, proxy: Proxy) -> Path:
    """Download one file, and return its path in the hub's cache. Raises `HubError`."""
    with progress.task(f"Downloading {file_name} of {repository}") as update:
        return Path(_ask(["download", repository, revision, file_name], proxy, update)["path"])


def _ask(arguments: list[str], proxy: Proxy, update: Update) -> dict[str, Any]:
    """Run `hub_client.py`, pass its progress on, and return its answer.

    The client has a process of its own, because the hub's transport for large files (Xet) takes a proxy only from
    the environment.
    """
    command = [sys.executable, "-P", str(_CLIENT_PROGRAM), *arguments]
    environment = {**os.environ, **proxy}
    answer: dict[str, Any] = {"error": "the download ended with no answer", "cause": "other"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as process:
        assert process.stdout is not None
        try:
            for line in process.stdout:
                message = json.loads(line)
                if "done" in message:
                    update(message["done"], message["total"])
                else:
                    answer = message
        except BaseException:
            process.kill()  # leaving the block would wait for the whole download
            raise
    if "error" in answer:
        raise HubError(answer["error"], answer["cause"])
    return answer
