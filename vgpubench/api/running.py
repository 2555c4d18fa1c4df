"""From scenarios to a campaign."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vgpubench._version import __version__
from vgpubench.analysis.campaign import Analysis
from vgpubench.api.reporting import REPORT_FILE, analyse_campaign, write_report
from vgpubench.api.results import CampaignResults
from vgpubench.api.selection import Request, Selection, select
from vgpubench.campaign.measuring import Recorder
from vgpubench.campaign.tracker import Tracker
from vgpubench.errors import InputError, VgpubenchError, translating_os_errors
from vgpubench.hosts.software import Software
from vgpubench.kinds.interface import Kind, Plan, open_kinds
from vgpubench.platforms.interface import Platform
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress
from vgpubench.schema.records import Run
from vgpubench.spec.files import load_lab
from vgpubench.spec.lab import Lab
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.parsing import parse_keys
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign, Contents

ScenarioLike = str | os.PathLike[str] | Mapping[str, Any]
"""A scenario's name, the path of its file, or the keys that such a file would hold."""


@translating_os_errors()
def run(
    scenarios: ScenarioLike | Iterable[ScenarioLike] | None = None,
    *,
    lab: str | os.PathLike[str] | None = None,
    results: str | os.PathLike[str] | None = None,
    ruleset: str | None = None,
    repeats: int | None = None,
    models: str | Iterable[str] = (),
    modes: str | Iterable[str] = (),
    providers: str | Iterable[str] = (),
    gpu: str | None = None,
    resume: bool = False,
    accuracy_only: bool = False,
    training: bool = False,
    progress: bool = False,
) -> CampaignResults:
    """Provision and measure scenarios, as `vgpubench run` does, and return the campaign.

    Without `scenarios` it runs all that the lab can host, or with `resume`, those that the campaign has begun. The
    other arguments are the command's flags. Nothing is printed unless `progress` is set.

    A scenario that fails does not stop the others: the campaign's `problems` say what has no result, and why.
    Raises `InputError` if a file or an argument is wrong, and `VgpubenchError` if nothing can be run.
    """
    request = Request(
        names=_named_scenarios(scenarios),
        everything=scenarios is None and not resume,
        overrides=Overrides(ruleset, repeats, _as_tuple(models), _as_tuple(modes), gpu, _as_tuple(providers)),
        resume=resume,
        results=None if results is None else Path(results),
        accuracy_only=accuracy_only,
        training=training,
    )
    return run_request(request, load_lab(None if lab is None else Path(lab)), Progress(quiet=not progress))


def run_request(request: Request, lab: Lab, progress: Progress) -> CampaignResults:
    """Select the requested scenarios and measure them."""
    with open_platforms(lab, progress) as platforms:
        selection = select(request, lab, platforms, progress)
        return run_scenarios(selection, lab, platforms, progress)


def run_scenarios(
    selection: Selection, lab: Lab, platforms: Mapping[str, Platform], progress: Progress
) -> CampaignResults:
    """Measure the selected scenarios one after another, and write the report anew after each."""
    planned = _plan_scenarios(selection, open_kinds(lab, progress))
    campaign = Campaign.for_writing(selection.results)
    with campaign.locked():
        contents = campaign.read()
        for damage in contents.damaged:
            progress.warn(damage)
        new_run = _store_run(campaign, selection)
        progress.note(f"Results go to {campaign.folder}")
        tracker = Tracker(campaign, [each.estimate_s for each in planned])
        recorder = Recorder(campaign, list(contents.measurements), progress, tracker)

        problems = []
        analysis = None
        for each in planned:
            scenario = each.scenario
            run_id = selection.begun[scenario.name].run if scenario.name in selection.begun else new_run
            tracker.begin_scenario(scenario.name)
            try:
                with platforms[scenario.platform].deploy(scenario, each.software) as deployment:
                    problems += recorder.follow(each.plan, scenario, deployment, run_id)
            except VgpubenchError as error:
                progress.warn(f"{scenario.name}: {error}")
                if each.was_requested:
                    problems.append(f"{scenario.name}: {error}")
            analysis = _write_report(recorder, contents)

        if selection.whole_lab:
            _power_off([platforms[each.scenario.platform] for each in planned], progress)
        tracker.finish(len(problems))
        return CampaignResults(campaign, analysis or _write_report(recorder, contents), tuple(problems))


@dataclass(frozen=True)
class _PlannedScenario:
    scenario: Scenario
    software: Software
    plan: Plan
    estimate_s: float
    was_requested: bool = True
    """False for the drift check, whose failure is only a warning."""


def _plan_scenarios(selection: Selection, kinds: Mapping[str, Kind]) -> list[_PlannedScenario]:
    """Prepare every model now, so that a fault in one shows before any machine is changed."""
    planned = []
    for scenario, estimate_s in zip(selection.scenarios, selection.estimates_s, strict=False):
        kind = kinds[scenario.kind]
        plan = kind.accuracy_plan(scenario) if selection.accuracy_only else kind.plan(scenario)
        if plan is None:
            continue
        if scenario.name in selection.begun:
            selection.begun[scenario.name].refuse_other_files(plan.workloads)
        planned.append(_PlannedScenario(scenario, kind.software(scenario), plan, estimate_s))
    if selection.accuracy_only and not planned:
        raise InputError("--accuracy-only needs labelled data. Set the lab's `datasets`, or a workload's `dataset`.")

    baseline = selection.drift
    if baseline is not None:
        kind = kinds[baseline.kind]
        plan = kind.drift_plan(baseline)
        estimate_s = selection.estimates_s[-1]
        planned.append(_PlannedScenario(baseline, kind.software(baseline), plan, estimate_s, was_requested=False))
    return planned


def _store_run(campaign: Campaign, selection: Selection) -> str:
    """Store what this run is asked for, so that it can be resumed. Returns its id."""
    new_scenarios = [scenario for scenario in selection.scenarios if scenario.name not in selection.begun]
    record = Run(
        id=campaign.next_id("runs"),
        started=datetime.now(UTC),
        scenarios=tuple(scenario.resolved() for scenario in new_scenarios),
        overrides=asdict(selection.overrides),
        vgpubench=__version__,
    )
    if new_scenarios and not selection.accuracy_only:
        campaign.add_run(record)
    return record.id


def _write_report(recorder: Recorder, contents_at_start: Contents) -> Analysis:
    contents = replace(contents_at_start, measurements=tuple(recorder.measurements))
    analysis = analyse_campaign(recorder.campaign, contents=contents)
    write_report(analysis, recorder.campaign.folder / REPORT_FILE)
    return analysis


def _power_off(platforms: Sequence[Platform], progress: Progress) -> None:
    for platform in dict.fromkeys(platforms):
        try:
            platform.power_off()
        except VgpubenchError as error:
            progress.warn(f"the VMs are still on: {error}")


def _named_scenarios(scenarios: ScenarioLike | Iterable[ScenarioLike] | None) -> list[str | Path | Scenario]:
    if scenarios is None:
        return []
    given = [scenarios] if isinstance(scenarios, str | os.PathLike | Mapping) else scenarios
    named: list[str | Path | Scenario] = []
    for scenario in given:
        if isinstance(scenario, Mapping):
            named.append(parse_keys(Scenario, scenario))
        else:
            named.append(os.fspath(scenario))
    return named


def _as_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
