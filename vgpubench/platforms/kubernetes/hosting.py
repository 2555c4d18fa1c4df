"""Decides which of the lab's nodes can host a scenario, and names their places. It changes nothing."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from vgpubench.hosts.places import ALL_OF_IT, Place
from vgpubench.platforms.cores import takes_turns_on_cores
from vgpubench.platforms.kubernetes.api.objects import Json, name_of
from vgpubench.platforms.kubernetes.nodes import likeness, why_closed
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.platforms.kubernetes.sizing import size_obstacle
from vgpubench.spec.scenario import Scenario
from vgpubench.wording import listed

_SCOPE = "the cluster"
"""Its nodes may be the lab's VMs or machines under other names, so it runs nothing beside those."""
_MOST_REASONS = 3


@dataclass(frozen=True)
class Hosting:
    """The lab's nodes, as one scenario sees them."""

    scenario: Scenario
    suitable: Sequence[Json]
    refusals: Sequence[str]
    """Why each of the others cannot host it."""

    @property
    def obstacle(self) -> str | None:
        if takes_turns_on_cores(self.scenario.profiles[0]):
            return "Kubernetes promises each pod its own CPU time, so tenants cannot take turns on the cores"
        if len(self.suitable) >= self.scenario.hosts:
            return None
        reasons = list(dict.fromkeys(self.refusals))
        shown = reasons[:_MOST_REASONS]
        if len(reasons) > _MOST_REASONS:
            shown.append(f"{len(reasons) - _MOST_REASONS} more nodes are unfit too")
        if self.scenario.hosts > 1 or not shown:
            shown.insert(0, f"it needs {self.scenario.hosts} of the lab's nodes, and {len(self.suitable)} can host it")
        return "; ".join(shown)


def hosting_of(scenario: Scenario, nodes: Sequence[Json], session: Session) -> Hosting:
    suitable = []
    refusals = []
    for node in nodes:
        reason = why_closed(node, session.cluster.settings)
        if reason is None and not scenario.on_cpu:
            reason = session.gpus.obstacle(scenario, node)
        reason = reason or size_obstacle(scenario, session.lab, node)
        if reason is None:
            suitable.append(node)
        else:
            refusals.append(reason)
    return Hosting(scenario, suitable, refusals)


def places_of_all(scenarios: Sequence[Scenario], nodes: Sequence[Json], session: Session) -> dict[str, list[Place]]:
    """Each scenario's places. Those come first whose sort of node can host the most, so that they can be compared."""
    places = {}
    for scenario in scenarios:
        places[scenario.name] = _places_of(hosting_of(scenario, nodes, session), nodes, session)
    hosted: Counter[Hashable] = Counter()
    for own in places.values():
        hosted.update({place.likeness for place in own if place.name})
    for own in places.values():
        own.sort(key=lambda place: -hosted[place.likeness])

    first_choices = {each.name: places[each.name][0] for each in scenarios if not each.on_cpu}
    named = {name: place for name, place in first_choices.items() if place.name}
    if len({place.likeness for place in named.values()}) > 1:
        where = listed((f"{name} on {place.name}" for name, place in named.items()), 6)
        session.progress.warn(f"no one sort of node can host all scenarios, so some may not be comparable: {where}.")
    return places


def _places_of(hosting: Hosting, nodes: Sequence[Json], session: Session) -> list[Place]:
    """A scenario has a node to itself. With one node, or for one that spans nodes, there is nothing to choose."""
    anywhere = Place(holds={_resource(node): ALL_OF_IT for node in nodes}, scope=_SCOPE)
    if hosting.scenario.hosts > 1 or len(nodes) == 1:
        return [anywhere]
    places = []
    for node in hosting.suitable:
        gpus = None if hosting.scenario.on_cpu else session.gpus.likeness(node)
        name = name_of(node)
        holds = {_resource(node): ALL_OF_IT}
        places.append(Place(name=name, host=name, holds=holds, scope=_SCOPE, likeness=(likeness(node), gpus)))
    return [*places, anywhere]


def _resource(node: Json) -> str:
    return f"the node {name_of(node)}"
