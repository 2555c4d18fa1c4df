"""The report as one HTML file that needs no network."""

import base64
import hashlib
import os
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.result import Result
from vgpubench.report.blocks import Chart
from vgpubench.report.details import details_of
from vgpubench.report.encoding import as_json
from vgpubench.report.outline import Report, outline
from vgpubench.shipped import shipped
from vgpubench.wording import printable

_PLOTLY_SCRIPT = "plotly/package_data/plotly.min.js"


def render(analysis: Analysis, report_folder: Path | None = None) -> bytes:
    """The whole report. Its links to logs are relative to `report_folder`, or without one, absolute."""
    report = outline(analysis)
    numbers = {result: number for number, result in enumerate(analysis.results)}
    details = [details_of(compared) for compared in analysis.compared]

    def describe_result(result: Result) -> dict[str, object]:
        return {"number": numbers[result], "platform": printable(result.allocation.platform.label)}

    def script_json(value: object) -> Markup:
        # Without a `<`, no text can end the element that holds it.
        return Markup(as_json(value, describe_result).replace("<", "\\u003c"))

    scripts = _scripts(report)
    page = _environment().get_template("page.html.j2")
    text = page.render(
        summary=report.summary,
        sections=report.sections,
        details=details,
        numbers=numbers,
        filters=_filters(analysis.results),
        measurements_url=_measurements_url(Path(analysis.folder), report_folder),
        style=Markup(_template_text("style.css")),
        scripts=[Markup(script) for script in scripts],
        script_hashes=" ".join(_hash_source(script) for script in scripts),
        json=script_json,
        kind_of=lambda block: type(block).__name__,
    )
    return text.encode()


@cache
def _environment() -> Environment:
    """It keeps the compiled templates, which a run needs again after every turn."""
    return Environment(
        loader=FileSystemLoader(shipped("templates") / "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable_if_text,
    )


def _printable_if_text(value: object) -> object:
    return printable(value) if type(value) is str else value


def _template_text(name: str) -> str:
    return (shipped("templates") / "report" / name).read_text(encoding="utf-8")


def _scripts(report: Report) -> list[str]:
    """The page's own script, and if it has a chart, Plotly's and the one that draws with it."""
    scripts = [_template_text("page.js")]
    if any(isinstance(block, Chart) for section in report.sections for block in section.blocks):
        plotly = Path(str(distribution("plotly").locate_file(_PLOTLY_SCRIPT)))
        scripts += [plotly.read_text(encoding="utf-8"), _template_text("charts.js")]
    return scripts


def _hash_source(script: str) -> str:
    """What lets this script run under the page's content security policy, which allows no other."""
    digest = hashlib.sha256(script.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _filters(results: Sequence[Result]) -> dict[str, list[str]]:
    """The values of each filter, by its name."""
    return {
        "model": list(dict.fromkeys(result.subject.model_title for result in results)),
        "mode": list(dict.fromkeys(result.subject.mode_title for result in results)),
        "platform": list(dict.fromkeys(result.allocation.platform.label for result in results)),
    }


def _measurements_url(campaign_folder: Path, report_folder: Path | None) -> str:
    measurements = campaign_folder.resolve() / "measurements"
    if report_folder is None or report_folder.resolve().anchor != measurements.anchor:  # such as another drive
        return measurements.as_uri()
    relative = Path(os.path.relpath(measurements, report_folder.resolve()))
    return quote(os.fsencode(relative.as_posix()))
