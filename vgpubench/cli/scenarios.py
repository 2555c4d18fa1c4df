"""Commands that need no lab."""

import json
import sys
from typing import Annotated

import typer

from vgpubench.cli.choices import either
from vgpubench.cli.options import AsJson, Gpu, scenarios_argument
from vgpubench.errors import InputError
from vgpubench.gpus.boards import BOARDS


def validate(
    files: Annotated[list[str], scenarios_argument("Scenario files, lab files, or names of scenarios.", "FILE")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each scenario as JSON, with its defaults filled in.")
    ] = False,
    gpu: Gpu = None,
) -> None:
    """Check scenario and lab files, with their models and data.

    No machine of the lab is contacted.
    """
    from vgpubench.api.validating import forecast, validate_file

    resolved = []
    problems = []
    for file in files:
        notes = []
        try:
            valid = validate_file(file, gpu)
            if valid.scenario is not None and not as_json:
                notes = forecast(file, valid.scenario)
        except InputError as error:
            problems.append(str(error))
            continue
        if not as_json:
            print(valid.description, *notes, sep="\n")
        elif valid.scenario is None:
            print(valid.description, file=sys.stderr)
        else:
            resolved.append(valid.scenario.resolved())
    if problems:
        raise InputError("\n".join(problems))
    if as_json:
        print(json.dumps(resolved, indent=2))


def layouts(
    gpu: Annotated[
        str, typer.Option("--gpu", metavar="BOARD", help=f"The board. It is required: {either(list(BOARDS))}.")
    ],
    as_json: AsJson = False,
) -> None:
    """Draw every way to fill a board with MIG slices."""
    from vgpubench.api.layouts import layouts, layouts_as_text

    print(json.dumps(layouts(gpu)) if as_json else layouts_as_text(gpu))


def init() -> None:
    """Write a commented lab.yaml and the scenarios into this folder.

    A lab file or a scenario that is already there is kept.
    """
    from vgpubench.api.starting import write_starter_files

    for path, written in write_starter_files().items():
        print(f"Wrote {path}" if written else f"Kept {path}, which exists")


def schema(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="The kind of file: scenario or lab. Default: scenario.")
    ] = "scenario",
) -> None:
    """Print the JSON Schema of a scenario or lab file."""
    from vgpubench.spec.json_schema import FILES, json_schema

    if kind not in FILES:
        raise InputError(f"There is a schema for {' and '.join(FILES)}, not for {kind!r}.")
    print(json.dumps(json_schema(kind), indent=1))
