"""One point of a training workload, with its images packed for copying."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from vgpubench.cache import cached
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models.images import images_in
from vgpubench.kinds.inference.models.sources import data_path
from vgpubench.kinds.training.keys import TrainingPoint
from vgpubench.kinds.training.runner.job import IMAGES_FILE, INDEX_FILE
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Datasets

_MAX_IMAGES = 50_000


@dataclass(frozen=True)
class Course:
    point: TrainingPoint
    info: WorkloadInfo
    images: Path | None


def prepare_course(point: TrainingPoint, datasets: Datasets, on_cpu: bool, progress: Progress) -> Course:
    folder = _image_folder(point, datasets)
    images, name = _pack(folder, progress) if folder else (None, "synthetic")
    info = WorkloadInfo(
        model=point.workload.model,
        variant=point.workload.variant,
        precision=_precision(point, on_cpu),
        dataset=name,
        synthetic=images is None,
        sweep=point.swept,
        fixed={key: str(value) for key, value in point.values.items() if key != "dataset"},
    )
    return Course(point, info, images)


def describe_course(point: TrainingPoint, datasets: Datasets, on_cpu: bool) -> str:
    return f"{_precision(point, on_cpu)}; {_image_folder(point, datasets) or 'synthetic inputs'}"


def _precision(point: TrainingPoint, on_cpu: bool) -> str:
    return str(point.values.get("precision", "fp32" if on_cpu else "fp16"))


def _image_folder(point: TrainingPoint, datasets: Datasets) -> Path | None:
    """Unlike inference, training takes the lab's images only when asked to."""
    return data_path(point, datasets) if "dataset" in point.values else None


def _pack(folder: Path, progress: Progress) -> tuple[Path, str]:
    """The files stay encoded, so that decoding is part of what is measured. Each subfolder is a class."""
    classes = [folder, *sorted(one for one in folder.glob("[!.]*") if one.is_dir())]
    if not (found := [(file, label) for label, one in enumerate(classes) for file in images_in(one)]):
        raise InputError(f"There are no images in {folder}, or in the folders directly under it.")
    found = found[:: -(-len(found) // _MAX_IMAGES)]
    stats = [file.stat() for file, _ in found]
    content = fingerprint([(file.name, label, stat.st_size) for (file, label), stat in zip(found, stats, strict=True)])

    def build(into: Path) -> None:
        index = []
        with progress.task(f"Packing {len(found):,} images") as update, (into / IMAGES_FILE).open("wb") as out:
            for file, label in found:
                try:
                    Image.open(io.BytesIO(data := file.read_bytes()))
                except (OSError, Image.DecompressionBombError) as error:
                    raise InputError(f"{file} is not a readable image.") from error
                index.append((out.tell(), out.write(data), label))
                update(len(index), len(found))
        np.save(into / INDEX_FILE, np.array(index, np.int64))

    key = fingerprint(content, [stat.st_mtime_ns for stat in stats])
    return cached("training-images", key, build), f"{len(found):,} images, {content[:8]}"
