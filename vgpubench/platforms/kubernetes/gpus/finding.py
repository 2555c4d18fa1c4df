"""What the nodes' GPUs offer to an exploration. Pure."""

from collections import defaultdict
from collections.abc import Sequence

from vgpubench.platforms.interface import FoundHardware
from vgpubench.platforms.kubernetes.gpus.layouts import ManagerConfig, possible_layouts
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus

FoundNode = tuple[NodeGpus, ManagerConfig | None]
"""A node, with its MIG manager's configuration if we may change its layout."""


def found_hardware(nodes: Sequence[FoundNode]) -> list[FoundHardware]:
    """One for each model of GPU, with all that the nodes which have it offer together."""
    by_title: dict[str, list[FoundNode]] = defaultdict(list)
    for gpus, config in nodes:
        if gpus.product is not None:
            by_title[gpus.title].append((gpus, config))
    return [_of_alike(title, alike) for title, alike in by_title.items()]


def _of_alike(title: str, nodes: Sequence[FoundNode]) -> FoundHardware:
    layouts: set[tuple[str, ...]] = set()
    can_have_any_layout = False
    replica_counts = set()
    for gpus, config in nodes:
        possible = possible_layouts(gpus, config)
        if possible is None:
            can_have_any_layout = True
        else:
            layouts |= possible
        replica_counts |= {offer.replicas for offer in gpus.offers if offer.sharing and not offer.is_slice}
    first, _ = nodes[0]
    return FoundHardware(
        f"the {title}",
        first.board,
        layouts=None if can_have_any_layout else tuple(sorted(layouts, reverse=True)),
        tenant_counts=tuple(sorted(replica_counts)),
    )
