"""Commands that read or add to a campaign, with no lab."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vgpubench.cli.options import AsJson, LabFile, Results
from vgpubench.errors import InputError, VgpubenchError


def report(
    format: Annotated[
        str | None, typer.Option(help="table, html, pdf, md, csv, json or xlsx. Default: by the suffix of --output.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The scenario to compare with. Default: the whole GPU.")
    ] = None,
    against: Annotated[Path | None, typer.Option(metavar="DIR", help="An earlier campaign to compare with.")] = None,
    fail_below: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Exit 1 if a result has clearly fallen below this much of --against's."),
    ] = None,
    results: Results = None,
    lab: LabFile = None,
) -> None:
    """Compare a campaign's results, and export them."""
    from vgpubench.analysis import change
    from vgpubench.api.regressions import refuse_regressions
    from vgpubench.api.reporting import analyse_campaign, write_report
    from vgpubench.progress import Progress
    from vgpubench.report.formats import BINARY, pick_format, render
    from vgpubench.store.campaign import Campaign

    format, progress = pick_format(format, output), Progress()
    if against and baseline:
        raise InputError("Give --against or --baseline, but not both.")
    if fail_below is not None and (against is None or not 0 < fail_below <= 100):
        raise InputError("--fail-below needs --against, and a percentage of the earlier performance, such as 95.")
    if output is None and format in BINARY and sys.stdout.isatty():
        raise InputError(f"{format} is not text. Name a file with --output.")
    campaign = Campaign.existing(results)
    if against and against.resolve() == campaign.folder.resolve():
        raise InputError(f"{against} would be compared with itself. Name the later campaign with --results.")
    analysis = analyse_campaign(campaign, baseline)
    earlier = analyse_campaign(Campaign.existing(against)) if against else None
    if earlier:
        analysis = change.against(analysis, earlier, str(against))
    for damage in (*analysis.damaged, *(earlier.damaged if earlier else ())):
        progress.warn(damage)
    if output is None:
        sys.stdout.buffer.write(render(analysis, format))
    else:
        write_report(analysis, output, format)
        progress.note(f"Wrote {output}")
    if not any(line.row.estimate for line in analysis.lines):
        raise VgpubenchError(f"No measurement in {campaign.folder} counts.")
    if earlier and fail_below is not None:
        refuse_regressions(analysis, earlier, fail_below, progress)


def import_(
    path: Annotated[Path, typer.Argument(help="A results repository, a submitter, a system or one log.")],
    name: Annotated[str | None, typer.Option(help="The scenario name, instead of the system's.")] = None,
    model: Annotated[str | None, typer.Option(help="The model, for a log whose path does not tell.")] = None,
    results: Results = None,
    lab: LabFile = None,
) -> None:
    """Add MLPerf Inference results to a campaign."""
    from vgpubench.api.importing import import_results
    from vgpubench.progress import Progress

    print(import_results(path, results, name, model, Progress()))


def advise(
    service: Annotated[
        list[str],
        typer.Option(metavar="MODEL:RATE[:MS]", help="Samples a second, and the latency bound. Can be repeated."),
    ],
    headroom: Annotated[float, typer.Option(metavar="PERCENT", help="Capacity to leave unused.")] = 20,
    price: Annotated[float | None, typer.Option(min=0, max=1e9, help="Of one GPU for one hour.")] = None,
    gpu: Annotated[str | None, typer.Option(metavar="BOARD", help="Use only this board's results.")] = None,
    platform: Annotated[str | None, typer.Option(help="Use only results from vsphere, bare-metal or local.")] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The confirming scenario. Default: in the campaign's advice/.")
    ] = None,
    as_json: AsJson = False,
    results: Results = None,
    lab: LabFile = None,
) -> None:
    """Pick layouts and the fewest GPUs for a demand."""
    from vgpubench.api.advising import advise_on
    from vgpubench.api.confirming import write_scenarios
    from vgpubench.progress import Progress
    from vgpubench.report.advice import advice_json, advice_text
    from vgpubench.store.campaign import Campaign

    campaign = Campaign.existing(results)
    advice = advise_on(campaign, service, headroom, gpu, platform)
    files = write_scenarios(advice, campaign, output, Progress())
    print((advice_json if as_json else advice_text)(advice, price, files), end="")
