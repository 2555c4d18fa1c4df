"""The comparison tables and verdicts as text."""

import io
import shutil
import sys

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.findings import ComparedResult
from vgpubench.report import tables
from vgpubench.report.blocks import Statement, Table
from vgpubench.report.wording import name_in_group, sentence
from vgpubench.wording import printable, printable_lines

_WIDTH_IN_A_FILE = 250


class PlainText:
    """Collects lines and tables for standard output. Nothing in them is Rich markup or a terminal escape."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        self._is_for_terminal = sys.stdout is not None and sys.stdout.isatty()
        width = shutil.get_terminal_size().columns if self._is_for_terminal else _WIDTH_IN_A_FILE
        # In a notebook, Rich would display the text instead of writing it to the file.
        self._console = Console(file=self._text, width=width, color_system=None, force_jupyter=False)

    def add_line(self, text: str = "") -> None:
        """Add text, which is wrapped only for a terminal."""
        self._console.print(Text(printable(text)), soft_wrap=not self._is_for_terminal)

    def add_verbatim(self, text: str) -> None:
        """Add lines that are to be copied, between empty ones. They are never wrapped."""
        self._text.write(f"\n{printable_lines(text)}\n\n")

    def add_table(self, table: Table) -> None:
        """Add a table and an empty line, unless the table has no rows."""
        if not table.rows:
            return
        grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for column, heading in enumerate(table.headings):
            is_text = column < table.text_columns
            grid.add_column(Text(printable(heading)), justify="left" if is_text else "right", overflow="fold")
        for row in table.rows:
            cells = [Text(printable(cell)) for cell in row]
            grid.add_row(*cells)
        self._console.print(grid)
        self.add_line()

    def __str__(self) -> str:
        return self._text.getvalue()


def render(analysis: Analysis) -> bytes:
    """The tables, then the verdicts, then what is missing or does not count, and last the labels."""
    text = PlainText()
    missing_baselines: list[str] = []
    for group in analysis.groups:
        text.add_line(group.title)
        text.add_table(tables.results(group, analysis.baseline))
        text.add_table(tables.isolation(group))
        text.add_table(tables.further_metrics(group))
        text.add_table(tables.mixed_tenants(group))
        text.add_table(tables.scaling(group))
        missing_baselines += group.missing_baselines
    text.add_table(tables.accuracy(analysis))

    for compared in analysis.compared:
        for statement in _statements(compared):
            text.add_line(statement.text)
            for note in statement.notes:
                text.add_line(f"  Note: {note}")
    for finding in analysis.findings:
        if finding.topic == "best":
            text.add_line(finding.sentence)
    for missing in dict.fromkeys(missing_baselines):
        text.add_line(missing)

    if analysis.not_counted:
        text.add_line()
        text.add_line("Measurements that do not count:")
        for entry in analysis.not_counted:
            text.add_line(f"  {entry}")
    text.add_line()
    for label in analysis.labels:
        text.add_line(sentence(label))
    return str(text).encode()


def _statements(compared: ComparedResult) -> list[Statement]:
    """A result's findings. A baseline has none, so its caveats stand under its name."""
    if compared.findings:
        return [Statement(finding.sentence, finding.caveats) for finding in compared.findings]
    if not compared.caveats:
        return []
    subject = compared.result.subject
    return [Statement(f"{name_in_group(compared.result)}, {subject.model}, {subject.mode}:", compared.caveats)]
