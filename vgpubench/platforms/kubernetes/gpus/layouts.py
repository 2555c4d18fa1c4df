"""Which layouts a node has or can be given, and which entry of the MIG manager gives it a scenario's. Pure."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vgpubench.gpus.boards import Board
from vgpubench.gpus.placement import describe, full_layouts
from vgpubench.platforms.kubernetes.gpus import names
from vgpubench.platforms.kubernetes.gpus.assignments import CannotHost, profiles_on
from vgpubench.platforms.kubernetes.gpus.changes import ConfigLocation
from vgpubench.platforms.kubernetes.gpus.mig_config import Slices, layouts_of_entries
from vgpubench.platforms.kubernetes.gpus.offers import OUR_ENTRY_PREFIX, NodeGpus
from vgpubench.schema.base import fingerprint
from vgpubench.spec.scenario import Scenario


@dataclass(frozen=True)
class ManagerConfig:
    """The configuration file of one node's MIG manager."""

    location: ConfigLocation
    text: str
    why_read_only: str | None
    """Why we cannot add an entry to it, with the mend. None if we can."""


@dataclass(frozen=True)
class Layout:
    """An entry of the MIG manager's configuration, and the slices that it gives each GPU."""

    entry: str
    slices: Slices
    is_ours: bool
    """Whether we must add the entry."""

    def __str__(self) -> str:
        return describe(self.slices.elements()) or "MIG off"


def layout_for(scenario: Scenario, node: NodeGpus, config: ManagerConfig) -> Layout:
    """The cluster's smallest entry that has the scenario's slices, or else one of ours. Raises `CannotHost`."""
    profiles = profiles_on(scenario, node)
    wanted = Counter(profile.name for profile in profiles if profile.type == "mig")
    if not wanted and node.cards is not None and node.cards < sum(profile.gpus for profile in profiles):
        raise CannotHost("it has too few GPUs")
    reason = _why_not(wanted, node)
    if reason is not None:
        raise CannotHost(reason)

    fitting = []
    for entry, slices in _usable_entries(node, config).items():
        if bool(slices) == bool(wanted) and slices >= wanted:
            fitting.append(Layout(entry, slices, is_ours=False))
    if fitting:
        return min(fitting, key=lambda layout: layout.slices.total())
    if config.why_read_only is not None:
        raise CannotHost(f"{config.location} has no entry for it, and {config.why_read_only}")
    # Lanes add and remove their entries at different times, so each node has its own.
    return Layout(OUR_ENTRY_PREFIX + fingerprint(node.name, wanted), wanted, is_ours=True)


def is_laid_out(node: NodeGpus, slices: Slices) -> bool:
    """Whether the labels and resources have caught up with a change. They do so one by one, after its success."""
    if not node.offers:
        return False
    if not slices:
        return sum(offer.devices for offer in node.offers if not offer.is_slice) == node.cards
    if {offer.device for offer in node.offers} != set(slices):
        return False
    if node.cards is None:
        return all(offer.devices == node.equal_slices for offer in node.offers)
    return all(offer.devices == node.cards * slices[offer.device] for offer in node.offers)


def possible_layouts(node: NodeGpus, config: ManagerConfig | None) -> set[tuple[str, ...]] | None:
    """The largest layouts that one of the node's GPUs has, or can be given through `config`. None for any at all."""
    board = node.board
    if board is None or not board.slices:
        return set()
    offered = Counter({offer.device: offer.units for offer in node.offers if offer.is_slice and not offer.sharing})
    slice_sets = [offered if node.slices_of_each_gpu is None else offered & node.slices_of_each_gpu]
    if config is not None:
        slice_sets += [slices for slices in _usable_entries(node, config).values() if _why_not(slices, node) is None]
    if config is not None and config.why_read_only is None:
        equal_splits = [Counter({mig_slice.name: board.compute_slices}) for mig_slice in board.slices]
        possible = [slices for slices in equal_splits if _why_not(slices, node) is None]
        if possible and node.strategy == names.MIXED:
            return None
        slice_sets += possible
    return {layout for available in slice_sets for layout in _largest_from(available, board)}


def _largest_from(available: Slices, board: Board) -> Iterable[tuple[str, ...]]:
    """The layouts of one GPU that can be made of these slices, and to which none of the rest can be added."""
    layouts = [Counter(mig_slice.name for mig_slice in full) & available for full in full_layouts(board)]
    return [tuple(layout.elements()) for layout in layouts if layout and not any(layout < other for other in layouts)]


def _usable_entries(node: NodeGpus, config: ManagerConfig) -> Mapping[str, Slices]:
    """The cluster's own entries that the node's strategy allows."""
    usable = {}
    for entry, slices in layouts_of_entries(config.text, node.board).items() if node.board else ():
        is_allowed = len(slices) < 2 or node.strategy == names.MIXED
        if is_allowed and not entry.startswith(OUR_ENTRY_PREFIX):
            usable[entry] = slices
    return usable


def _why_not(slices: Slices, node: NodeGpus) -> str | None:
    """Why pods could not have these slices, or with none whole GPUs, whatever the MIG manager does."""
    if node.board is None or not node.board.slices:
        return f"the catalogue has no MIG layouts of the {node.title}"
    if node.runs_mps:
        return "the device plugin shares its GPUs by MPS"
    is_offered_as_gpu = not slices or node.strategy == names.SINGLE
    for offer in node.offers:
        is_of_gpus = offer.resource.startswith(names.GPU_RESOURCE)
        if offer.sharing is not None and ((is_of_gpus and is_offered_as_gpu) or offer.device in slices):
            return f"the device plugin would offer only replicas, as {offer.resource}"
    if slices and node.strategy not in (names.SINGLE, names.MIXED):
        return "the device plugin offers no slices. Set its MIG strategy to `mixed`"
    if len(slices) > 1 and node.strategy == names.SINGLE:
        return "the MIG strategy `single` allows only equal slices. Set it to `mixed`"
    return None
