"""Decodes and crops images with NVIDIA DALI: on the GPU with its CPU threads, or on those alone."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.training.runner.image_files import ImageFiles
from vgpubench.kinds.training.runner.job import TrainingSettings
from vgpubench.kinds.training.runner.ranks.group import Group
from vgpubench.kinds.training.runner.ranks.image_loader import (
    CENTRE_CROP_SHARE,
    SMALLEST_CROP_SHARE,
    WIDEST_CROP_ASPECT,
    Order,
)

_Files = list[tuple[bytes, int]]
"""Encoded images, each with its label."""


class DaliPipeline:
    """The counterpart of `image_loader`. It is built at once, and reads nothing until `decode`."""

    def __init__(self, files: ImageFiles, settings: TrainingSettings, group: Group) -> None:
        try:
            from nvidia import dali
            from nvidia.dali.plugin.pytorch import DALIGenericIterator
        except ModuleNotFoundError as error:
            raise JobFailed(f"`pipeline: dali` needs an image with DALI, such as NVIDIA's PyTorch: {error}") from error
        assert settings.dali is not None
        self._iterator_type = DALIGenericIterator
        self._files = files
        self._threads = settings.dali.threads
        self._encoded: Iterator[tuple[list[Any], Any]] = iter(())
        self._pipeline = dali.Pipeline(
            batch_size=settings.batch_size,
            num_threads=settings.dali.threads,
            device_id=group.device.index,  # None on a CPU, where DALI then needs no CUDA
            seed=settings.seed + group.rank,
            prefetch_queue_depth=settings.dali.prefetch,
        )
        with self._pipeline:
            encoded, labels = dali.fn.external_source(lambda: next(self._encoded), num_outputs=2)
            self._pipeline.set_outputs(_decoded(dali, encoded, settings), labels)
        self._pipeline.build()

    def decode(self, orders: Iterator[Order]) -> Iterator[tuple[Any, Any]]:
        """Each order's uint8 images and their labels."""
        self._encoded = self._read_ahead(orders)
        for (outputs,) in self._iterator_type([self._pipeline], ["pixels", "labels"]):
            yield outputs["pixels"], outputs["labels"]

    def _read_ahead(self, orders: Iterator[Order]) -> Iterator[tuple[list[Any], Any]]:
        """DALI asks for its input in the training thread, so other threads read each batch's files one step early."""
        readers = ThreadPoolExecutor(self._threads)

        def start_reading(order: Order) -> list[Future[_Files]]:
            parts = np.array_split(order.positions, self._threads)
            return [readers.submit(self._read, part.tolist()) for part in parts]

        for parts, _ in pairwise(map(start_reading, orders)):
            files: _Files = []
            for part in parts:
                files += part.result()
            labels = np.array([label for _, label in files], np.int64)
            yield [np.frombuffer(file, np.uint8) for file, _ in files], labels

    def _read(self, positions: Sequence[int]) -> _Files:
        return [self._files.read(position) for position in positions]


def _decoded(dali: Any, encoded: Any, settings: TrainingSettings) -> Any:
    """The part of DALI's graph that turns files into cropped images."""
    assert settings.dali is not None
    side = settings.input_size
    decoder = {"device": "cpu", "output_type": dali.types.RGB}
    if dali.backend.GetSchema("decoders__Image").HasArgument("adjust_orientation"):
        decoder["adjust_orientation"] = False  # neither Pillow nor DALI 1 turns an image by its EXIF tag
    if settings.device == "cuda":
        decoder["device"] = "mixed"
        decoder["affine"] = False  # the tenant's cores are given, and a VM may not know which are near its GPU
        if settings.dali.cpu_share is not None:
            decoder["hw_decoder_load"] = 1 - settings.dali.cpu_share
    if not settings.augment:
        images = dali.fn.decoders.image(encoded, **decoder)
        resized = dali.fn.resize(images, resize_shorter=round(side / CENTRE_CROP_SHARE))
        return dali.fn.crop(resized, crop=(side, side))
    crops = dali.fn.decoders.image_random_crop(
        encoded,
        random_area=[SMALLEST_CROP_SHARE, 1.0],
        random_aspect_ratio=[1 / WIDEST_CROP_ASPECT, WIDEST_CROP_ASPECT],
        **decoder,
    )
    resized = dali.fn.resize(crops, resize_x=side, resize_y=side)
    return dali.fn.flip(resized, horizontal=dali.fn.random.coin_flip())
