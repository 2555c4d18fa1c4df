"""What a chart shows, whichever library draws it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle

from vgpubench.analysis.result import Result
from vgpubench.analysis.statistics import Estimate

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8a8a8a", "#F0E442")
"""Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness."""

Point = tuple[float, float]


def colours(names: Iterable[str]) -> dict[str, str]:
    """Give each distinct name a colour, in turn."""
    return dict(zip(dict.fromkeys(names), cycle(COLOURS)))


@dataclass(frozen=True)
class Segment:
    """One tenant's piece of a bar."""

    profile: str
    colour: str
    left: float
    width: float


@dataclass(frozen=True)
class Bar:
    """One result, as a bar with a segment for each tenant."""

    name: str
    result: Result
    segments: Sequence[Segment]
    estimate: Estimate | None
    """Of the bar's whole length. Its interval is drawn as a whisker."""
    label: str
    """The estimate in words."""


@dataclass(frozen=True)
class Bars:
    """Results side by side, with a broken line at each named baseline."""

    rows: Sequence[Bar]
    baselines: Sequence[tuple[str, float]]
    axis_label: str


@dataclass(frozen=True)
class Ratio:
    """One comparison, as a point with a whisker."""

    name: str
    result: Result
    estimate: Estimate
    label: str


@dataclass(frozen=True)
class Ratios:
    """Comparisons on an axis that has a broken line at 1."""

    rows: Sequence[Ratio]
    axis_label: str


@dataclass(frozen=True)
class Line:
    """One entry of a legend, with all that is drawn in its colour."""

    name: str
    result: Result
    strokes: Sequence[Sequence[Point]]
    """The points that are joined, in their order. A result has several strokes if it has several runs."""
    hollow: Sequence[Point] = ()
    crossed: Sequence[Point] = ()
    """Those of the points that are marked in these ways."""
    whiskers: Sequence[tuple[float, float, float]] = ()
    """Each has its x, and the two ends of an interval."""


@dataclass(frozen=True)
class Lines:
    """Curves over an axis that starts at 0."""

    rows: Sequence[Line]
    x_label: str
    y_label: str
    is_logarithmic: bool = False
    starts_at_zero: bool = True
    """Both are said of the y axis."""
    has_markers: bool = True
    level: float | None = None
    """The height of a broken line, such as a bound or a target."""
    has_diagonal: bool = False
    """Whether there is a broken line where y equals x."""


Plot = Bars | Ratios | Lines
