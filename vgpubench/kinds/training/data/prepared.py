"""The precision and the data of a training workload."""

from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.kinds.training.data.catalogues import catalogue_text
from vgpubench.kinds.training.data.digits import digits_folder
from vgpubench.kinds.training.data.folders import PackedData
from vgpubench.kinds.training.data.images import pack_images, pack_split_images
from vgpubench.kinds.training.data.text import pack_text, read_parallel_text
from vgpubench.kinds.training.fields import GETTEXT, LAB_DATA, MNIST, SYNTHETIC
from vgpubench.kinds.training.keys import TrainingPoint
from vgpubench.progress import Progress
from vgpubench.schema.records import WorkloadInfo
from vgpubench.spec.lab import Lab


@dataclass(frozen=True)
class PreparedPoint:
    """One point of a training workload, ready to be sent to tenants."""

    point: TrainingPoint
    info: WorkloadInfo
    data: PackedData | None
    """None for synthetic inputs."""


def prepare_point(point: TrainingPoint, lab: Lab, on_gpu: bool, progress: Progress) -> PreparedPoint:
    """Pack the point's data, if it has any. Unlike inference, training takes the lab's images only when asked to."""
    precision = precision_of(point, on_gpu)
    source = source_of(point, lab)
    if source == SYNTHETIC:
        return PreparedPoint(point, point.info(precision=precision, dataset=SYNTHETIC, synthetic=True), None)
    data = _pack(point, source, lab, progress)
    return PreparedPoint(point, point.info(precision=precision, dataset=data.name), data)


def precision_of(point: TrainingPoint, on_gpu: bool) -> str:
    default = "fp16" if on_gpu else "fp32"
    return str(point.values.get("precision", default))


def source_of(point: TrainingPoint, lab: Lab) -> str:
    """The path of the point's data, or its name if vgpubench provides it."""
    name: str = point.values.get("dataset", SYNTHETIC)
    if name not in LAB_DATA:
        return name
    path = getattr(lab.datasets, name)
    if path is None:
        raise InputError(f"{point.workload.model} asks for the lab's `datasets.{name}`, which is not set.")
    return str(path)


def _pack(point: TrainingPoint, source: str, lab: Lab, progress: Progress) -> PackedData:
    workload = point.workload
    if not workload.classifies_images:
        languages = workload.language_pair
        text = catalogue_text(languages) if source == GETTEXT else read_parallel_text(Path(source), languages)
        return pack_text(text, workload.vocabulary_size, workload.sample_size, progress)
    folder = digits_folder(lab.download_proxy, progress) if source == MNIST else Path(source)
    if workload.is_to_quality:
        return pack_split_images(folder, progress)
    return pack_images(folder, progress)
