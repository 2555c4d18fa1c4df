"""The report as one self-contained HTML file."""

import base64
import re

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.blocks import Chart
from vgpubench.report.canvas import image
from vgpubench.report.outline import outline
from vgpubench.shipped import shipped
from vgpubench.wording import printable

_CLAIM = re.compile(r"[0-9.]+% (more|less|higher latency|lower latency)|no clear difference|[0-9.]+ times as fast")
"""The main words of a verdict, which are set in bold."""


def render(analysis: Analysis) -> bytes:
    """The whole report, with its charts embedded."""
    environment = Environment(
        loader=FileSystemLoader(shipped("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable_if_text,
    )
    template = environment.get_template("report.html.j2")
    blocks = [(type(block).__name__, block) for block in outline(analysis)]
    return template.render(blocks=blocks, data_url=_data_url, split_at_claim=_split_at_claim).encode()


def _printable_if_text(value: object) -> object:
    return printable(value) if type(value) is str else value


def _data_url(chart: Chart) -> str:
    encoded = base64.b64encode(image(chart.draw, "svg")).decode()
    return f"data:image/svg+xml;base64,{encoded}"


def _split_at_claim(verdict: str) -> tuple[str, str, str]:
    """The text before a verdict's main words, those words, and the rest."""
    claim = _CLAIM.search(verdict)
    if claim is None:
        return verdict, "", ""
    return verdict[: claim.start()], claim[0], verdict[claim.end() :]
