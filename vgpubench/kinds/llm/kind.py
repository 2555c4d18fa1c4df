"""Language models: an engine in each tenant streams tokens to LoadGen."""

from collections.abc import Sequence

from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.kinds.common.serving import estimates
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.kinds.llm.keys import LlmWorkload
from vgpubench.kinds.llm.models.prepared import PreparedLlm, Preparer
from vgpubench.kinds.llm.software import LlmSoftware, cpu_image, vllm_image
from vgpubench.kinds.llm.steps.plans import DriftPlan, ResultsPlan
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

_GPU_START = estimates.StartTimes(server_s=90)
_CPU_START = estimates.StartTimes(server_s=15)
"""Guesses at an engine's start. On CPUs this also allows for the slow requests that drain before and after a run."""


class LlmKind(Kind):
    """The kind of work that measures output tokens a second, within bounds on the first token and each later one."""

    in_run_all = False  # it needs a model and an engine of several GB
    checks_drift = True

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        self._preparer = Preparer(lab, progress)

    def software(self, scenario: Scenario) -> Software:
        return LlmSoftware(scenario, self.lab, self.progress)

    def plan(self, scenario: Scenario) -> Plan:
        return ResultsPlan(self._prepared(scenario))

    def drift_plan(self, scenario: Scenario) -> Plan:
        return DriftPlan(self._prepared(scenario))

    def estimates_s(self, scenarios: Sequence[Scenario]) -> list[float]:
        return estimates.estimates_s(scenarios, _start_times)

    def single_pass_s(self, scenario: Scenario) -> float:
        return estimates.single_pass_s(scenario, _start_times(scenario))

    def describe(self, scenario: Scenario) -> list[str]:
        lines = []
        for point in scenario.points_as(LlmWorkload):
            inputs = self._preparer.describe(point, scenario)
            lines.append(f"{point.title}: {', '.join(point.workload.modes)}; {inputs}")
        return lines

    def fetch(self, scenario: Scenario) -> None:
        for point in scenario.points_as(LlmWorkload):
            self._preparer.fetch(point, scenario)

    def images(self) -> list[ImageRecipe]:
        return [vllm_image(self.lab), cpu_image(self.lab)]

    def _prepared(self, scenario: Scenario) -> list[PreparedLlm]:
        return [self._preparer.of(point, scenario) for point in scenario.points_as(LlmWorkload)]


KIND = LlmKind


def _start_times(scenario: Scenario) -> estimates.StartTimes:
    return _CPU_START if scenario.on_cpu else _GPU_START
