"""Lines and tables as text for standard output."""

import io
import shutil
import sys

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from vgpubench.report.blocks import Table
from vgpubench.wording import printable, printable_lines

_WIDTH_IN_A_FILE = 250
_GAP = 2
"""Between two columns, in characters."""


class PlainText:
    """Collects lines and tables for standard output. Nothing in them is Rich markup or a terminal escape."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        self._is_for_terminal = sys.stdout is not None and sys.stdout.isatty()
        width = shutil.get_terminal_size().columns if self._is_for_terminal else _WIDTH_IN_A_FILE
        # In a notebook, Rich would display the text instead of writing it to the file.
        self._console = Console(file=self._text, width=width, color_system=None, force_jupyter=False)

    @property
    def width(self) -> int:
        """In characters."""
        return self._console.width

    def add_line(self, text: str = "") -> None:
        """Add text, which is wrapped only for a terminal."""
        self._console.print(Text(printable(text)), soft_wrap=not self._is_for_terminal)

    def add_indented(self, text: str) -> None:
        """Add text that belongs to the line above. In a terminal, all its lines are indented."""
        if self._is_for_terminal:
            self._console.print(Padding(Text(printable(text)), (0, 0, 0, 2), expand=False))
        else:
            self.add_line(f"  {text}")

    def add_verbatim(self, text: str) -> None:
        """Add lines that are to be copied, between empty ones. They are never wrapped."""
        self._text.write(f"\n{printable_lines(text)}\n\n")

    def add_table(self, table: Table) -> None:
        """Add a table and an empty line, unless the table has no rows. A figure is never broken over two lines."""
        if not table.rows:
            return
        for columns in _parts_that_fit(table, self.width):
            grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
            for column in columns:
                heading = Text(printable(table.headings[column]))
                if column < table.text_columns:
                    grid.add_column(heading, overflow="fold")
                else:
                    least = _least_width(table, column)
                    width = least if self._is_for_terminal else max(least, heading.cell_len)
                    grid.add_column(heading, justify="right", width=width)
            for row in table.rows:
                grid.add_row(*[Text(printable(row[column])) for column in columns])
            self._console.print(grid)
            self.add_line()

    def __str__(self) -> str:
        return self._text.getvalue()


def _parts_that_fit(table: Table, width: int) -> list[list[int]]:
    """The columns of each part in which a table is shown. Every part begins with the first column."""
    first_width = _least_width(table, 0)
    parts = [[0]]
    used = first_width
    for column in range(1, len(table.headings)):
        needed = _GAP + _least_width(table, column)
        if used + needed > width and len(parts[-1]) > 1:
            parts.append([0])
            used = first_width
        parts[-1].append(column)
        used += needed
    return parts


def _least_width(table: Table, column: int) -> int:
    """The width that a column needs for its longest figure, or for its longest word."""
    pieces = table.headings[column].split()
    for row in table.rows:
        pieces += row[column].split() if column < table.text_columns else [row[column]]
    return max(map(cell_len, pieces), default=0)
