"""From scenarios to a campaign."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from vgpubench._version import __version__
from vgpubench.analysis.campaign import Analysis
from vgpubench.api.reporting import REPORT_FILE, analyse_campaign, write_report
from vgpubench.api.results import CampaignResults
from vgpubench.api.selection import Request, Selection, select
from vgpubench.campaign.measuring import Recorder
from vgpubench.campaign.tracker import Tracker
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.software import Software
from vgpubench.kinds.interface import Kind, Plan, open_kinds
from vgpubench.platforms.interface import Platform
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress
from vgpubench.schema.records import Run
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign, Contents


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
    campaign = Campaign.for_writing(selection.results_folder)
    with campaign.locked():
        contents = campaign.read()
        for damage in contents.damaged:
            progress.warn(damage)
        new_run_id = _store_run(campaign, selection)
        progress.note(f"Results go to {campaign.folder}")
        tracker = Tracker(campaign, [each.estimate_s for each in planned])
        recorder = Recorder(campaign, list(contents.measurements), progress, tracker)

        problems = []
        analysis = None
        for each in planned:
            scenario = each.scenario
            run_id = selection.begun[scenario.name].run_id if scenario.name in selection.begun else new_run_id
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
    run_record = Run(
        id=campaign.next_id("runs"),
        started=datetime.now(UTC),
        scenarios=tuple(scenario.resolved() for scenario in new_scenarios),
        overrides=asdict(selection.overrides),
        vgpubench=__version__,
    )
    if new_scenarios and not selection.accuracy_only:
        campaign.add_run(run_record)
    return run_record.id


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
