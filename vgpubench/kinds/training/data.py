"""The precision and the images of a training workload."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import images_in, named_data
from vgpubench.kinds.training.keys import TrainingPoint
from vgpubench.kinds.training.runner.job import IMAGES_FILE, INDEX_FILE
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Datasets

_MAX_IMAGES = 50_000


@dataclass(frozen=True)
class PreparedPoint:
    """One point of a training workload, ready to be sent to tenants."""

    point: TrainingPoint
    info: WorkloadInfo
    images: Path | None
    """The cache entry that holds its images. None for synthetic inputs."""


def prepare_point(point: TrainingPoint, datasets: Datasets, on_gpu: bool, progress: Progress) -> PreparedPoint:
    """Pack the point's images, if it has any. Unlike inference, training takes the lab's images only when asked to."""
    precision = precision_of(point, on_gpu)
    folder = named_data(point, datasets)
    if folder is None:
        return PreparedPoint(point, point.info(precision=precision, dataset="synthetic", synthetic=True), None)

    images = _labelled_images(folder)
    stats = [file.stat() for file, _ in images]
    listing = [(file.name, label, stat.st_size) for (file, label), stat in zip(images, stats, strict=True)]
    content = fingerprint(listing)
    key = fingerprint(content, [stat.st_mtime_ns for stat in stats])
    packed = cached("training-images", key, partial(_pack, images, progress))
    name = f"{len(images):,} images, {content[:8]}"
    return PreparedPoint(point, point.info(precision=precision, dataset=name), packed)


def precision_of(point: TrainingPoint, on_gpu: bool) -> str:
    default = "fp16" if on_gpu else "fp32"
    return str(point.values.get("precision", default))


def _labelled_images(folder: Path) -> list[tuple[Path, int]]:
    """Each image with the number of its class. The folder and each subfolder is a class."""
    subfolders = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
    images = []
    for label, class_folder in enumerate([folder, *subfolders]):
        images += [(file, label) for file in images_in(class_folder)]
    if not images:
        raise InputError(f"There are no images in {folder}, or in the folders directly under it.")
    stride = math.ceil(len(images) / _MAX_IMAGES)
    return images[::stride]


def _pack(images: Sequence[tuple[Path, int]], progress: Progress, folder: Path) -> None:
    """Join the files into one. They stay encoded, so that decoding is part of what is measured."""
    index = []
    with progress.task(f"Packing {len(images):,} images") as update, (folder / IMAGES_FILE).open("wb") as packed:
        for file, label in images:
            try:
                data = file.read_bytes()
                Image.open(io.BytesIO(data))
            except (OSError, Image.DecompressionBombError) as error:
                raise InputError(f"{file} is not a readable image.") from error
            index.append((packed.tell(), len(data), label))
            packed.write(data)
            update(len(index), len(images))
    np.save(folder / INDEX_FILE, np.array(index, np.int64))
