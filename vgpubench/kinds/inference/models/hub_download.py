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
        _tell(done=self.n, total=self.total)


def _tell(**news: object) -> None:
    sys.stdout.write(json.dumps(news) + "\n")
    sys.stdout.flush()


def main(repository: str, revision: str, name: str) -> None:
    try:
        _tell(path=hf_hub_download(repository, name, revision=revision, tqdm_class=_PrintedProgress))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        _tell(error=str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
