"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from vgpubench.shipped import shipped

_YAML_FILES = "*.y*ml"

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
    float | None, typer.Option("--latency-bound-ms", metavar="MS", help="The Server bound, instead of the ruleset's.")
]
LatencyPercentile = Annotated[
    float | None,
    typer.Option("--latency-percentile", metavar="P", help="The percentile that must keep it, from 50 to 99.9."),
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
    typer.Option("--parallel", help="Run at most this many scenarios at once. Default: as many as the lab can."),
]
