"""The report as one self-contained HTML file."""

import base64

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vgpubench.analysis.result import Analysis
from vgpubench.report.blocks import Chart
from vgpubench.report.canvas import image
from vgpubench.report.figures import around_the_claim
from vgpubench.report.outline import outline
from vgpubench.shipped import shipped
from vgpubench.wording import printable


def render(analysis: Analysis) -> bytes:
    environment = Environment(
        loader=FileSystemLoader(shipped("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    blocks = [(type(block).__name__, block) for block in outline(analysis)]
    return (
        environment.get_template("report.html.j2")
        .render(blocks=blocks, embedded=_embedded, around_the_claim=around_the_claim)
        .encode()
    )


def _embedded(chart: Chart) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(image(chart.draw, "svg")).decode()
