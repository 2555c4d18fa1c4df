"""The keys that the workloads of all served models have."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from vgpubench.schema.loadgen import Mode
from vgpubench.spec.fields import with_unit
from vgpubench.spec.parsing import Located
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload

ServedMode = Literal[Mode, "isolation"]
"""LoadGen's modes, and the isolation test, which is made of two of them."""

_USUAL_LOAD_PERCENT = 50
"""At half its Server rate a tenant has a short queue of its own, so a longer tail is its neighbours' doing."""


class ServedWorkload(Workload):
    """A model that is served under LoadGen."""

    isolation_load: Annotated[float, with_unit("%"), Field(ge=5, le=100)] | None = None
    """The part of its Server rate, in percent, at which `modes: isolation` holds a tenant. Default: 50."""

    @property
    def served_modes(self) -> list[ServedMode]:
        """Its modes, with the type that a series takes."""
        return [mode for mode in get_args(ServedMode) if mode in self.modes]

    @property
    def needs_server_rate(self) -> bool:
        return "server" in self.modes or "isolation" in self.modes

    @property
    def isolation_load_percent(self) -> float:
        return self.isolation_load or _USUAL_LOAD_PERCENT

    @property
    def warnings(self) -> list[str]:
        if self.isolation_load is None or "isolation" in self.modes:
            return []
        return [f"`isolation_load` does nothing for {self.model}, whose `modes` lack `isolation`."]

    @classmethod
    def check_scenario(cls, scenario: Scenario) -> None:
        for position, workload in enumerate(scenario.workloads):
            if "isolation" in workload.modes and len(scenario.per_host) == 1:
                problem = "the isolation test needs neighbours, and this tenant is alone on its machine."
                raise Located(("workloads", position, "modes"), f"{problem} Add a tenant, or leave out `isolation`.")


def held_positions(scenario: Scenario) -> dict[str, int]:
    """By the title of each point with the mode `isolation`, the position of the tenant that its test holds.

    That is the last tenant that runs it. It is the smallest, and so has the most load beside it.
    """
    points = scenario.points
    positions = {}
    for assignment in scenario.assignments:
        for tenant_position, point_position in enumerate(assignment):
            point = points[point_position]
            if "isolation" in point.workload.modes:
                positions[point.title] = tenant_position
    return positions


def isolation_load_percent(scenario: Scenario, title: str) -> float:
    """The load at which the test of the point with this title holds its tenant."""
    for point in scenario.points_as(ServedWorkload):
        if point.title == title and "isolation" in point.workload.modes:
            return point.workload.isolation_load_percent
    raise KeyError(title)


def describe_isolation(scenario: Scenario) -> list[str]:
    """A line on each of the scenario's isolation tests, for `--dry-run`."""
    lines = []
    for title, position in held_positions(scenario).items():
        tenant = f"tenant {position + 1} ({scenario.profiles[position].title})"
        load_percent = isolation_load_percent(scenario, title)
        lines.append(f"{title}: isolation holds {tenant} at {load_percent:g}% of its Server rate")
    return lines
