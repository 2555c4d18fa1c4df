"""Language models: an engine in each tenant streams tokens to LoadGen."""

from collections.abc import Sequence
from statistics import fmean

from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.kinds.common.serving import estimates
from vgpubench.kinds.common.serving.keys import describe_isolation
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.kinds.llm.keys import ASSUMED_TOKENS, LlmWorkload
from vgpubench.kinds.llm.models.forecast import first_misfit
from vgpubench.kinds.llm.models.prepared import PreparedLlm, Preparer
from vgpubench.kinds.llm.software import LlmSoftware, cpu_image, vllm_image
from vgpubench.kinds.llm.steps.plans import DriftPlan, ResultsPlan
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

_GPU_START_S = 90
_CPU_START_S = 8
_GPU_TOKENS_PER_S = (10_000, 2500)
"""Guesses at the input and the output tokens that a whole GPU gets through in a second, with an 8B model."""
_CPU_TOKENS_PER_S = (300, 100)
"""The same for a few cores, with a very small model."""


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
        return estimates.estimates_s(scenarios, _time_guesses)

    def single_pass_s(self, scenario: Scenario) -> float:
        return estimates.single_pass_s(scenario, _time_guesses(scenario))

    def describe(self, scenario: Scenario) -> list[str]:
        lines = []
        for point in scenario.points_as(LlmWorkload):
            inputs = self._preparer.describe(point, scenario)
            lines.append(f"{point.title}: {', '.join(point.workload.modes)}; {inputs}")
        return lines + describe_isolation(scenario)

    def misfit(self, scenario: Scenario) -> str | None:
        return first_misfit(scenario, self.lab)

    def fetch(self, scenario: Scenario) -> None:
        for point in scenario.points_as(LlmWorkload):
            self._preparer.fetch(point, scenario)

    def images(self) -> list[ImageRecipe]:
        return [vllm_image(self.lab), cpu_image(self.lab)]

    def _prepared(self, scenario: Scenario) -> list[PreparedLlm]:
        return [self._preparer.of(point, scenario) for point in scenario.points_as(LlmWorkload)]


KIND = LlmKind


def _time_guesses(scenario: Scenario) -> estimates.TimeGuesses:
    input_per_s, output_per_s = _CPU_TOKENS_PER_S if scenario.on_cpu else _GPU_TOKENS_PER_S
    requests_s = []
    for point in scenario.points_as(LlmWorkload):
        input_tokens = fmean(point.workload.input_tokens or [ASSUMED_TOKENS])
        output_tokens = fmean(point.workload.output_tokens or [ASSUMED_TOKENS])
        requests_s.append(input_tokens / input_per_s + output_tokens / output_per_s)
    smallest_share = min(scenario.share(profile) for profile in scenario.profiles) * (scenario.gpus or 1)
    start_s = _CPU_START_S if scenario.on_cpu else _GPU_START_S
    return estimates.TimeGuesses(server_s=start_s, query_s=fmean(requests_s) / smallest_share)
