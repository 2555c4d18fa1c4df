"""What a report is made of, whatever its format. All text is plain.

A block that names a `Result` shows a figure of it. The HTML report links to its repeats, and filters by it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from vgpubench.analysis.result import Result
from vgpubench.report.figures import MISSING
from vgpubench.report.plots import Plot


@dataclass(frozen=True)
class Heading:
    """The title of a part of a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text. A `note` is small."""

    text: str
    style: Literal["plain", "note"] = "plain"


@dataclass(frozen=True)
class Statements:
    """A list of sentences."""

    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of text under headings."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int
    """How many columns hold words. The later ones hold numbers, and are aligned right."""
    results: Sequence[Result] = ()
    """The result that each row is about, if the rows are about results."""
    holds_for_all_modes: bool = False
    """Whether a row is also about its result's model in the other modes."""
    measurements: Sequence[str] = ()
    """The id of the measurement that each row is about, if the rows are about measurements."""

    def without_empty_columns(self) -> "Table":
        kept = []
        for column in range(len(self.headings)):
            if any(row[column] != MISSING for row in self.rows):
                kept.append(column)
        rows = []
        for row in self.rows:
            rows.append([row[column] for column in kept])
        headings = [self.headings[column] for column in kept]
        text_columns = [column for column in kept if column < self.text_columns]
        return replace(self, headings=headings, rows=rows, text_columns=len(text_columns))


@dataclass(frozen=True)
class Chart:
    """A chart, with the sentences under it."""

    plot: Plot
    caption: str


Block = Heading | Paragraph | Statements | Table | Chart


@dataclass(frozen=True)
class Section:
    """A titled part of the evidence."""

    title: str
    blocks: Sequence[Block]
    result: Result | None = None
    """One of its results, if all of it is about one model and mode."""


def table_of_results(headings: Sequence[str], rows: Sequence[tuple[Result, Sequence[str]]], text_columns: int) -> Table:
    """A table whose rows are each about a result. It leaves out the columns that are empty."""
    cells = [row for _, row in rows]
    results = [result for result, _ in rows]
    return Table(headings, cells, text_columns, results).without_empty_columns()
