"""Packs an image folder into one file."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import IMAGE_SUFFIXES, images_in
from vgpubench.kinds.training.data.folders import TRAINING_NAMES, VALIDATION_NAMES, PackedData, find_split
from vgpubench.kinds.training.runner.job import IMAGES_FILE, INDEX_FILE, VALIDATION_INDEX_FILE
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.wording import listed

_MAX_IMAGES = 50_000
"""For a measurement of throughput."""
_IMAGES_AT_ONCE = 256
_LAYOUT = "It needs the folders train and val, each with a folder of images for each class."

_Labelled = Sequence[tuple[Path, int]]
"""Images, each with the number of its class."""


@dataclass(frozen=True)
class ImageSplits:
    """The images of a folder with a training and a validation split."""

    training: _Labelled
    validation: _Labelled
    classes: int
    warnings: Sequence[str]
    """A sentence on each thing that the user may not expect."""


def throughput_images(folder: Path) -> _Labelled:
    """Enough of a folder's images to measure throughput. The folder and each subfolder is a class."""
    training_split = find_split(folder, TRAINING_NAMES)
    images = _loosely_labelled(folder)
    if not images and training_split is not None:
        images = _loosely_labelled(training_split)
    if not images:
        raise InputError(f"There are no images in {folder}, or in the folders directly under it.")
    return images[:: math.ceil(len(images) / _MAX_IMAGES)]


def read_splits(folder: Path) -> ImageSplits:
    """List all images of both splits. A class has the same label in each."""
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
            raise InputError(f"{validation_folder} has the class {name!r}, of which {training_folder} has no images.")

    warnings = [*_other_files(training_folder), *_other_files(validation_folder)]
    unscored = [name for name in training if name not in validation]
    if unscored:
        warnings.append(
            f"{validation_folder} has no images of {listed(unscored, 5)}, so top-1 is of the other classes."
        )
    return ImageSplits(_labelled(training, labels), _labelled(validation, labels), len(labels), warnings)


def pack_images(folder: Path, progress: Progress) -> PackedData:
    """Pack a folder's `throughput_images`."""
    images = throughput_images(folder)
    packed, content = _packed({INDEX_FILE: images}, progress)
    return PackedData(packed, f"{len(images):,} images, {content[:8]}", len(images))


def pack_split_images(folder: Path, progress: Progress) -> PackedData:
    """Pack all images of a folder with a training and a validation split."""
    splits = read_splits(folder)
    for warning in splits.warnings:
        progress.warn(warning)
    packed, content = _packed({INDEX_FILE: splits.training, VALIDATION_INDEX_FILE: splits.validation}, progress)
    name = f"{len(splits.training):,} + {len(splits.validation):,} images, {content[:8]}"
    return PackedData(packed, name, len(splits.training), outputs=splits.classes)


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


def _other_files(split: Path) -> list[str]:
    """A sentence on what the class folders hold beside their images, if they do."""
    others = [path for path in split.glob("[!.]*/[!.]*") if path.suffix.lower() not in IMAGE_SUFFIXES]
    if not others:
        return []
    formats = ", ".join(IMAGE_SUFFIXES)
    return [f"{split}: only {formats} are read. That leaves out {len(others):,}, such as {min(others).name}."]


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
            for data, label in _checked_images(images):
                index.append((packed.tell(), len(data), label))
                packed.write(data)
                done += 1
                update(done, total)
            np.save(folder / index_file, np.array(index, np.int64))


def _checked_images(images: _Labelled) -> Iterator[tuple[bytes, int]]:
    """Each image's file and label, in order. The damaged ones are named together, at the end."""
    damaged = []
    with ThreadPoolExecutor() as pool:  # Pillow decodes on all cores at once
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            files, labels = zip(*images[start : start + _IMAGES_AT_ONCE], strict=True)
            for file, data, label in zip(files, pool.map(_read_if_whole, files), labels, strict=True):
                if data is None:
                    damaged.append(str(file))
                else:
                    yield data, label
    if damaged:
        others = f" The same holds for {listed(damaged[1:], 20)}." if damaged[1:] else ""
        raise InputError(f"{damaged[0]} is not a readable image.{others}")


def _read_if_whole(file: Path) -> bytes | None:
    """The file is decoded to its end, or one that is cut short would fail every run, and without its name."""
    try:
        data = file.read_bytes()
        image = Image.open(io.BytesIO(data))
        image.draft(None, (1, 1))  # a JPEG is decoded at an eighth of its size, which is faster
        image.load()
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    return data
