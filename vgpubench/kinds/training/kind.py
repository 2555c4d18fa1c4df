"""Training: PyTorch's ranks train a model, in one job over several tenants or in one job on each."""

from collections.abc import Sequence

from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.kinds.self_test import Part
from vgpubench.kinds.training.data.checking import check_data, check_steps
from vgpubench.kinds.training.data.digits import digits_folder
from vgpubench.kinds.training.data.prepared import precision_of, prepare_points, source_of
from vgpubench.kinds.training.fields import MNIST, SYNTHETIC
from vgpubench.kinds.training.keys import TrainingPoint, TrainingWorkload
from vgpubench.kinds.training.points import recipe_of_point, shape_of
from vgpubench.kinds.training.recipes import in_words
from vgpubench.kinds.training.self_test import training_part
from vgpubench.kinds.training.software import TrainingSoftware, pytorch_image
from vgpubench.kinds.training.steps import TrainingPlan
from vgpubench.spec.lab import uses_gpu
from vgpubench.spec.scenario import Scenario

_START_S = 20
"""A guess at starting the ranks."""
_WITH_WARM_UP = 1.3
_EPOCH_S_ON_A_CORE = {"resnet8": 4, "transformer-small": 110}
_EPOCH_S_ON_A_GPU = {"resnet50": 700, "transformer-base": 900, "transformer-big": 2400}
"""Guesses for one rank: the small models with the data that we provide, and the others with ImageNet or WMT."""
_SLOWER_ON_CPUS = 100


class TrainingKind(Kind):
    """The kind of work that measures training: its throughput, or its time to a target quality."""

    in_run_all = False  # it needs an image or a PyTorch of its own, of several GB

    def software(self, scenario: Scenario) -> Software:
        return TrainingSoftware(scenario, self.lab, self.progress)

    def plan(self, scenario: Scenario) -> Plan:
        on_gpu = uses_gpu(scenario, self.lab)
        points = scenario.points_as(TrainingWorkload)
        prepared = prepare_points(points, self.lab, on_gpu, self.progress)
        for each in prepared:
            check_steps(each, scenario)
        return TrainingPlan(prepared, self.lab.training.interfaces)

    def check(self, scenario: Scenario) -> list[str]:
        return check_data(scenario, self.lab)

    def needs_whole_host(self, scenario: Scenario) -> bool:
        """A run to a target drops its data from the host's page cache, and then reads it on the clock."""
        return any(point.workload.is_to_quality for point in scenario.points_as(TrainingWorkload))

    def estimates_s(self, scenarios: Sequence[Scenario]) -> list[float]:
        estimates = []
        for scenario in scenarios:
            round_s = sum(_repeat_s(point, scenario) for point in scenario.points_as(TrainingWorkload))
            estimates.append(scenario.repeats * round_s)
        return estimates

    def describe(self, scenario: Scenario) -> list[str]:
        on_gpu = uses_gpu(scenario, self.lab)
        lines = []
        for point in scenario.points_as(TrainingWorkload):
            source = source_of(point, self.lab)
            parts = [*point.workload.modes, precision_of(point, on_gpu)]
            parts.append("synthetic inputs" if source == SYNTHETIC else source)
            recipe = recipe_of_point(point)
            if recipe is not None:
                parts.append(in_words(recipe))
            lines.append(f"{point.title}: {'; '.join(parts)}")
        return lines

    def fetch(self, scenario: Scenario) -> None:
        if any(point.values.get("dataset") == MNIST for point in scenario.points):
            digits_folder(self.lab.download_proxy, self.progress)

    def images(self) -> list[ImageRecipe]:
        return [pytorch_image(self.lab)]

    def self_test_parts(self, on_gpu: bool) -> list[Part]:
        return [training_part(on_gpu)]


KIND = TrainingKind


def _repeat_s(point: TrainingPoint, scenario: Scenario) -> float:
    recipe = recipe_of_point(point)
    if recipe is None:
        return _START_S + _WITH_WARM_UP * scenario.rules.training.min_duration_s
    shape = shape_of(point, scenario.profiles)
    model = point.workload.model
    if model in _EPOCH_S_ON_A_CORE:
        epoch_s = _EPOCH_S_ON_A_CORE[model]
    else:
        epoch_s = _EPOCH_S_ON_A_GPU[model] * (_SLOWER_ON_CPUS if scenario.on_cpu else 1)
    return _START_S + recipe.max_epochs * epoch_s / shape.all_ranks
