"""One exploration from its start, or its resumption, to its answer."""

import time
from datetime import UTC, datetime, timedelta

from vgpubench._version import __version__
from vgpubench.analysis.exploring.candidates import Entry
from vgpubench.analysis.exploring.measured import Measured
from vgpubench.analysis.exploring.recommendation import recommend
from vgpubench.api.exploring.exploration import Exploration
from vgpubench.api.exploring.plan import StoredExploration
from vgpubench.api.exploring.request import ExploreRequest
from vgpubench.api.exploring.rounds import ExploringRounds
from vgpubench.api.exploring.start import SCENARIO_HEADER, Start, prepare
from vgpubench.api.reporting import REPORT_FILE
from vgpubench.api.results import CampaignResults
from vgpubench.api.running import power_off
from vgpubench.api.scenario_files import ADVICE_FOLDER, refuse_foreign_file, write_scenario
from vgpubench.campaign.measuring import Recorder
from vgpubench.campaign.resuming import BegunScenario
from vgpubench.campaign.tracker import Tracker
from vgpubench.errors import VgpubenchError
from vgpubench.interrupts import cut_off_at
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress
from vgpubench.report.exploration import Answer
from vgpubench.schema.records import Run
from vgpubench.spec.disturbance import limit_in_force
from vgpubench.spec.lab import Lab
from vgpubench.store.campaign import Campaign


def explore_request(request: ExploreRequest, lab: Lab, progress: Progress) -> Exploration:
    """Plan the exploration or find it, measure until it is decided or the budget is spent, and recommend."""
    began = time.monotonic()
    disturbance_limit = limit_in_force(lab.disturbance_limit)
    with open_platforms(lab, progress) as platforms:
        start = prepare(request, platforms, open_kinds(lab, progress))
        budget_s = start.checked_budget_s()
        deadline = began + budget_s - start.closing_s
        if time.monotonic() < deadline:
            _prepare_model(start, deadline)
        campaign = Campaign.for_writing(start.results_folder)
        with campaign.locked():
            contents = campaign.read()
            for damage in contents.damaged:
                progress.warn(damage)
            if start.first_run is None and any(run.exploration for run in contents.runs):
                progress.warn(f"{campaign.folder} has an exploration. Without --resume, this starts another.")
            first_run = _store_run(campaign, start, budget_s, spent_s=time.monotonic() - began)
            progress.note(f"Exploring {start.plan.hardware}. Results go to {campaign.folder}")
            tracker = Tracker(campaign, (), ends_by=began + budget_s)
            recorder = Recorder(campaign, contents.measurements, progress, tracker, disturbance_limit)
            rounds = ExploringRounds(start, first_run, recorder, contents)
            with progress.following(tracker.state):
                rounds.take_all(deadline)
            power_off([start.platform], progress)
            results = rounds.finish()
    return _conclude(start, rounds.measured, results)


def _prepare_model(start: Start, deadline: float) -> None:
    """Fetch and check the model now, so that a fault in it shows before a machine is changed."""
    scenario = start.plan.setting.scenario(Entry(start.plan.choices.baseline))
    with cut_off_at(deadline) as was_cut_off:
        workloads = start.kind.plan(scenario).workloads
        if start.first_run is not None:
            earlier = BegunScenario(start.first_run, scenario.resolved(), start.measurements)
            earlier.refuse_other_files(workloads)
            start.kind.check_resume(scenario, earlier.results)
    if was_cut_off.is_set():
        raise VgpubenchError("The budget ended while the model was being prepared. Give a longer --budget.")


def _store_run(campaign: Campaign, start: Start, budget_s: float, spent_s: float) -> str:
    """Store the plan and the budget, so that it can be resumed. Returns the id of the run that began it."""
    run_id = campaign.next_id("runs")
    output = None if start.output is None else start.output.absolute()
    stored = StoredExploration(plan=start.plan, first_run=start.first_run or run_id, budget_s=budget_s, output=output)
    run = Run(
        id=run_id,
        started=datetime.now(UTC) - timedelta(seconds=spent_s),
        scenarios=(),
        parallel=start.parallel,
        exploration=stored.model_dump(mode="json"),
        vgpubench=__version__,
    )
    campaign.add_run(run)
    return stored.first_run


def _conclude(start: Start, measured: Measured, results: CampaignResults) -> Exploration:
    """Write the recommended scenario. Raises `VgpubenchError` if there is nothing to recommend."""
    recommendation = recommend(measured)
    if recommendation is None:
        raise VgpubenchError("\n".join([*results.problems, _why_no_answer(measured, results)]))
    scenario = start.plan.setting.scenario_to_keep(recommendation.best.candidate)
    path = start.output or results.folder / ADVICE_FOLDER / f"{scenario.name}.yaml"
    refuse_foreign_file(path, SCENARIO_HEADER)
    write_scenario(path, scenario, SCENARIO_HEADER)
    answer = Answer(
        recommendation=recommendation,
        hardware=start.plan.hardware,
        left_out=(*start.plan.left_out, *results.problems),
        instructions=start.platform.instructions(scenario),
        scenario_file=str(path),
        report_file=str(results.folder / REPORT_FILE),
    )
    return Exploration(answer, results)


def _why_no_answer(measured: Measured, results: CampaignResults) -> str:
    baseline = measured.choices.baseline
    for part in baseline.parts:
        if part in measured.ruled_out:
            return (
                f"Nothing can be recommended. Even {baseline.title} cannot serve the model: {measured.ruled_out[part]}."
            )
    if results.problems:
        return "Nothing can be recommended yet. Once that is mended, `explore --resume` goes on."
    return (
        "Nothing can be recommended yet: the budget ended before the rounds gave the baseline a result. "
        "`explore --resume --budget TIME` goes on."
    )
