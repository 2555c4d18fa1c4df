"""What a platform hands to a campaign: tenants that are ready to run agents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from vgpubench.errors import VgpubenchError
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.control import AgentStatus, Control
from vgpubench.schema.records import Hardware, Tenant


class Unreachable(VgpubenchError):
    """The host did not answer. It may again."""


class AgentEnded(VgpubenchError):
    """The agent is no longer running."""

    def __init__(self, message: str, cause: Cause | None = None) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class ClockOffset:
    """A tenant's wall clock minus ours."""

    offset_s: float = 0.0
    error_s: float = 0.0
    """How far that may be off, either way."""

    @classmethod
    def from_round_trip(cls, its_clock: float, sent_at: float, received_at: float) -> "ClockOffset":
        """The tenant read its clock at some time during the round trip. Take the middle, as NTP does."""
        midpoint = (sent_at + received_at) / 2
        return cls(its_clock - midpoint, error_s=abs(received_at - sent_at) / 2)


@dataclass(frozen=True)
class PollReply:
    """What one poll of an agent brings back."""

    status: AgentStatus | None
    """None until the agent has written one."""
    clock: ClockOffset = field(default_factory=ClockOffset)


class AgentLink(Protocol):
    """The controller's end of one tenant's agent."""

    poll_s: float
    """How long to wait between exchanges."""
    patience_s: float
    """How long the agent may be silent before it counts as lost."""

    def upload(self, folder: Path) -> str:
        """Make a cache entry readable to the agent, and return its path there."""

    def start(self) -> None:
        """Start a new agent, ending any earlier one."""

    def exchange(self, control: Control) -> PollReply:
        """Replace the agent's control file, and read its status. Raises `Unreachable` or `AgentEnded`."""

    def collect(self, number: int, destination: Path) -> None:
        """Move the files of the job with this number into `destination`, which exists."""

    def stop(self) -> None:
        """End the agent and all that it started. Can be repeated."""


@dataclass(frozen=True)
class ReadyTenant:
    """A tenant that exists and has its software, with the link to its agent."""

    info: Tenant
    link: AgentLink
    on_gpu: bool
    """False on CPU cores, and in a rehearsal."""
    engines: str | None = None
    """A folder that outlives the agent, for TensorRT's engines or training's checkpoints."""
    find_address: Callable[[], str] = lambda: "127.0.0.1"
    """Says how the other tenants reach it. That may change between two measurements."""


@dataclass(frozen=True)
class Deployment:
    """A scenario's ready tenants."""

    tenants: tuple[ReadyTenant, ...]
    """In the order of `Scenario.planned_tenants`."""
    hardware: Hardware
    checks_before: Callable[[], Sequence[Check]] = lambda: ()
    """Makes the platform's own checks before a measurement."""
    checks_after: Callable[[float], Sequence[Check]] = lambda timed_s: ()
    """Makes them after one, whose timed run took this many seconds."""


def tenant_name(position: int) -> str:
    """The name of the tenant at this position, from 0, in a deployment."""
    return f"tenant{position + 1}"
