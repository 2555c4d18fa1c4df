"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vgpubench.cli.help_pages import BOUNDS, HOW, WHERE
from vgpubench.errors import InputError
from vgpubench.shipped import shipped
from vgpubench.spec.durations import milliseconds

SEE_BOARDS = "`vgpubench layouts --help` lists the boards."
_YAML_FILES = "*.y*ml"
ALL_AT_ONCE = 1000
"""What `--parallel all` stands for. It is a number, so that it also lifts the limit of a run that is resumed."""


def _time_option(flag: str, help_text: str) -> Any:
    """A flag for a number of milliseconds, which also takes a time with its own unit."""

    def parse(text: str) -> float:
        try:
            return milliseconds(text)
        except ValueError as error:
            raise InputError(f"{flag}: {text!r} is not a time, such as 20, 20ms or 1.5s.") from error

    return typer.Option(flag, metavar="MS", parser=parse, help=help_text, rich_help_panel=BOUNDS)


def _latency_percentile(text: str) -> float:
    try:
        return float(text.strip().lower().removeprefix("p").removesuffix("%"))
    except ValueError as error:
        raise InputError(f"--latency-percentile: {text!r} is not a percentile, such as 95 or p99.9.") from error


def _parallel(text: str) -> int:
    if text.strip().lower() in ("all", "max", "auto"):
        return ALL_AT_ONCE
    try:
        return int(text)
    except ValueError as error:
        raise InputError(
            f"--parallel is the most scenarios to run at once, or `all`. It cannot be {text!r}."
        ) from error


def percentage(text: str | float) -> float:
    """A flag's number, with or without a percent sign."""
    try:
        return float(str(text).strip().removesuffix("%"))
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} is not a percentage, such as 20 or 20%.") from error


def lab_option(heading: str | None = None) -> Any:
    return typer.Option(
        "--lab",
        metavar="FILE",
        help="The lab file. Default: ./lab.yaml. Without one, the lab is this computer.",
        rich_help_panel=heading,
    )


def gpu_option(heading: str | None = None) -> Any:
    return typer.Option(
        "--gpu",
        metavar="BOARD",
        help=f"Use the same slices of another board, or with `auto`, of the machine's own. {SEE_BOARDS} "
        "Default: each scenario's board.",
        rich_help_panel=heading,
    )


def dry_run_option(help_text: str, heading: str | None = None) -> Any:
    return typer.Option("--dry-run", help=help_text, rich_help_panel=heading)


def results_option(help_text: str, heading: str | None = None) -> Any:
    return typer.Option("--results", metavar="DIR", help=help_text, rich_help_panel=heading)


LabFile = Annotated[Path | None, lab_option()]
UnusedLabFile = Annotated[
    Path | None,
    typer.Option("--lab", metavar="FILE", help="It is accepted and ignored, since this command needs no lab."),
]
ResultsToRead = Annotated[Path | None, results_option("The campaign's folder. Default: the newest in results/.")]
ResultsToWrite = Annotated[
    Path | None,
    results_option(
        "The campaign's folder. Default: a new one in results/, or the newest when going on with one.", WHERE
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Gpu = Annotated[str | None, gpu_option()]
LatencyBound = Annotated[
    float | None,
    _time_option(
        "--latency-bound-ms",
        "The bound on a request's latency, such as 20, 20ms or 1.5s. Default: the workload's, or else the ruleset's.",
    ),
]
TtftBound = Annotated[
    float | None, _time_option("--ttft-ms", "The bound on a language model's time to the first token. Default: 2000.")
]
TpotBound = Annotated[
    float | None, _time_option("--tpot-ms", "The bound on its time for each later token. Default: 100.")
]
LatencyPercentile = Annotated[
    float | None,
    typer.Option(
        "--latency-percentile",
        metavar="P",
        parser=_latency_percentile,
        help="The percentile of requests that must keep that bound, from 50 to 99.9. "
        "Default: the workload's, or else 99, or 90 in the ruleset quick.",
        rich_help_panel=BOUNDS,
    ),
]


def scenario_names(incomplete: str) -> list[str]:
    """The names and paths of scenarios that start with what has been typed, for shell completion."""
    names: set[str] = set()
    for folder in (Path("scenarios"), shipped("scenarios")):
        names.update(path.stem for path in folder.glob(_YAML_FILES))
    typed_folder = Path(incomplete) if incomplete.endswith("/") else Path(incomplete).parent
    names.update(str(path) for path in typed_folder.glob(_YAML_FILES))
    return sorted(name for name in names if name.startswith(incomplete))


def scenarios_argument(help_text: str, metavar: str = "SCENARIO") -> Any:
    return typer.Argument(metavar=metavar, help=help_text, autocompletion=scenario_names)


Detach = Annotated[
    bool,
    typer.Option(
        "--detach",
        help="Run in the background, surviving logout, and log to run.log in the campaign's folder.",
        rich_help_panel=HOW,
    ),
]
Parallel = Annotated[
    int | None,
    typer.Option(
        "--parallel",
        metavar="N",
        parser=_parallel,
        help="Run at most this many scenarios at once. Default: `all`, which is as many as the lab has room for.",
        rich_help_panel=WHERE,
    ),
]
