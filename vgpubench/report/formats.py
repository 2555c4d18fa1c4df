"""The formats of a report. Each is a module of this package with a function `render(analysis) -> bytes`."""

import threading
from importlib import import_module
from pathlib import Path

from vgpubench.analysis.campaign import Analysis
from vgpubench.errors import InputError
from vgpubench.spec.fields import choose

BINARY = ("pdf", "xlsx")
"""The formats that a terminal cannot show."""

_MODULES = {
    "table": "terminal",
    "html": "html",
    "pdf": "pdf",
    "md": "markdown",
    "csv": "csv",
    "json": "json",
    "xlsx": "xlsx",
}
_ALIASES = {"txt": "table", "text": "table", "htm": "html", "markdown": "md", "excel": "xlsx"}

_RENDERING = threading.Lock()
"""Matplotlib's style is the whole process's, so threads render one after another."""


def pick_format(name: str | None, output: Path | None) -> str:
    """The format with this name, or else that of the output's suffix, or else `table`."""
    if name:
        source = "--format"
    elif output is not None:
        name = output.suffix.removeprefix(".")
        source = f"Cannot tell the format of {output}, so give --format"
    else:
        return "table"
    try:
        return choose(name, _MODULES, _ALIASES)
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error


def render(analysis: Analysis, format: str, report_folder: Path | None = None) -> bytes:
    """The report in a format that `pick_format` gave. Only that format's libraries are loaded.

    `report_folder` is where it will be kept. Only HTML needs to know, for its links.
    """
    module = import_module(f"vgpubench.report.{_MODULES[format]}")
    with _RENDERING:
        report: bytes = module.render(analysis, report_folder) if format == "html" else module.render(analysis)
    return report
