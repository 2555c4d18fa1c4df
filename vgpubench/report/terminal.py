"""The comparison tables and verdicts as text."""

import io
import shutil
import sys

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from vgpubench.analysis.result import Analysis
from vgpubench.report import tables
from vgpubench.report.blocks import Table
from vgpubench.report.figures import scenario, sentence
from vgpubench.wording import printable


class Screen:
    """Text for standard output. Nothing in it is Rich markup or a terminal escape."""

    def __init__(self) -> None:
        self._out = io.StringIO()
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 250
        self._console = Console(file=self._out, width=width, color_system=None)

    def say(self, text: str = "") -> None:
        self._console.print(Text(printable(text)), soft_wrap=not sys.stdout.isatty())

    def table(self, table: Table) -> None:
        if not table.rows:
            return
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for position, heading in enumerate(table.headings):
            grid.add_column(heading, justify="left" if position < table.text_columns else "right", overflow="fold")
        for row in table.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        self._console.print(grid)
        self.say()

    @property
    def text(self) -> str:
        return self._out.getvalue()


def render(analysis: Analysis) -> bytes:
    screen = Screen()
    for group in analysis.groups:
        screen.say(group.title)
        screen.table(tables.results(group, analysis.baseline))
        screen.table(tables.tenants([line.row for line in group.lines if line.row.mixed]))
        screen.table(tables.training(group.lines))
    screen.table(tables.accuracy(analysis))
    for line in analysis.lines:
        unspoken = [(f"{scenario(line.row)}, {line.row.model}, {line.row.mode}:", line.caveats)] * bool(line.caveats)
        for text, caveats in [(finding.sentence, finding.caveats) for finding in line.findings] or unspoken:
            screen.say(text)
            for caveat in caveats:
                screen.say(f"  Note: {caveat}")
    for text in dict.fromkeys(text for group in analysis.groups for text in group.missing):
        screen.say(text)
    if analysis.not_counted:
        screen.say()
        screen.say("Measurements that do not count:")
    for entry in analysis.not_counted:
        screen.say(f"  {entry.measurement}: {'; '.join(entry.reasons)}")
    screen.say()
    for label in analysis.labels:
        screen.say(sentence(label))
    return screen.text.encode()
