"""Writes the scenario files of `advise` and `explore`. Each has a header, and only a file with it is replaced."""

import io
from pathlib import Path

from ruamel.yaml import YAML

from vgpubench.api.reporting import write_output
from vgpubench.errors import InputError
from vgpubench.spec.scenario import Scenario

ADVICE_FOLDER = "advice"
"""Where they go in a campaign, unless the user names a file."""


def refuse_foreign_file(path: Path, header: bytes) -> None:
    """Raise `InputError` if something is there that does not start with the header."""
    try:
        is_foreign = path.is_dir() or (path.is_file() and not path.read_bytes().startswith(header))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if is_foreign:
        raise InputError(f"{path} exists. Remove it, or name another --output.")


def write_scenario(path: Path, scenario: Scenario, header: bytes) -> None:
    text = io.StringIO()
    YAML().dump(scenario.resolved(), text)
    write_output(path, header + text.getvalue().encode())
