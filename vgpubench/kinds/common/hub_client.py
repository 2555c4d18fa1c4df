"""A program that asks the Hugging Face hub one thing.

`hub_client.py download REPOSITORY REVISION NAME` downloads a file, and `hub_client.py list REPOSITORY` lists the files.
It prints JSON objects, one to a line: its progress, and at last its answer, or an `error` with its `cause`.
"""

import json
import sys
from typing import Any

from huggingface_hub import hf_hub_download, model_info
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from tqdm import tqdm

_LISTING_TIMEOUT_S = 20


class _PrintedProgress(tqdm):  # type: ignore[type-arg]
    """The hub reports progress to a class like tqdm's."""

    def __init__(self, *, total: float | None = None, initial: float = 0, **_: Any) -> None:
        super().__init__(total=total, initial=initial, disable=True)

    def update(self, n: float | None = 1) -> None:
        self.n += n or 0
        _print_message(done=self.n, total=self.total)


def _print_message(**message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def _download(repository: str, revision: str, file_name: str) -> None:
    _print_message(path=hf_hub_download(repository, file_name, revision=revision, tqdm_class=_PrintedProgress))


def _list(repository: str) -> None:
    info = model_info(repository, files_metadata=True, timeout=_LISTING_TIMEOUT_S)
    _print_message(revision=info.sha, sizes={file.rfilename: file.size for file in info.siblings or ()})


def main(verb: str, *arguments: str) -> None:
    """Do as the verb says. A failure is printed, not raised."""
    try:
        if verb == "download":
            _download(*arguments)
        else:
            _list(*arguments)
    except GatedRepoError as error:
        _print_message(error=str(error), cause="gated")
    except RepositoryNotFoundError as error:
        _print_message(error=str(error), cause="unknown")
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        _print_message(error=str(error), cause="other")


if __name__ == "__main__":
    main(*sys.argv[1:])
