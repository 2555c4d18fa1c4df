"""A program that downloads one file from the Hugging Face hub: `hub_download.py REPOSITORY REVISION NAME`.

It prints JSON objects, one to a line: its progress, and at last the file's `path` or an `error`.
"""

import json
import sys
from typing import Any

from huggingface_hub import hf_hub_download
from tqdm import tqdm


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


def main(repository: str, revision: str, file_name: str) -> None:
    """Download the file. A failure is printed, not raised."""
    try:
        path = hf_hub_download(repository, file_name, revision=revision, tqdm_class=_PrintedProgress)
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        _print_message(error=str(error))
    else:
        _print_message(path=path)


if __name__ == "__main__":
    main(*sys.argv[1:])
