"""Finds the faults in a scenario's data before anything is trained."""

from pathlib import Path

import numpy as np

from vgpubench.errors import InputError
from vgpubench.kinds.training.data.digits import TRAINING_DIGITS
from vgpubench.kinds.training.data.images import read_splits, throughput_images
from vgpubench.kinds.training.data.prepared import PreparedPoint, source_of
from vgpubench.kinds.training.data.text import read_parallel_text
from vgpubench.kinds.training.fields import GETTEXT, MNIST, SYNTHETIC
from vgpubench.kinds.training.keys import TrainingPoint, TrainingWorkload
from vgpubench.kinds.training.points import recipe_of_point, shape_of
from vgpubench.kinds.training.runner.job import INDEX_FILE
from vgpubench.kinds.training.runner.schedule import Schedule
from vgpubench.kinds.training.runner.token_batches import batch_count, pair_lengths
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


def check_data(scenario: Scenario, lab: Lab) -> list[str]:
    """Check the layout of the user's data, and say what it holds. Nothing is downloaded, decoded or copied."""
    lines = []
    for workload in scenario.workloads:
        points_by_source: dict[str, list[TrainingPoint]] = {}
        for point in scenario.points_as(TrainingWorkload):
            if point.workload is workload:
                points_by_source.setdefault(source_of(point, lab), []).append(point)
        for source, points in points_by_source.items():
            lines += _check_source(source, points, scenario)
    return list(dict.fromkeys(lines))


def check_steps(prepared: PreparedPoint, scenario: Scenario) -> None:
    """Raise `InputError` if the point's packed data is too little for one step of all its ranks, or for its warm-up."""
    point = prepared.point
    if prepared.data is None or not point.workload.is_to_quality:
        return
    if point.workload.classifies_images:
        _check_image_steps(point, scenario, prepared.data.training_samples)
        return
    shape = shape_of(point, scenario.profiles)
    lengths = pair_lengths(np.load(prepared.data.folder / INDEX_FILE))
    batches = batch_count(lengths, shape.rank_batch_size)
    if batches < shape.all_ranks:
        raise InputError(
            f"{scenario.name}, {point.title}: each of the {shape.all_ranks} ranks needs a batch, "
            f"and the text fills {batches}. Lower `batch_tokens`."
        )
    _check_the_warm_up_ends(point, scenario, steps_per_epoch=batches // shape.all_ranks)


def _check_source(source: str, points: list[TrainingPoint], scenario: Scenario) -> list[str]:
    """`points` are those of one workload that train on it."""
    workload = points[0].workload
    if source in (SYNTHETIC, GETTEXT):
        return []
    if not workload.is_to_quality:
        if source != MNIST:
            throughput_images(Path(source))
        return []
    if source == MNIST:
        for point in points:
            _check_image_steps(point, scenario, TRAINING_DIGITS)
        return []
    if not workload.classifies_images:
        text = read_parallel_text(Path(source), workload.language_pair)
        return [f"{source}: {len(text.training):,} pairs for training, and {len(text.validation):,} for validation."]
    splits = read_splits(Path(source))
    for point in points:
        _check_image_steps(point, scenario, len(splits.training))
    counts = f"{len(splits.training):,} images for training, and {len(splits.validation):,} for validation"
    return [f"{source}: {splits.classes:,} classes, with {counts}.", *splits.warnings]


def _check_image_steps(point: TrainingPoint, scenario: Scenario, images: int) -> None:
    shape = shape_of(point, scenario.profiles)
    in_one_step = shape.rank_batch_size * shape.all_ranks
    if in_one_step > images:
        raise InputError(
            f"{scenario.name}, {point.title}: one step takes {in_one_step:,} images, "
            f"and there are {images:,} to train on. Lower `batch_size`."
        )
    _check_the_warm_up_ends(point, scenario, steps_per_epoch=images // in_one_step)


def _check_the_warm_up_ends(point: TrainingPoint, scenario: Scenario, steps_per_epoch: int) -> None:
    recipe = recipe_of_point(point)
    assert recipe is not None, "the point has a target"
    schedule = Schedule(recipe, steps_per_epoch)
    if schedule.decay_steps < 0:
        raise InputError(
            f"{scenario.name}, {point.title}: the warm-up takes {schedule.warmup_steps:,} steps, and the whole run "
            f"has {recipe.max_epochs * steps_per_epoch:,}, so it never reaches its rate. Set a shorter `warmup`."
        )
