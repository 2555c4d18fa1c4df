"""Inference: Triton serves a model in each tenant, and MLPerf's LoadGen loads and judges it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from vgpubench.errors import InputError
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.kinds.common.serving import estimates
from vgpubench.kinds.common.serving.keys import describe_isolation
from vgpubench.kinds.inference import self_test
from vgpubench.kinds.inference.checking import check_workloads, checked_preparer
from vgpubench.kinds.inference.keys import InferenceWorkload, providers_of
from vgpubench.kinds.inference.models.loading import fetch_files
from vgpubench.kinds.inference.models.prepared import (
    PreparationContext,
    PreparerCache,
    WorkloadPreparer,
    describe_inputs,
)
from vgpubench.kinds.inference.providers import lab_provider, provider_of
from vgpubench.kinds.inference.software import (
    InferenceSoftware,
    all_images,
    pytorch_for_reading,
)
from vgpubench.kinds.inference.steps.plans import AccuracyPlan, DriftPlan, ResultsPlan
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.kinds.self_test import Part, TenantUnderTest
from vgpubench.kinds.step import EndedJob
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.records import Measurement
from vgpubench.spec.lab import Lab, uses_gpu
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload


class InferenceKind(Kind):
    """The kind of work whose modes are Offline, Server, SingleStream and Isolation."""

    checks_drift = True
    scores_accuracy = True

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        self._find_pytorch = partial(pytorch_for_reading, lab, progress)
        preparation = PreparationContext(lab.datasets, self._find_pytorch, progress, lab.download_proxy)
        self._preparers = PreparerCache(preparation)
        self._noted: set[str] = set()
        # The self-test's small models are prepared in a moment, and their steps would fill the screen.
        self._quiet_preparation = replace(preparation, progress=Progress(quiet=True))

    def software(self, scenario: Scenario) -> Software:
        return InferenceSoftware(scenario, self.lab, self.progress)

    def plan(self, scenario: Scenario) -> Plan:
        preparers = self._preparers_of(scenario)
        for preparer in preparers:
            for note in preparer.notes:
                line = f"{preparer.point.workload.model}: {note}"
                if line not in self._noted:
                    self._noted.add(line)
                    self.progress.note(line)
        return ResultsPlan(preparers)

    def check(self, scenario: Scenario) -> list[str]:
        return check_workloads(scenario, self.lab, self._preparers, self.progress)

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
        return estimates.estimates_s(scenarios, _time_guesses)

    def single_pass_s(self, scenario: Scenario) -> float:
        return estimates.single_pass_s(scenario, _time_guesses(scenario))

    def describe(self, scenario: Scenario) -> list[str]:
        on_gpu = uses_gpu(scenario, self.lab)
        lines = []
        for point in scenario.points_as(InferenceWorkload):
            inputs = describe_inputs(point, self.lab.datasets, provider_of(point, scenario, self.lab), on_gpu)
            lines.append(f"{point.title}: {', '.join(point.workload.modes)}; {inputs}")
        return lines + describe_isolation(scenario)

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

    def images(self) -> list[ImageRecipe]:
        return all_images(self.lab)

    def self_test_parts(self, on_gpu: bool) -> list[Part]:
        return self_test.provider_parts(on_gpu, self._quiet_preparation)

    def ceiling_parts(self, on_gpu: bool) -> list[Part]:
        return [self_test.ceiling_part(on_gpu, self._quiet_preparation)]

    def smoke_test_workload(self) -> Workload:
        return InferenceWorkload(model="bert")

    def smoke_test(self, scenario: Scenario, tenant: TenantUnderTest) -> tuple[Check, EndedJob]:
        provider = lab_provider(self.lab, scenario.uses_containers, on_cpu=not tenant.ready.on_gpu)
        return self_test.smoke_test(tenant, provider, self._quiet_preparation)

    def _preparers_of(self, scenario: Scenario) -> list[WorkloadPreparer]:
        points = scenario.points_as(InferenceWorkload)
        return [checked_preparer(point, scenario, self.lab, self._preparers) for point in points]


KIND = InferenceKind


def _time_guesses(scenario: Scenario) -> estimates.TimeGuesses:
    if scenario.on_cpu:
        return estimates.TimeGuesses(server_s=3)
    tensorrt_build_s = 180 if scenario.uses_containers else 0
    return estimates.TimeGuesses(server_s=15, build_s=tensorrt_build_s)
