"""Finds the data that a workload names, and the images in a folder."""

from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.spec.lab import Datasets
from vgpubench.spec.points import Point
from vgpubench.spec.workload import Workload

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def named_data(point: Point[Workload], datasets: Datasets) -> Path | None:
    """The path that the point's `dataset` key names, directly or as one of the lab's `datasets`.

    None if the key is absent or says `synthetic`.
    """
    name = point.values.get("dataset")
    if name is None or name == "synthetic":
        return None
    lab_paths: dict[str, Path | None] = dict(datasets)
    if name not in lab_paths:
        return Path(name)
    if lab_paths[name] is None:
        raise InputError(f"{point.workload.model} asks for the lab's `datasets.{name}`, which is not set.")
    return lab_paths[name]


def images_in(folder: Path) -> list[Path]:
    """The image files directly in a folder, sorted by name. Hidden files are left out."""
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES)
