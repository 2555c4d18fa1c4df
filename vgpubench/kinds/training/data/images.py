"""Packs an image folder into one file."""

import io
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import images_in
from vgpubench.kinds.training.data.folders import TRAINING_NAMES, VALIDATION_NAMES, PackedData, find_split
from vgpubench.kinds.training.runner.job import IMAGES_FILE, INDEX_FILE, VALIDATION_INDEX_FILE
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint

_MAX_IMAGES = 50_000
"""For a measurement of throughput."""
_LAYOUT = "It needs the folders train and val, each with a folder of images for each class."

_Labelled = Sequence[tuple[Path, int]]
"""Images, each with the number of its class."""


def pack_images(folder: Path, progress: Progress) -> PackedData:
    """Enough of a folder's images to measure throughput. The folder and each subfolder is a class."""
    images = _loosely_labelled(folder)
    training_split = None if images else find_split(folder, TRAINING_NAMES)
    if training_split is not None:
        images = _loosely_labelled(training_split)
    if not images:
        raise InputError(f"There are no images in {folder}, or in the folders directly under it.")
    chosen = images[:: math.ceil(len(images) / _MAX_IMAGES)]
    packed, content = _packed({INDEX_FILE: chosen}, progress)
    return PackedData(packed, f"{len(chosen):,} images, {content[:8]}", len(chosen))


def pack_split_images(folder: Path, progress: Progress) -> PackedData:
    """All images of a folder with a training and a validation split."""
    training_folder = find_split(folder, TRAINING_NAMES)
    validation_folder = find_split(folder, VALIDATION_NAMES)
    if training_folder is None or validation_folder is None:
        missing = "training" if training_folder is None else "validation"
        raise InputError(f"{folder} has no {missing} split. {_LAYOUT}")
    training = _by_class(training_folder)
    validation = _by_class(validation_folder)
    if len(training) < 2:
        raise InputError(f"{training_folder} has only one class.")
    labels = {name: label for label, name in enumerate(training)}
    for name in validation:
        if name not in labels:
            raise InputError(f"{validation_folder} has the class {name!r}, which {training_folder} lacks.")

    splits = {INDEX_FILE: _labelled(training, labels), VALIDATION_INDEX_FILE: _labelled(validation, labels)}
    packed, content = _packed(splits, progress)
    training_count = len(splits[INDEX_FILE])
    name = f"{training_count:,} + {len(splits[VALIDATION_INDEX_FILE]):,} images, {content[:8]}"
    return PackedData(packed, name, training_count, outputs=len(labels))


def _loosely_labelled(folder: Path) -> _Labelled:
    subfolders = sorted(path for path in folder.glob("[!.]*") if path.is_dir())
    images = []
    for label, class_folder in enumerate([folder, *subfolders]):
        images += [(file, label) for file in images_in(class_folder)]
    return images


def _by_class(split: Path) -> dict[str, list[Path]]:
    """The images of each subfolder that has any, by its name, in sorted order."""
    if images_in(split):
        raise InputError(f"{split} holds images that are in no class's folder. {_LAYOUT}")
    images_by_class = {}
    for class_folder in sorted(split.glob("[!.]*")):
        images = images_in(class_folder)
        if images:
            images_by_class[class_folder.name] = images
    if not images_by_class:
        raise InputError(f"{split} holds no images. {_LAYOUT}")
    return images_by_class


def _labelled(images_by_class: Mapping[str, Sequence[Path]], labels: Mapping[str, int]) -> _Labelled:
    images = []
    for name, files in images_by_class.items():
        images += [(file, labels[name]) for file in files]
    return images


def _packed(images_by_index: Mapping[str, _Labelled], progress: Progress) -> tuple[Path, str]:
    """The cache entry of these images, and a digest of their names, labels and sizes."""
    listings = []
    times_ns = []
    for images in images_by_index.values():
        stats = [file.stat() for file, _ in images]
        listings.append([(file.name, label, stat.st_size) for (file, label), stat in zip(images, stats, strict=True)])
        times_ns += [stat.st_mtime_ns for stat in stats]
    content = fingerprint(*listings)
    return cached("training-images", fingerprint(content, times_ns), partial(_pack, images_by_index, progress)), content


def _pack(images_by_index: Mapping[str, _Labelled], progress: Progress, folder: Path) -> None:
    """Join the files into one. They stay encoded, so that decoding is part of what is measured."""
    total = sum(len(images) for images in images_by_index.values())
    done = 0
    with progress.task(f"Packing {total:,} images") as update, (folder / IMAGES_FILE).open("wb") as packed:
        for index_file, images in images_by_index.items():
            index = []
            for file, label in images:
                data = _checked_image(file)
                index.append((packed.tell(), len(data), label))
                packed.write(data)
                done += 1
                update(done, total)
            np.save(folder / index_file, np.array(index, np.int64))


def _checked_image(file: Path) -> bytes:
    try:
        data = file.read_bytes()
        Image.open(io.BytesIO(data))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} is not a readable image.") from error
    return data
