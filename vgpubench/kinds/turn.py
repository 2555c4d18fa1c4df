"""What one round asks of one scenario."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from vgpubench.schema.counting import Assessment

T = TypeVar("T")


@dataclass(frozen=True)
class Turn:
    """A scenario's part in one round."""

    round_id: str
    """Repeats are paired by it."""
    repeats_due: int
    """How many repeats each of its results should have afterwards."""
    is_backwards: bool = False
    open_measurements: frozenset[str] = frozenset()
    """In a round that `until` adds: the ids of the measurements of the results that get one more repeat."""

    def in_order(self, workloads: Iterable[T]) -> list[T]:
        """A scenario's workloads in this round's order, so that they too are compared in both orders."""
        ordered = list(workloads)
        if self.is_backwards:
            ordered.reverse()
        return ordered

    def adds_to(self, repeats: Iterable[Assessment]) -> bool:
        """Whether the result with these repeats is in a comparison that is still open."""
        return any(repeat.measurement.id in self.open_measurements for repeat in repeats)
