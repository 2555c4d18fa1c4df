"""What a report is made of, whatever its format. All text is plain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from vgpubench.report.wording import MISSING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    """The title of the report at level 1, of a section at 2, or of a part of one at 3."""

    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    """Running text. A `label` stands out, and a `note` is small."""

    text: str
    style: Literal["plain", "label", "note"] = "plain"


@dataclass(frozen=True)
class Statement:
    """A sentence, and the notes that go under it."""

    text: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Statements:
    """A list of statements. The `leading` one opens the report, in larger type."""

    items: Sequence[Statement]
    leading: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of text under headings."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int
    """How many columns hold words. The later ones hold numbers, and are aligned right."""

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
        return Table(headings, rows, len(text_columns))


@dataclass(frozen=True)
class Chart:
    """A chart, which is drawn only if the format shows it."""

    draw: Callable[[], "Figure"]
    caption: str


Block = Heading | Paragraph | Statements | Table | Chart
