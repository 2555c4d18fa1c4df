"""Training: PyTorch's ranks train a model, in one job over several tenants or in one job on each."""

from collections.abc import Sequence

from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.kinds.common.datasets import named_data
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.kinds.self_test import Part
from vgpubench.kinds.training.data import precision_of, prepare_point
from vgpubench.kinds.training.keys import TrainingWorkload
from vgpubench.kinds.training.runner.job import TRAINING
from vgpubench.kinds.training.self_test import training_part
from vgpubench.kinds.training.software import TrainingSoftware, pytorch_image
from vgpubench.kinds.training.steps import TrainingPlan
from vgpubench.spec.lab import uses_gpu
from vgpubench.spec.scenario import Scenario

_START_S = 20
"""A guess at starting the ranks."""
_WITH_WARM_UP = 1.3


class TrainingKind(Kind):
    """The kind of work that measures training throughput."""

    in_run_all = False  # it needs an image or a PyTorch of its own, of several GB

    def software(self, scenario: Scenario) -> Software:
        return TrainingSoftware(scenario, self.lab, self.progress)

    def plan(self, scenario: Scenario) -> Plan:
        on_gpu = uses_gpu(scenario, self.lab)
        points = scenario.points_as(TrainingWorkload)
        prepared = [prepare_point(point, self.lab.datasets, on_gpu, self.progress) for point in points]
        return TrainingPlan(prepared, self.lab.training.interfaces)

    def check(self, scenario: Scenario) -> list[str]:
        self.plan(scenario)
        return []

    def estimates_s(self, scenarios: Sequence[Scenario]) -> list[float]:
        estimates = []
        for scenario in scenarios:
            repeat_s = _START_S + _WITH_WARM_UP * scenario.rules.training.min_duration_s
            estimates.append(len(scenario.points) * scenario.repeats * repeat_s)
        return estimates

    def describe(self, scenario: Scenario) -> list[str]:
        on_gpu = uses_gpu(scenario, self.lab)
        lines = []
        for point in scenario.points_as(TrainingWorkload):
            images = named_data(point, self.lab.datasets) or "synthetic inputs"
            lines.append(f"{point.title}: {TRAINING}; {precision_of(point, on_gpu)}; {images}")
        return lines

    def images(self) -> list[ImageRecipe]:
        return [pytorch_image(self.lab)]

    def self_test_parts(self, on_gpu: bool) -> list[Part]:
        return [training_part(on_gpu)]


KIND = TrainingKind
