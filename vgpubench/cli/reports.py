"""Commands that read or add to a campaign, with no lab."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vgpubench.cli.options import AsJson, LabFile, Results, percentage
from vgpubench.errors import InputError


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
    from vgpubench.analysis.change import find_regressions
    from vgpubench.api.regressions import check_limit, refuse_regressions
    from vgpubench.api.results import load
    from vgpubench.progress import Progress
    from vgpubench.report.formats import BINARY, pick_format

    format = pick_format(format, output)
    if fail_below is not None:
        check_limit(fail_below, has_earlier=against is not None)
    if output is None and format in BINARY and sys.stdout.isatty():
        raise InputError(f"{format} is not text. Name a file with --output.")

    campaign = load(results, baseline=baseline, against=against)
    progress = Progress()
    for damage in campaign.damaged:
        progress.warn(damage)
    if output is None:
        sys.stdout.buffer.write(campaign.render(format))
    else:
        campaign.report(output, format)
        progress.note(f"Wrote {output}")
    campaign.require_a_result()
    if fail_below is not None and campaign.earlier is not None:
        regressions = find_regressions(campaign.analysis, campaign.earlier, fail_below)
        refuse_regressions(regressions, fail_below, progress)


def import_(
    path: Annotated[Path, typer.Argument(help="A results repository, a submitter, a system or one log.")],
    name: Annotated[str | None, typer.Option(help="The scenario name, instead of the system's.")] = None,
    model: Annotated[str | None, typer.Option(help="The model, for a log whose path does not tell.")] = None,
    results: Results = None,
    lab: LabFile = None,
) -> None:
    """Add MLPerf Inference or Training results to a campaign."""
    from vgpubench.api.importing import import_results
    from vgpubench.progress import Progress

    print(import_results(path, results, name, model, Progress()))


def advise(
    service: Annotated[
        list[str],
        typer.Option(
            metavar="MODEL:RATE[:MS]",
            help="Samples a second, and the latency bound, which is on p99 unless such as :p95 follows. "
            "For a language model, output tokens a second and two bounds: MODEL:RATE:ttft=MS:tpot=MS. "
            "Can be repeated.",
        ),
    ],
    headroom: Annotated[
        float, typer.Option(metavar="PERCENT", parser=percentage, help="Capacity to leave unused.")
    ] = 20,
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
    from vgpubench.api import advising
    from vgpubench.api.results import load

    campaign = load(results)
    # `campaign.advise` would refuse a headroom below 1%, which the flag allows.
    advice = advising.advise(
        campaign.analysis, campaign.folder, service, headroom=headroom, price=price, gpu=gpu, platform=platform
    )
    scenario_files = advice.write_scenarios(output, progress=True)
    text = advice.as_json(scenario_files) if as_json else advice.as_text(scenario_files)
    print(text, end="")
