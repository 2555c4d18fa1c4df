"""Checks the lab before hours are spent on it."""

from collections.abc import Iterator, Mapping
from functools import partial

from vgpubench.campaign.single_tenant import under_test
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.interface import Kind, open_kinds
from vgpubench.platforms.interface import SmokeTest
from vgpubench.platforms.registry import open_platforms
from vgpubench.plugins import DEFAULT_KIND
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.scratch import scratch_folder
from vgpubench.spec.files import all_scenarios
from vgpubench.spec.lab import Lab
from vgpubench.spec.overrides import NotApplicable, Overrides
from vgpubench.spec.scenario import Scenario


def examine(lab: Lab, gpu: str | None, progress: Progress) -> Iterator[Check]:
    """Check the lab's files and each of its platforms. Each check comes as soon as it is made.

    `gpu` names a board to check the scenarios for, instead of their own.
    """
    for name, file in lab.drivers:
        if file is not None:
            yield Check.that(f"drivers.{name}", file.is_file(), f"there is no file {file}", str(file))

    kinds = open_kinds(lab, progress)
    kind = kinds[DEFAULT_KIND]
    smoke_test = SmokeTest(kind.smoke_test_workload(), kind.software, partial(_run_smoke_test, kind))
    with open_platforms(lab, progress) as platforms:
        for name, platform in platforms.items():
            yield from platform.doctor(partial(_scenarios_of, name, gpu, kinds), smoke_test)


def _scenarios_of(platform: str, gpu: str | None, kinds: Mapping[str, Kind]) -> list[Scenario]:
    """The scenarios that `run --all` would bring to this platform."""
    scenarios = []
    for scenario in all_scenarios():
        try:
            on_chosen_board = Overrides(gpu=gpu).apply(scenario)
        except NotApplicable:
            continue
        if scenario.platform == platform and kinds[scenario.kind].in_run_all:
            scenarios.append(on_chosen_board)
    return scenarios


def _run_smoke_test(kind: Kind, name: str, scenario: Scenario, ready: ReadyTenant) -> Iterator[Check]:
    """The kind's verdict on its smoke test, and then what the agent found worth saying. `name` goes before each."""
    with scratch_folder() as logs, under_test(ready, logs) as tenant:
        verdict, ended = kind.smoke_test(scenario, tenant)
    noteworthy = [check for check in ended.outcome.checks if _is_noteworthy(check)]
    for check in [verdict, *noteworthy]:
        yield check.model_copy(update={"name": f"{name}, {check.name}"})


def _is_noteworthy(check: Check) -> bool:
    """Of the agent's checks that pass, only the last of a vGPU's licence is shown."""
    return check.outcome != "pass" or check.detail.startswith("licensed after")
