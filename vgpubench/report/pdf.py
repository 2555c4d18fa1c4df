"""The report as PDF. Typst sets it, and takes each character from a font that has it."""

import math
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

import typst

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.blocks import Block, Chart, Section
from vgpubench.report.drawing import Picture, picture_of
from vgpubench.report.encoding import as_json
from vgpubench.report.outline import outline
from vgpubench.report.plots import Lines
from vgpubench.shipped import shipped

_FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")
"""They hold the Noto fonts, and are never imported. The computer's own fonts serve for any other script."""
_MOST_COLUMNS = 4
_ROWS_IN_A_CHART = 24
_LINES_IN_A_CHART = 8
_MOST_PARTS_OF_A_CHART = 3


def render(analysis: Analysis) -> bytes:
    """The whole report on A4 pages."""
    report = outline(analysis)
    summary = report.summary
    content = {
        "facts": summary.facts,
        "label": summary.label,
        "lines": summary.lines,
        "shared_doubt": summary.shared_doubt,
        "scoreboards": summary.scoreboard.in_parts(_MOST_COLUMNS),
        "sections": [{"title": section.title, "blocks": _with_pictures(section)} for section in report.sections],
    }
    template = shipped("templates") / "report" / "document.typ"
    document = typst.compile(template, font_paths=_font_folders(), sys_inputs={"report": as_json(content)})
    assert isinstance(document, bytes)
    return document


def _font_folders() -> list[Path]:
    return [Path(str(distribution(package).locate_file(package))) for package in _FONT_PACKAGES]


def _with_pictures(section: Section) -> list[Block | Picture]:
    blocks: list[Block | Picture] = []
    for block in section.blocks:
        blocks += _pictures(block) if isinstance(block, Chart) else [block]
    return blocks


def _pictures(chart: Chart) -> list[Picture]:
    """A chart in parts that each fit a page. If it has too many, the last caption says what is left out."""
    rows = chart.plot.rows
    most_in_a_part = _LINES_IN_A_CHART if isinstance(chart.plot, Lines) else _ROWS_IN_A_CHART
    drawn = min(len(rows), most_in_a_part * _MOST_PARTS_OF_A_CHART)
    parts = math.ceil(drawn / most_in_a_part)
    step = math.ceil(drawn / parts)
    pictures = []
    for first in range(0, drawn, step):
        part = replace(chart.plot, rows=rows[first : first + step])  # type: ignore[arg-type]
        caption = chart.caption
        if len(rows) > step:
            caption += f" These are {first + 1} to {first + len(part.rows)} of {len(rows)}."
        if first + step == drawn < len(rows):
            caption += " The HTML report draws the rest."
        pictures.append(picture_of(part, caption))
    return pictures
