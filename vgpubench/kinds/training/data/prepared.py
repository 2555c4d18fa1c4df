"""The precision and the data of a training workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.kinds.training.data.catalogues import catalogue_text
from vgpubench.kinds.training.data.digits import digits_folder
from vgpubench.kinds.training.data.folders import PackedData
from vgpubench.kinds.training.data.images import pack_images, pack_split_images
from vgpubench.kinds.training.data.text import pack_text, read_parallel_text
from vgpubench.kinds.training.fields import GETTEXT, LAB_DATA, MNIST, SYNTHETIC
from vgpubench.kinds.training.keys import TrainingPoint, TrainingWorkload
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


def prepare_points(points: Sequence[TrainingPoint], lab: Lab, on_gpu: bool, progress: Progress) -> list[PreparedPoint]:
    """Pack the points' data, if they have any. Unlike inference, training takes the lab's images only when asked to."""
    packed: dict[tuple[str, str, str], PackedData] = {}  # merely to find ImageNet in the cache takes a minute
    prepared = []
    for point in points:
        precision = precision_of(point, on_gpu)
        source = source_of(point, lab)
        if source == SYNTHETIC:
            info = point.info(precision=precision, dataset=SYNTHETIC, synthetic=True)
            prepared.append(PreparedPoint(point, info, None))
            continue
        key = (source, point.workload.model, point.workload.variant)
        if key not in packed:
            packed[key] = _pack(point.workload, source, lab, progress)
        prepared.append(PreparedPoint(point, point.info(precision=precision, dataset=packed[key].name), packed[key]))
    return prepared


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


def _pack(workload: TrainingWorkload, source: str, lab: Lab, progress: Progress) -> PackedData:
    if not workload.classifies_images:
        languages = workload.language_pair
        text = catalogue_text(languages) if source == GETTEXT else read_parallel_text(Path(source), languages)
        return pack_text(text, workload.vocabulary_size, workload.sample_size, progress)
    folder = digits_folder(lab.download_proxy, progress) if source == MNIST else Path(source)
    if workload.is_to_quality:
        return pack_split_images(folder, progress)
    return pack_images(folder, progress)
