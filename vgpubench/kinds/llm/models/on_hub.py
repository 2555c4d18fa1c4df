"""A model on the Hugging Face hub."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vgpubench.cache import cached
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.common import hub
from vgpubench.kinds.llm.models.checkpoint import (
    CONFIG_FILE,
    INDEX_FILE,
    SECTION,
    TOKENIZER_FILE,
    Checkpoint,
    ModelFiles,
    read_config,
    read_digest,
    settings_files,
    weights_files,
    write_digest,
)
from vgpubench.progress import Progress
from vgpubench.proxy import Proxy
from vgpubench.schema.base import fingerprint

_LISTING_FILE = "listing.json"


class HubCheckpoint(Checkpoint):
    """The revision that the main branch had when the model was first used. Once cached, it needs no network."""

    def __init__(self, repository: str, progress: Progress, proxy: Proxy) -> None:
        self.title = repository
        self._progress = progress
        self._proxy = proxy
        readable_name = re.sub(r"[^\w.-]", "--", repository)[:100]
        self._key = f"{readable_name}-{fingerprint(repository)}"
        described = cached(SECTION, f"{self._key}-config", self._describe)
        self._listing = hub.Listing.model_validate_json((described / _LISTING_FILE).read_bytes())
        self._weights = weights_files(self._listing.sizes, described / INDEX_FILE, repository)
        self.config = read_config(described / CONFIG_FILE, repository)
        sizes = [self._listing.sizes[name] or 0 for name in self._weights]
        self.stored_bytes = sum(sizes) if all(sizes) else None
        self.fixed_precision = self.config.quantization

    def files(self) -> ModelFiles:
        def build(entry: Path) -> None:
            for name in (*settings_files(self._listing.sizes, self.title), *self._weights):
                self._download(self._listing.revision, name, entry)
            write_digest(entry, self._weights, self._progress)

        entry = cached(SECTION, f"{self._key}-{fingerprint(self._listing.revision)}", build)
        return ModelFiles(entry, None, read_digest(entry), entry / TOKENIZER_FILE)

    def _describe(self, entry: Path) -> None:
        """Fetch the list of its files, its config, and the index of its weights if they are in several files."""
        with self._explaining_refusals():
            listing = hub.list_files(self.title, self._proxy)
        if INDEX_FILE in listing.sizes:
            self._download(listing.revision, INDEX_FILE, entry)
        weights_files(listing.sizes, entry / INDEX_FILE, self.title)
        self._download(listing.revision, CONFIG_FILE, entry)
        (entry / _LISTING_FILE).write_text(listing.model_dump_json(), encoding="utf-8")

    def _download(self, revision: str, name: str, entry: Path) -> None:
        """Put a file into a cache entry. It is no link into the hub's cache, so that ours can be copied elsewhere."""
        with self._explaining_refusals():
            downloaded = hub.download(self.title, revision, name, self._progress, self._proxy).resolve()
        try:
            (entry / name).hardlink_to(downloaded)
        except OSError:  # the two caches are on different file systems
            shutil.copyfile(downloaded, entry / name)

    @contextmanager
    def _explaining_refusals(self) -> Iterator[None]:
        try:
            yield
        except hub.HubError as error:
            if error.cause == "gated":
                raise VgpubenchError(
                    f"{self.title} is gated. Accept its terms at https://huggingface.co/{self.title}, and set "
                    "HF_TOKEN to a read token of that account. vgpubench neither stores it nor sends it to tenants."
                ) from None
            if error.cause == "unknown":
                raise InputError(
                    f"{self.title} is neither a folder nor a model on huggingface.co. "
                    "Check its spelling. A private model needs a read token in HF_TOKEN."
                ) from None
            raise VgpubenchError(
                f"Cannot download {self.title} from huggingface.co: {str(error).rstrip('.')}.\n"
                "Check the network, or copy the model's files to a folder and name that as the `model`."
            ) from error
