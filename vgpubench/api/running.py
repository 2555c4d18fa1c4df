"""From scenarios to a campaign."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from vgpubench._version import __version__
from vgpubench.analysis.result import Analysis
from vgpubench.api.reporting import REPORT_FILE, analyse_campaign, write_report
from vgpubench.api.selection import Selection
from vgpubench.api.supplies import supplies_of
from vgpubench.campaign import ledger
from vgpubench.campaign.crew import Crew
from vgpubench.campaign.recorder import Context, Recorder
from vgpubench.campaign.scenario import add_accuracy, check_drift, measure_scenario
from vgpubench.campaign.tracker import Tracker
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.inference.models.prepared import Source, Sources
from vgpubench.kinds.inference.providers import provider_of
from vgpubench.kinds.training.data import prepare_course
from vgpubench.kinds.training.steps import train_scenario
from vgpubench.platforms.registry import Platforms
from vgpubench.schema.records import Run, WorkloadInfo
from vgpubench.spec.lab import uses_gpu
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign


@dataclass(frozen=True)
class _Step:
    scenario: Scenario
    work: Callable[[Recorder], list[str]]
    workloads: Sequence[WorkloadInfo]
    labelled: bool = False


@dataclass(frozen=True)
class RunOutcome:
    analysis: Analysis
    report: Path
    problems: tuple[str, ...]
    """What failed, and the requested results that have no measurement that counts."""


def run_scenarios(selection: Selection, platforms: Platforms) -> RunOutcome:
    # Everything that can be wrong with a model shows now, before any machine is changed.
    main = add_accuracy if selection.accuracy_only else measure_scenario
    sources = Sources(supplies_of(platforms))
    asked = [_step(scenario, platforms, sources, main) for scenario in selection.scenarios]
    steps = [*asked, *([_step(selection.drift, platforms, sources, check_drift)] if selection.drift else [])]
    if selection.accuracy_only and not any(step.labelled for step in steps):
        raise InputError("--accuracy-only needs labelled data. Set the lab's `datasets`, or a workload's `dataset`.")
    campaign, progress = Campaign.for_writing(selection.results), platforms.progress
    report, problems = campaign.folder / REPORT_FILE, []
    with campaign.locked():
        contents = campaign.read()
        for damage in contents.damaged:
            progress.warn(damage)
        for step in asked:
            if earlier := selection.continues.get(step.scenario.name):
                ledger.refuse_other_files(contents.measurements, earlier, step.scenario.name, step.workloads)
        tracker = Tracker(campaign, selection.estimates_s)
        context = Context(
            campaign, _begin(campaign, selection), progress, list(contents.measurements), tracker.announce
        )
        progress.note(f"Results go to {campaign.folder}")

        def report_so_far() -> Analysis:
            analysis = analyse_campaign(campaign, contents=replace(contents, measurements=tuple(context.history)))
            write_report(analysis, report)
            return analysis

        analysis = None
        for step in steps:
            scenario = step.scenario
            own = replace(context, run=selection.continues.get(scenario.name, context.run))
            tracker.next_step(f"{scenario.name}, provisioning")
            try:
                with platforms.of(scenario).deploy(scenario) as deployment, Crew(deployment.tenants) as crew:
                    problems += step.work(Recorder(own, scenario, deployment, crew))
            except VgpubenchError as error:
                progress.warn(f"{scenario.name}: {error}")
                if step in asked:
                    problems.append(f"{scenario.name}: {error}")
            analysis = report_so_far()
        if selection.whole_lab and platforms.vsphere.claimed:
            try:
                platforms.vsphere.pool.power_off()
            except VgpubenchError as error:
                progress.warn(f"the VMs are still on: {error}")
        tracker.announce(f"finished with {len(problems)} problems" if problems else "finished", ended=True)
        return RunOutcome(analysis or report_so_far(), report, tuple(problems))


def _step(
    scenario: Scenario, platforms: Platforms, known: Sources, serve: Callable[[Recorder, Sequence[Source]], list[str]]
) -> _Step:
    lab, progress = platforms.lab, platforms.progress
    on_gpu = uses_gpu(scenario, lab)
    if scenario.trains:
        courses = [prepare_course(point, lab.datasets, not on_gpu, progress) for point in scenario.points]
        train = partial(train_scenario, courses=courses, interfaces=lab.training.interfaces)
        return _Step(scenario, train, [course.info for course in courses])
    sources = [known.of(point, scenario.rules, provider_of(point, scenario, lab), on_gpu) for point in scenario.points]
    labelled = any(source.data.metric for source in sources)
    return _Step(scenario, lambda recorder: serve(recorder, sources), [one.info("fp32") for one in sources], labelled)


def _begin(campaign: Campaign, selection: Selection) -> str:
    run = Run(
        id=campaign.next_id("runs"),
        started=datetime.now(UTC),
        scenarios=tuple(one.resolved() for one in selection.scenarios if one.name not in selection.continues),
        overrides=asdict(selection.overrides),
        vgpubench=__version__,
    )
    if run.scenarios and not selection.accuracy_only:
        campaign.add_run(run)
    return run.id
