"""Which resource each tenant of a scenario asks of a node, or why the node cannot host them. Pure."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.placement import describe, place, why_not
from vgpubench.gpus.profiles import Profile, ProfileError, parse_profile
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus, Offer
from vgpubench.platforms.kubernetes.placement import GpuRequest
from vgpubench.schema.sharing import Sharing
from vgpubench.spec.scenario import Scenario

_MEMORY_ROUNDING_PERCENT = 0.5


class CannotHost(VgpubenchError):
    """A node does not have a scenario's GPUs. The message names the node, and has no full stop at its end."""


class NotOffered(CannotHost):
    """The node has the right GPUs, but they are split or shared in another way."""


@dataclass(frozen=True)
class Assignment:
    """One tenant, and the offer from which it is served."""

    profile: Profile
    """As its records will name it. Under MPS its part is the plugin's."""
    offer: Offer

    @property
    def request(self) -> GpuRequest:
        return request_for(self.offer, self.profile.gpus)


def request_for(offer: Offer, units: int) -> GpuRequest:
    """Under MPS the plugin mounts its daemon's /dev/shm (k8s-device-plugin, internal/plugin/mps.go)."""
    return GpuRequest({offer.resource: units}, brings_shared_memory=offer.sharing == "mps")


def assign(scenario: Scenario, node: NodeGpus) -> tuple[Assignment, ...]:
    """One for each of the scenario's tenants on one host. Raises `CannotHost`."""
    profiles = profiles_on(scenario, node)
    if node.problem is not None:
        raise NotOffered(f"{node.name} offers no GPU, because {node.problem}")
    assignments = []
    for profile in profiles:
        offer = _offer_for(profile, node)
        if offer is None:
            raise _not_offered(node)
        assignments.append(Assignment(_as_offered(profile, offer, node), offer))
    if not _are_enough(assignments, node):
        raise _not_offered(node)
    return tuple(assignments)


def profiles_on(scenario: Scenario, node: NodeGpus) -> list[Profile]:
    """One host's profiles, named as on the node's board. Raises `CannotHost` if no layout there could have them."""
    if not node.has_gpus:
        raise CannotHost(f"{node.name} has no NVIDIA GPU")
    if node.product is not None and scenario.board is not None and scenario.board != node.board:
        flag = f"`--gpu {node.board.name}`" if node.board else "`--gpu auto`"
        raise CannotHost(
            f"{node.name} has the {node.title}, not the {scenario.board.title}. {flag} runs the scenario on it"
        )
    if node.board is None or scenario.board is not None or scenario.profiles[0].type != "mig":
        return list(scenario.per_host)

    profiles = []
    for profile in scenario.per_host:
        try:
            profiles.append(replace(parse_profile(profile.name, node.board), sharing=profile.sharing))
        except ProfileError as error:
            raise CannotHost(f"on {node.name}, {str(error).removesuffix('.')}") from error
    slices = [profile.slice for profile in devices_of(profiles) if profile.slice]
    if place(node.board, slices) is None:
        raise CannotHost(f"on {node.name}, {why_not(node.board, slices).removesuffix('.')}")
    return profiles


def devices_of(profiles: Sequence[Profile]) -> Sequence[Profile]:
    """One for each tenant, or the one that all share."""
    return profiles[:1] if profiles[0].sharing else profiles


def plugins_mps_part(replicas: int) -> Sharing:
    """What the plugin's MPS daemon gives each replica (k8s-device-plugin, cmd/mps-control-daemon/mps/daemon.go)."""
    memory_percent = math.floor(1000 / replicas) / 10
    return Sharing(
        mode="mps", compute_share=1 / replicas, memory_percent=memory_percent, thread_percent=100 // replicas
    )


def is_one_replica(part: Sharing, replicas: int) -> bool:
    """Whether a scenario's part under MPS is one of so many equal ones. Its threads may be rounded up."""
    has_equal_memory = abs(part.memory_percent - 100 / replicas) <= _MEMORY_ROUNDING_PERCENT
    return has_equal_memory and part.thread_percent in (100 // replicas, math.ceil(100 / replicas))


def _offer_for(profile: Profile, node: NodeGpus) -> Offer | None:
    """The offer of this device, shared in this way. For a slice without a size, the one with the least memory."""
    mode = profile.sharing.mode if profile.sharing else None
    fitting = []
    for offer in node.offers:
        offered = offer.profile
        if offered is None or offer.sharing != mode:
            continue
        is_alike = offered.type == profile.type and offered.compute == profile.compute
        if is_alike and profile.memory_gb in (0, offered.memory_gb):
            fitting.append((offered.memory_gb, offer))
    return min(fitting, key=lambda pair: pair[0])[1] if fitting else None


def _as_offered(profile: Profile, offer: Offer, node: NodeGpus) -> Profile:
    assert offer.profile is not None
    part = profile.sharing
    if part is not None and part.mode == "mps":
        plugins_part = plugins_mps_part(offer.replicas)
        if not is_one_replica(part, offer.replicas):
            raise NotOffered(
                f"on {node.name} the device plugin gives each MPS client {plugins_part.thread_percent}% of the threads "
                f"and {plugins_part.memory_percent:g}% of the memory, and the scenario asks for "
                f"{part.thread_percent}% and {part.memory_percent:g}%"
            )
        part = plugins_part
    return replace(offer.profile, gpus=profile.gpus, sharing=part)


def _are_enough(assignments: Sequence[Assignment], node: NodeGpus) -> bool:
    """Whether the node has the units, and as far as its labels tell, has them on one GPU where they must be."""
    wanted: Counter[Offer] = Counter()
    for assignment in assignments:
        wanted[assignment.offer] += assignment.profile.gpus
    for offer, units in wanted.items():
        most = offer.units
        if offer.sharing is not None:
            most = min(most, offer.replicas)
        elif offer.is_slice and node.slices_of_each_gpu is not None:
            most = node.slices_of_each_gpu[offer.device]
        if units > most:
            return False
    return True


def _not_offered(node: NodeGpus) -> NotOffered:
    """It does not repeat the scenario's layout, so that `explore` can give one reason for many candidates."""
    reason = f"{node.name} offers only {node.offered}"
    each_gpu = node.slices_of_each_gpu
    if each_gpu and each_gpu.total() < sum(offer.devices for offer in node.offers if offer.is_slice):
        reason += f". One GPU has {describe(each_gpu.elements())}, and a split must be on one"
    return NotOffered(reason)
