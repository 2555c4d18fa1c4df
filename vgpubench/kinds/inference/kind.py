"""Inference: Triton serves a model in each tenant, and MLPerf's LoadGen loads and judges it."""

from collections.abc import Sequence
from functools import partial

from vgpubench.errors import InputError
from vgpubench.hosts.software import Software
from vgpubench.kinds.inference.keys import InferenceWorkload, providers_of
from vgpubench.kinds.inference.models.loading import fetch_files
from vgpubench.kinds.inference.models.prepared import (
    PreparationContext,
    PreparerCache,
    WorkloadPreparer,
    describe_inputs,
)
from vgpubench.kinds.inference.providers import provider_of
from vgpubench.kinds.inference.software import InferenceSoftware, pytorch_for_reading
from vgpubench.kinds.inference.steps import estimates
from vgpubench.kinds.inference.steps.plans import AccuracyPlan, DriftPlan, ResultsPlan
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.progress import Progress
from vgpubench.schema.records import Measurement
from vgpubench.spec.lab import Lab, uses_gpu
from vgpubench.spec.scenario import Scenario


class Inference(Kind):
    """The kind of work whose modes are Offline, Server and SingleStream."""

    checks_drift = True
    scores_accuracy = True

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        self._find_pytorch = partial(pytorch_for_reading, lab, progress)
        self._preparers = PreparerCache(
            PreparationContext(lab.datasets, self._find_pytorch, progress, lab.download_proxy)
        )

    def software(self, scenario: Scenario) -> Software:
        return InferenceSoftware(scenario, self.lab, self.progress)

    def plan(self, scenario: Scenario) -> Plan:
        return ResultsPlan(self._preparers_of(scenario))

    def drift_plan(self, scenario: Scenario) -> Plan:
        return DriftPlan(self._preparers_of(scenario))

    def accuracy_plan(self, scenario: Scenario) -> Plan | None:
        preparers = self._preparers_of(scenario)
        unlabelled = [preparer for preparer in preparers if preparer.data.metric is None]
        for preparer in unlabelled:
            self.progress.note(f"Skipped {scenario.name}, {preparer.point.title}: it has no labelled data.")
        if len(unlabelled) == len(preparers):
            return None
        return AccuracyPlan(preparers)

    def estimates_s(self, scenarios: Sequence[Scenario]) -> list[float]:
        return estimates.estimates_s(scenarios)

    def single_pass_s(self, scenario: Scenario) -> float:
        return estimates.single_pass_s(scenario)

    def describe(self, scenario: Scenario) -> list[str]:
        on_gpu = uses_gpu(scenario, self.lab)
        lines = []
        for point in scenario.points_as(InferenceWorkload):
            inputs = describe_inputs(point, self.lab.datasets, provider_of(point, scenario, self.lab), on_gpu)
            lines.append(f"{point.title}: {', '.join(point.workload.modes)}; {inputs}")
        return lines

    def fetch(self, scenario: Scenario) -> None:
        for point in scenario.points_as(InferenceWorkload):
            provider = provider_of(point, scenario, self.lab)
            fetch_files(point.workload, provider, self.progress, self.lab.download_proxy)
            if point.workload.torch_export is not None:
                self._find_pytorch()

    def check_resume(self, scenario: Scenario, results: Sequence[Measurement]) -> None:
        """The lab's provider is no part of the scenario, so a change of it would otherwise go unseen."""
        providers_now = providers_of(scenario, self.lab)
        for measurement in results:
            for job in measurement.jobs:
                if job.provider is not None and job.provider not in providers_now:
                    raise InputError(
                        f"Cannot resume {scenario.name}: it was measured with the provider {job.provider}, and the "
                        "lab's has changed since. Undo that, or leave out --resume."
                    )

    def _preparers_of(self, scenario: Scenario) -> list[WorkloadPreparer]:
        on_gpu = uses_gpu(scenario, self.lab)
        preparers = []
        for point in scenario.points_as(InferenceWorkload):
            provider = provider_of(point, scenario, self.lab)
            preparers.append(self._preparers.of(point, scenario.rules, provider, on_gpu))
        return preparers


KIND = Inference
