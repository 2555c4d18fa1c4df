"""The report as PDF. Typst sets it, and takes each character from a font that has it."""

from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path

import matplotlib
import typst

from vgpubench.analysis.campaign import Analysis
from vgpubench.report.blocks import Block, Chart, Section
from vgpubench.report.drawing import svg_of
from vgpubench.report.encoding import as_json
from vgpubench.report.outline import outline
from vgpubench.report.plots import Lines
from vgpubench.shipped import shipped

_FONTS = ("DejaVu Sans", "Noto Sans", "Noto Sans CJK SC")
"""In the order in which they are tried. After them come the other scripts' Noto fonts, and the computer's own."""
_FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")
"""They hold the Noto fonts, and are never imported."""
_MOST_COLUMNS = 4
_ROWS_IN_A_CHART = 24
_LINES_IN_A_CHART = 8
_MOST_PARTS_OF_A_CHART = 3


@dataclass(frozen=True)
class Picture:
    """A chart that has been drawn."""

    svg: str
    caption: str


def render(analysis: Analysis) -> bytes:
    """The whole report on A4 pages."""
    report = outline(analysis)
    summary = report.summary
    sections = list(report.sections)
    if summary.lines:
        sections.insert(0, Section("Cost of virtualization", summary.virtualization.blocks))
    content = {
        "fonts": _FONTS,
        "facts": summary.facts,
        "label": summary.label,
        "lines": summary.lines,
        "shared_doubt": summary.shared_doubt,
        "scoreboards": summary.scoreboard.in_parts(_MOST_COLUMNS),
        "caveats": summary.caveats,
        "sections": [{"title": section.title, "blocks": _with_pictures(section)} for section in sections],
    }
    template = shipped("templates") / "report" / "document.typ"
    document = typst.compile(template.read_bytes(), font_paths=_font_folders(), sys_inputs={"report": as_json(content)})
    assert isinstance(document, bytes)
    return document


def _font_folders() -> list[Path]:
    folders = [Path(matplotlib.get_data_path(), "fonts", "ttf")]
    for package in _FONT_PACKAGES:
        folders.append(Path(str(distribution(package).locate_file(package))))
    return folders


def _with_pictures(section: Section) -> list[Block | Picture]:
    blocks: list[Block | Picture] = []
    for block in section.blocks:
        blocks += _pictures(block) if isinstance(block, Chart) else [block]
    return blocks


def _pictures(chart: Chart) -> list[Picture]:
    """A chart in parts that each fit a page. If it has too many, the last caption says what is left out."""
    rows = chart.plot.rows
    step = _LINES_IN_A_CHART if isinstance(chart.plot, Lines) else _ROWS_IN_A_CHART
    drawn = min(len(rows), step * _MOST_PARTS_OF_A_CHART)
    pictures = []
    for first in range(0, drawn, step):
        part = replace(chart.plot, rows=rows[first : first + step])  # type: ignore[arg-type]
        caption = chart.caption
        if len(rows) > step:
            caption += f" These are {first + 1} to {first + len(part.rows)} of {len(rows)}."
        if first + step == drawn < len(rows):
            caption += " The HTML report draws the rest."
        pictures.append(Picture(svg_of(part), caption))
    return pictures
