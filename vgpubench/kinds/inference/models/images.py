"""An ImageNet folder: images with a label file, in class folders, or without labels."""

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import images_in
from vgpubench.kinds.inference.models.image_labels import USUAL_NAME, find_label_file, read_label_file
from vgpubench.kinds.inference.models.resnet import IMAGE_SIZE, PIXELS
from vgpubench.kinds.inference.models.samples import pick_evenly
from vgpubench.kinds.inference.runner.job import input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint

_RESIZED_SHORT_SIDE = 256
_OUTPUTS_WITH_BACKGROUND = 1001
"""MLPerf's reference model has an output 0 for the background, ahead of ImageNet's classes."""


class ImageFolder:
    """A `Dataset` of image files, for a classifier with this many outputs. With labels, it scores top-1 accuracy."""

    def __init__(self, path: Path, outputs: int) -> None:
        self._first_class_output = 1 if outputs == _OUTPUTS_WITH_BACKGROUND else 0
        self._files, self._labels = list_images(path, classes=outputs - self._first_class_output)

        # Names and sizes stand for the content, because reading every image would take minutes.
        stats = [file.stat() for file in self._files]
        names_and_sizes = [(file.name, stat.st_size) for file, stat in zip(self._files, stats, strict=True)]
        content = fingerprint(names_and_sizes, self._labels)
        self.name = f"{len(self._files):,} images, {content[:8]}"
        self.key = fingerprint(content, [stat.st_mtime_ns for stat in stats])
        self.size: int | None = len(self._files)
        self.metric = "top-1" if self._labels else None

    def write(self, count: int, folder: Path, update: Update) -> None:
        images = np.lib.format.open_memmap(folder / input_file(0), "w+", np.uint8, (count, *PIXELS.shape))
        files = [self._files[index] for index in pick_evenly(range(len(self._files)), count)]
        pool = ThreadPoolExecutor()
        try:
            for row, pixels in enumerate(pool.map(_preprocess, files)):
                images[row] = pixels
                update(row, count)
        finally:
            pool.shutdown(cancel_futures=True)  # a `with` block would decode all the others after an error

    def score(self, answers: Sequence[bytes]) -> float:
        predicted = np.frombuffer(b"".join(answers), np.int32) - self._first_class_output
        return 100 * float(np.mean(predicted == self._labels))


def _preprocess(file: Path) -> NDArray[np.uint8]:
    """Resize the image so that its short side has 256 pixels, and crop its centre."""
    try:
        with Image.open(file) as opened:
            image = opened.convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} is not a readable image: {error}") from error

    short_side = min(image.size)
    width = image.width * _RESIZED_SHORT_SIDE // short_side
    height = image.height * _RESIZED_SHORT_SIDE // short_side
    resized = image.resize((width, height), Image.Resampling.BICUBIC)

    left = (width - IMAGE_SIZE) // 2
    top = (height - IMAGE_SIZE) // 2
    return np.asarray(resized.crop((left, top, left + IMAGE_SIZE, top + IMAGE_SIZE)))


def list_images(path: Path, classes: int) -> tuple[list[Path], list[int]]:
    """The image files of a folder or a label file, and the class of each. Without labels, the second list is empty."""
    if path.is_file():
        return read_label_file(path, classes)
    if not path.is_dir():
        raise InputError(f"There is no image folder {path}.")
    for file in path.iterdir():
        if file.name.lower() == USUAL_NAME:
            return read_label_file(file, classes)

    loose_images = images_in(path)
    class_folders = _class_folders(path)
    if loose_images or not _give_labels(class_folders, classes):
        label_file = find_label_file(path)
        if label_file is not None:
            return read_label_file(label_file, classes)

    advice = f"It needs images with a {USUAL_NAME}, or a folder for each class."
    if loose_images and class_folders:
        raise InputError(f"{path} holds both images and folders of images. {advice}")
    if loose_images:
        return loose_images, []
    if class_folders:
        return _list_from_class_folders(path, class_folders, classes)
    raise InputError(f"{path} holds no images. {advice}")


def _class_folders(path: Path) -> dict[str, list[Path]]:
    """The images in each subfolder that has any, by the subfolder's name, in sorted order."""
    images_by_folder = {}
    for folder in sorted(path.glob("[!._]*")):  # not hidden ones, nor `__MACOSX`
        images = images_in(folder) if folder.is_dir() else []
        if images:
            images_by_folder[folder.name] = images
    return images_by_folder


def _are_class_numbers(names: Iterable[str], classes: int) -> bool:
    return all(name.isdecimal() and int(name) < classes for name in names)


def _give_labels(class_folders: Collection[str], classes: int) -> bool:
    """Whether the folders' names or their order tell each one's class."""
    return bool(class_folders) and (_are_class_numbers(class_folders, classes) or len(class_folders) == classes)


def _list_from_class_folders(
    path: Path, class_folders: dict[str, list[Path]], classes: int
) -> tuple[list[Path], list[int]]:
    """A folder's class is its name if all are class numbers, and otherwise its place in sorted order."""
    if not _give_labels(class_folders, classes):
        raise InputError(
            f"{path} has {len(class_folders)} class folders and the model has {classes} classes, so their order "
            f"cannot give the labels. Name the folders by class number, or add a {USUAL_NAME}."
        )

    named_by_number = _are_class_numbers(class_folders, classes)
    files = []
    labels = []
    for place, (name, images) in enumerate(class_folders.items()):
        label = int(name) if named_by_number else place
        files += images
        labels += [label] * len(images)
    return files, labels
