"""Where a scenario could run, and what it would hold there. Platforms name the places, and the campaign chooses."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

ALL_OF_IT = Fraction(1)
A_LITTLE = Fraction(1, 10_000)
"""Any number of places can hold so much of a resource, but none beside one that holds all of it."""
THE_LAB = "the lab's machines"
"""The scope of places on machines that no other platform can use, and that are not the controller."""
THE_CONTROLLER = "the controller"
"""The scope of places on the computer that runs the command."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Place:
    """One card, or one set of them, on which a scenario could run. A platform may subclass it to say more.

    A place without a name is wherever the platform's `deploy` would put the scenario. It holds all that this may take.
    """

    holds: Mapping[str, Fraction]
    """The part that it takes of each resource, such as a GPU or a host's cores. The names are the platform's."""
    scope: str = THE_LAB
    """Only places of one scope are used at the same time. Two scopes may have two names for one core."""
    name: str | None = None
    """Such as `esx1 0000:31:00.0`. Records keep it, and the analysis allows for it."""
    host: str | None = None
    """As its tenants' records name it. If the host is lost, so are all its places."""
    likeness: Hashable = None
    """Equal for the places over which a scenario may rotate: one model of card, in machines that are alike."""
    has_guests: bool = False
    """Whether its tenants are machines of their own. One that does not answer need not mean that the host is lost."""


AnyPlace = TypeVar("AnyPlace", bound=Place)


def part_of(needed: int, total: int) -> Fraction:
    """The part of a resource that a scenario holds. One that needs more than there is gets all of it."""
    return Fraction(needed, total) if needed < total else ALL_OF_IT


def fit_together(places: Sequence[Place]) -> bool:
    """Whether scenarios can run at all these places at once."""
    if len({place.scope for place in places}) > 1:
        return False
    held: dict[str, Fraction] = defaultdict(Fraction)
    for place in places:
        for resource, part in place.holds.items():
            held[resource] += part
    return all(part <= ALL_OF_IT for part in held.values())


def alone_on_their_hosts(names: Collection[str], places: Mapping[str, Sequence[Place]]) -> dict[str, Sequence[Place]]:
    """Each scenario's places, changed so that no other runs on the host of one of the named scenarios."""
    changed = dict(places)
    if not names:
        return changed
    for name, own_places in places.items():
        part = ALL_OF_IT if name in names else A_LITTLE
        changed[name] = [_holding_its_host(place, part) for place in own_places]
    return changed


def _holding_its_host(place: Place, part: Fraction) -> Place:
    if place.host is None:
        return place  # it already holds every host that it may be given
    return replace(place, holds={**place.holds, f"the whole of {place.host}": part})


def across_hosts(places_by_host: Sequence[Sequence[AnyPlace]]) -> list[AnyPlace]:
    """Every host's first place, then every host's second, and so on. A few lanes then have a host each."""
    most = max(map(len, places_by_host), default=0)
    ordered = []
    for position in range(most):
        ordered += [places[position] for places in places_by_host if position < len(places)]
    return ordered
