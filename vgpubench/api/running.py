"""From scenarios to a campaign."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from vgpubench._version import __version__
from vgpubench.api.results import CampaignResults
from vgpubench.api.selection import Request, Selection, select
from vgpubench.api.study import Study
from vgpubench.api.turns import PlannedScenario, Turns
from vgpubench.campaign.measuring import Recorder
from vgpubench.campaign.tracker import Tracker
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.interface import Kind, Plan, open_kinds
from vgpubench.platforms.interface import Platform
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress
from vgpubench.schema.records import Run
from vgpubench.spec.disturbance import limit_in_force
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign


def run_request(request: Request, lab: Lab, progress: Progress) -> CampaignResults:
    """Select the requested scenarios and measure them."""
    with open_platforms(lab, progress) as platforms:
        selection = select(request, lab, platforms, progress)
        return run_scenarios(selection, lab, platforms, progress)


def run_scenarios(
    selection: Selection, lab: Lab, platforms: Mapping[str, Platform], progress: Progress
) -> CampaignResults:
    """Measure the selected scenarios in rounds, and write the report anew after each turn."""
    began = time.monotonic()
    disturbance_limit = limit_in_force(lab.disturbance_limit)
    kinds = open_kinds(lab, progress)
    plans = _make_plans(selection, kinds)
    drift_plan = kinds[selection.drift.kind].drift_plan(selection.drift) if selection.drift else None
    campaign = Campaign.for_writing(selection.results_folder)
    with campaign.locked():
        contents = campaign.read()
        for damage in contents.damaged:
            progress.warn(damage)
        new_run_id = _store_run(campaign, selection)
        progress.note(f"Results go to {campaign.folder}")

        def planned(scenario: Scenario, plan: Plan, was_requested: bool = True) -> PlannedScenario:
            begun = selection.begun.get(scenario.name)
            software = kinds[scenario.kind].software(scenario)
            return PlannedScenario(scenario, software, plan, begun.run_id if begun else new_run_id, was_requested)

        scenarios = [planned(each, plans[each.name]) for each in selection.scenarios if each.name in plans]
        tracker = Tracker(campaign, ())
        recorder = Recorder(campaign, contents.measurements, progress, tracker, disturbance_limit)
        deadline = began + (selection.budget_s or math.inf)
        adds_rounds = not selection.accuracy_only and any(each.scenario.until for each in scenarios)
        if adds_rounds:
            tracker.allow_for_added_rounds(deadline)

        with progress.following(tracker.state), Turns(platforms, recorder) as turns:
            study = Study(scenarios, selection.rounds, selection.lanes, turns, recorder, contents)
            study.take_planned_rounds(after_s=[selection.drift_check_s] if selection.drift else ())
            if adds_rounds:
                study.add_rounds(deadline)
                tracker.allow_for_added_rounds(None)
            if selection.drift is not None and drift_plan is not None:
                study.check_drift(planned(selection.drift, drift_plan, was_requested=False))
            study.release_tenants()

        if selection.power_off_at_end:
            power_off([platforms[each.scenario.platform] for each in scenarios], progress)
        problems = (*turns.problems, *study.report_problems())
        tracker.finish(len(problems))
        return CampaignResults(campaign, study.analysis, problems)


def _make_plans(selection: Selection, kinds: Mapping[str, Kind]) -> dict[str, Plan]:
    """Each scenario's plan, by its name. Every model is prepared now, so a fault shows before a machine is changed."""
    plans = {}
    for scenario in selection.scenarios:
        kind = kinds[scenario.kind]
        plan = kind.accuracy_plan(scenario) if selection.accuracy_only else kind.plan(scenario)
        if plan is None:
            continue
        if scenario.name in selection.begun:
            selection.begun[scenario.name].refuse_other_files(plan.workloads)
        plans[scenario.name] = plan
    if selection.accuracy_only and not plans:
        raise InputError("--accuracy-only needs labelled data. Set the lab's `datasets`, or a workload's `dataset`.")
    return plans


def _store_run(campaign: Campaign, selection: Selection) -> str:
    """Store what this run is asked for and no earlier one was, so that it can be resumed. Returns its id."""
    new_keys = []
    resumes = {}
    for scenario in selection.scenarios:
        keys = scenario.resolved()
        begun = selection.begun.get(scenario.name)
        if begun is None:
            new_keys.append(keys)
        elif keys != begun.keys:  # it has more repeats now, or another `until`
            new_keys.append(keys)
            resumes[scenario.name] = begun.run_id
    run_record = Run(
        id=campaign.next_id("runs"),
        started=datetime.now(UTC),
        scenarios=tuple(new_keys),
        overrides=asdict(selection.overrides),
        resumes=resumes,
        parallel=selection.parallel,
        vgpubench=__version__,
    )
    if new_keys and not selection.accuracy_only:
        campaign.add_run(run_record)
    return run_record.id


def power_off(platforms: Sequence[Platform], progress: Progress) -> None:
    for platform in dict.fromkeys(platforms):
        try:
            platform.power_off()
        except VgpubenchError as error:
            progress.warn(f"the VMs are still on: {error}")
