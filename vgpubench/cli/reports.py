"""Commands that read or add to a campaign, with no lab."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from vgpubench.cli.choices import FORMATS, PLATFORMS, either
from vgpubench.cli.options import SEE_BOARDS, AsJson, ResultsToRead, UnusedLabFile, percentage, results_option
from vgpubench.errors import InputError


def report(
    format: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"The format: {either(FORMATS)}. Default: that of --output's suffix, or else table."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the report to this file. Default: standard output.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The scenario to compare with. Default: the whole GPU.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also show how each result changed since this earlier campaign.")
    ] = None,
    fail_below: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT",
            help="Exit with 1 if a result is clearly below this percentage of its performance in --against.",
        ),
    ] = None,
    results: ResultsToRead = None,
    lab: UnusedLabFile = None,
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
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="A clone of an MLPerf results repository, a submitter's or a system's folder in it, or one log.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The scenario name to give the results. Default: the system's."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model's name. Default: the one in each log's path.")
    ] = None,
    results: Annotated[
        Path | None, results_option("The campaign to add to. Default: the newest in results/, or else a new one.")
    ] = None,
    lab: UnusedLabFile = None,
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
            help="A model, its samples a second, and its latency bound, which is on p99 unless another percentile "
            "follows, as in bert:2000:130:p95. A language model takes output tokens a second and two bounds, as in "
            "MODEL:RATE:ttft=MS:tpot=MS. It is required, and can be repeated.",
        ),
    ],
    headroom: Annotated[
        float,
        typer.Option(metavar="PERCENT", parser=percentage, help="The share of capacity to leave unused. Default: 20."),
    ] = 20,
    price: Annotated[
        float | None,
        typer.Option(
            metavar="AMOUNT", min=0, max=1e9, help="The price of one GPU for one hour. With it, the advice gives costs."
        ),
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="BOARD", help=f"Use only this board's results. {SEE_BOARDS}")
    ] = None,
    platform: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"Use only this platform's results: {either(PLATFORMS)}. "
            "Default: the one with the most profiles measured.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to write the scenario that would confirm the advice. Default: in the campaign's advice/.",
        ),
    ] = None,
    as_json: AsJson = False,
    results: ResultsToRead = None,
    lab: UnusedLabFile = None,
) -> None:
    """Pick layouts and the fewest GPUs for a demand.

    It predicts from a campaign's results, and measures nothing.
    """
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
