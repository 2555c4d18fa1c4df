"""The `run` and `fetch` commands."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from vgpubench.cli.exploring import carry_out
from vgpubench.cli.options import (
    Detach,
    DryRun,
    Gpu,
    LabFile,
    LatencyBound,
    LatencyPercentile,
    Parallel,
    Results,
    Scenarios,
)
from vgpubench.errors import VgpubenchError

if TYPE_CHECKING:
    from vgpubench.api.results import CampaignResults


def run(
    scenarios: Scenarios = None,
    run_all: Annotated[bool, typer.Option("--all", help="Run every scenario that the lab can host.")] = False,
    training: Annotated[bool, typer.Option("--training", help="Let --all include the training scenarios.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the campaign's unfinished work.")] = False,
    accuracy_only: Annotated[
        bool, typer.Option("--accuracy-only", help="Add accuracy to the campaign's results, and time nothing.")
    ] = False,
    dry_run: DryRun = False,
    detach: Detach = False,
    ruleset: Annotated[str | None, typer.Option(help="mlperf-v1.1, mlperf-v4.1, screen or quick.")] = None,
    repeats: Annotated[int | None, typer.Option(help="Repeats of each measurement.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="A built-in model, a file, a folder or a hub name. Can be repeated.")
    ] = None,
    mode: Annotated[
        list[str] | None, typer.Option(help="offline, server, single-stream, training or time-to-quality.")
    ] = None,
    gpu: Gpu = None,
    lab_file: LabFile = None,
    results: Results = None,
    provider: Annotated[
        list[str] | None, typer.Option(help="cpu, cuda, tensorrt, tensorrt-plan or pytorch. Can be repeated.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Add rounds until each comparison is better, worse, or equal within this: 3%.")
    ] = None,
    budget: Annotated[str | None, typer.Option(help="Add no round that would end later than this: 2h.")] = None,
    llm: Annotated[bool, typer.Option("--llm", help="Let --all include the language models' scenarios.")] = False,
    latency_bound_ms: LatencyBound = None,
    latency_percentile: LatencyPercentile = None,
    parallel: Parallel = None,
) -> None:
    """Provision, measure and compare."""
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


def fetch(scenarios: Scenarios = None, lab: LabFile = None) -> None:
    """Fill the cache with all that these scenarios need from the network. Default: those of `run --all`."""
    from vgpubench.api.fetching import fill_cache
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    cache = fill_cache(scenarios or (), load_lab(lab), Progress())
    print(f"{cache} holds all that these scenarios download.")
