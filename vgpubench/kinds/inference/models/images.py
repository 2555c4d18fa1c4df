"""An ImageNet folder: images with `val_map.txt`, in class folders, or without labels."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import images_in
from vgpubench.kinds.inference.models.resnet import IMAGE_SIZE
from vgpubench.kinds.inference.models.samples import fair_pick
from vgpubench.kinds.inference.runner.job import input_file
from vgpubench.progress import Update
from vgpubench.schema.base import fingerprint
from vgpubench.text import read_text

_LABELS = "val_map.txt"
_SHORT_SIDE = 256
_WITH_BACKGROUND = 1001
"""MLPerf's reference model has a class 0 that no image belongs to."""


class ImageFolder:
    def __init__(self, path: Path, outputs: int) -> None:
        self._offset = int(outputs == _WITH_BACKGROUND)
        self.files, self.labels = list_images(path, outputs - self._offset)
        found = [(file.name, file.stat()) for file in self.files]
        content = fingerprint([(name, stat.st_size) for name, stat in found], self.labels)
        self.size: int | None = len(self.files)
        self.name = f"{len(self.files):,} images, {content[:8]}"
        self.key = fingerprint(content, [stat.st_mtime_ns for _, stat in found])
        self.metric = "top-1" if self.labels else None

    def write(self, count: int, folder: Path, update: Update) -> None:
        shape = (count, IMAGE_SIZE, IMAGE_SIZE, 3)
        images = np.lib.format.open_memmap(folder / input_file(0), "w+", np.uint8, shape)
        files = [self.files[index] for index in fair_pick(range(len(self.files)), count)]
        pool = ThreadPoolExecutor()
        try:
            for done, pixels in enumerate(pool.map(load_image, files)):
                images[done] = pixels
                update(done, count)
        finally:
            pool.shutdown(cancel_futures=True)

    def score(self, answers: Sequence[bytes]) -> float:
        classes = np.frombuffer(b"".join(answers), np.int32) - self._offset
        return 100 * float(np.mean(classes == self.labels))


def load_image(file: Path) -> NDArray[np.uint8]:
    """The short side to 256, then the centre."""
    try:
        with Image.open(file) as opened:
            image = opened.convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} is not a readable image: {error}") from error
    width, height = (side * _SHORT_SIDE // min(image.size) for side in image.size)
    left, top = (width - IMAGE_SIZE) // 2, (height - IMAGE_SIZE) // 2
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(resized.crop((left, top, left + IMAGE_SIZE, top + IMAGE_SIZE)))


def list_images(path: Path, classes: int) -> tuple[list[Path], list[int]]:
    """The labels are empty if there are none."""
    if path.is_file():
        return _from_label_file(path, classes)
    if not path.is_dir():
        raise InputError(f"There is no image folder {path}.")
    if label_file := next((file for file in path.iterdir() if file.name.lower() == _LABELS), None):
        return _from_label_file(label_file, classes)
    by_class = {one.name: files for one in sorted(path.glob("[!._]*")) if one.is_dir() and (files := images_in(one))}
    loose = images_in(path)
    if bool(loose) == bool(by_class):
        found = "both images and folders of images" if loose else "no images"
        raise InputError(f"{path} holds {found}. It needs images with a {_LABELS}, or a folder for each class.")
    if loose:
        return loose, []
    numbered = all(name.isdecimal() and int(name) < classes for name in by_class)
    if not numbered and len(by_class) != classes:
        raise InputError(
            f"{path} has {len(by_class)} class folders and the model has {classes} classes, so their order "
            f"cannot give the labels. Name the folders by class number, or add a {_LABELS}."
        )
    labels = [int(name) if numbered else rank for rank, name in enumerate(by_class) for _ in by_class[name]]
    return [file for files in by_class.values() for file in files], labels


def _from_label_file(path: Path, classes: int) -> tuple[list[Path], list[int]]:
    labels: dict[Path, int] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (found := re.fullmatch(r'\s*"?(.+?)"?\s*[\s,;]\s*"?([0-9]{1,9})"?\s*', line)):
            raise InputError(f"{path}:{number}: expected a file name and a class number, not {line.strip()[:80]!r}.")
        file, label = path.parent / found[1].replace("\\", "/"), int(found[2])
        if label >= classes:
            raise InputError(f"{path}:{number}: the model's classes are 0 to {classes - 1}, so there is no {label}.")
        if file in labels:
            raise InputError(f"{path}:{number}: {found[1]} is listed twice.")
        if not file.is_file():
            raise InputError(f"{path}:{number}: there is no image {file}.")
        labels[file] = label
    if not labels:
        raise InputError(f"{path} lists no image.")
    return list(labels), list(labels.values())
