"""The `run` and `fetch` commands."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vgpubench.cli.choices import MODELS, MODES, PROVIDERS, RULESETS, either
from vgpubench.cli.exploring import carry_out
from vgpubench.cli.help_pages import HOW, LENGTH, WHAT_TO_RUN, WHERE, WORKLOAD
from vgpubench.cli.options import (
    Detach,
    LabFile,
    LatencyBound,
    LatencyPercentile,
    Parallel,
    ResultsToWrite,
    dry_run_option,
    gpu_option,
    lab_option,
    scenarios_argument,
)
from vgpubench.errors import VgpubenchError

if TYPE_CHECKING:
    from vgpubench.api.results import CampaignResults


def run(
    scenarios: Annotated[
        list[str] | None,
        scenarios_argument("Scenario files, or names of those in ./scenarios/ or of those that are shipped."),
    ] = None,
    run_all: Annotated[
        bool,
        typer.Option("--all", help="Run every inference scenario that the lab can host.", rich_help_panel=WHAT_TO_RUN),
    ] = False,
    training: Annotated[
        bool, typer.Option("--training", help="Let --all include the training scenarios.", rich_help_panel=WHAT_TO_RUN)
    ] = False,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume",
            help="Go on with the campaign's unfinished work, and repeat nothing that is finished.",
            rich_help_panel=WHAT_TO_RUN,
        ),
    ] = False,
    accuracy_only: Annotated[
        bool,
        typer.Option(
            "--accuracy-only",
            help="Score the campaign's results on labelled data, and time nothing.",
            rich_help_panel=WHAT_TO_RUN,
        ),
    ] = False,
    dry_run: Annotated[
        bool,
        dry_run_option("Print the plan, its duration, and why each skipped scenario cannot run. Change nothing.", HOW),
    ] = False,
    detach: Detach = False,
    ruleset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"The durations, latency bounds and accuracy targets: {either(RULESETS)}. "
            "Default: the scenario's, or else mlperf-v4.1 on GPUs and quick on CPUs.",
            rich_help_panel=LENGTH,
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="How often to make each measurement, from 1 to 100. Default: the scenario's, or else 3.",
            rich_help_panel=LENGTH,
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"Measure only this model: {either(MODELS)}, "
            "or your own as a file, a folder or a Hugging Face name. Can be repeated. Default: the scenario's.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"The modes to measure: {either(MODES)}. Can be repeated. Default: the scenario's.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    gpu: Annotated[str | None, gpu_option(WHERE)] = None,
    lab_file: Annotated[Path | None, lab_option(WHERE)] = None,
    results: ResultsToWrite = None,
    provider: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"What computes behind Triton: {either(PROVIDERS)}. Can be repeated. "
            "Default: the scenario's, or else the lab's.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="Add rounds until each comparison is better, worse, or equal within this, such as 3%. "
            "Default: the scenario's, or else no round is added.",
            rich_help_panel=LENGTH,
        ),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="With --until, add no round that would end later than this after the start, such as 2h. "
            "Default: no limit but 100 rounds.",
            rich_help_panel=LENGTH,
        ),
    ] = None,
    llm: Annotated[
        bool,
        typer.Option("--llm", help="Let --all include the scenarios of language models.", rich_help_panel=WHAT_TO_RUN),
    ] = False,
    latency_bound_ms: LatencyBound = None,
    latency_percentile: LatencyPercentile = None,
    parallel: Parallel = None,
) -> None:
    """Provision scenarios, measure them and compare them.

    Name the scenarios, or give `--all` or `--resume`. They take turns in rounds, and each measurement is kept as soon
    as it ends.
    """
    from vgpubench.api import background
    from vgpubench.api.exploring.request import resumed_by_run
    from vgpubench.api.preview import preview
    from vgpubench.api.running import run_request
    from vgpubench.api.selection import Request, kinds_flagged
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab
    from vgpubench.spec.overrides import Overrides
    from vgpubench.spec.stopping import parse_budget_s

    overrides = Overrides(
        ruleset=ruleset,
        repeats=repeats,
        models=tuple(model or ()),
        modes=tuple(mode or ()),
        gpu=gpu,
        providers=tuple(provider or ()),
        until=until,
        latency_bound_ms=latency_bound_ms,
        latency_percentile=latency_percentile,
    )
    request = Request(
        names=scenarios or (),
        everything=run_all,
        overrides=overrides,
        resume=resume,
        results_folder=results,
        accuracy_only=accuracy_only,
        added_kinds=kinds_flagged(training=training, llm=llm),
        budget_s=None if budget is None else parse_budget_s(budget),
        parallel=parallel,
    )
    exploring = resumed_by_run(request)
    if exploring is not None:
        carry_out(exploring, lab_file, dry_run=dry_run, detach=detach)
        return
    lab = load_lab(lab_file)
    progress = Progress()
    if dry_run:
        print(*preview(request, lab, progress), sep="\n")
        return
    if detach:
        arguments = [argument for argument in sys.argv[1:] if argument != "--detach"]
        print(background.detach(request, arguments, lab, progress))
        return

    try:
        campaign = run_request(request, lab, progress)
    except KeyboardInterrupt:
        progress.note("Interrupted. Finished measurements are kept, and `run --resume` goes on.")
        raise typer.Exit(130) from None
    _print_results(campaign)
    if campaign.problems:
        if not accuracy_only:
            progress.note("Finished measurements are kept. Once what follows is mended, `run --resume` goes on.")
        raise VgpubenchError("\n".join(campaign.problems))


def _print_results(campaign: "CampaignResults") -> None:
    from vgpubench.api.reporting import REPORT_FILE
    from vgpubench.report.terminal import end_of_a_run

    print(end_of_a_run(campaign.analysis))
    print(f"Report: {campaign.folder / REPORT_FILE}")


def fetch(
    scenarios: Annotated[
        list[str] | None, scenarios_argument("Scenario files or names. Default: those that `run --all` might run.")
    ] = None,
    lab: LabFile = None,
) -> None:
    """Download the models and software that scenarios need.

    It fills this computer's cache, for a lab with no internet. No machine of the lab is contacted.
    """
    from vgpubench.api.fetching import fill_cache
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    cache = fill_cache(scenarios or (), load_lab(lab), Progress())
    print(f"{cache} holds all that these scenarios download.")
