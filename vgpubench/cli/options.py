"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from vgpubench.errors import InputError
from vgpubench.shipped import shipped
from vgpubench.spec.durations import milliseconds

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

    return typer.Option(flag, metavar="MS", parser=parse, help=help_text)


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


LabFile = Annotated[
    Path | None,
    typer.Option("--lab", metavar="FILE", help="The lab file. Default: ./lab.yaml, if it exists."),
]
Results = Annotated[
    Path | None,
    typer.Option("--results", metavar="DIR", help="The campaign folder. Default: a new or the newest one in results/."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Gpu = Annotated[str | None, typer.Option("--gpu", metavar="BOARD", help="Use the same slices of another board.")]
LatencyBound = Annotated[
    float | None, _time_option("--latency-bound-ms", "The Server bound, instead of the ruleset's.")
]
TtftBound = Annotated[float | None, _time_option("--ttft-ms", "The bound on the first token's time.")]
TpotBound = Annotated[float | None, _time_option("--tpot-ms", "The bound on each later token's time.")]
LatencyPercentile = Annotated[
    float | None,
    typer.Option(
        "--latency-percentile",
        metavar="P",
        parser=_latency_percentile,
        help="The percentile that must keep it, from 50 to 99.9.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan and change nothing.")]


def scenario_names(incomplete: str) -> list[str]:
    """The names and paths of scenarios that start with what has been typed, for shell completion."""
    names: set[str] = set()
    for folder in (Path("scenarios"), shipped("scenarios")):
        names.update(path.stem for path in folder.glob(_YAML_FILES))
    typed_folder = Path(incomplete) if incomplete.endswith("/") else Path(incomplete).parent
    names.update(str(path) for path in typed_folder.glob(_YAML_FILES))
    return sorted(name for name in names if name.startswith(incomplete))


Scenarios = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SCENARIO]...", help="Scenario files or names.", autocompletion=scenario_names),
]
Detach = Annotated[bool, typer.Option("--detach", help="Run in the background, surviving logout.")]
Parallel = Annotated[
    int | None,
    typer.Option(
        "--parallel",
        metavar="N",
        parser=_parallel,
        help="Run at most this many scenarios at once. Default: `all` that the lab can.",
    ),
]
