"""What a node's GPUs offer to pods, read from its labels and its allocatable resources. Pure."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from vgpubench.gpus.boards import Board
from vgpubench.gpus.profiles import Profile
from vgpubench.platforms.kubernetes.gpus import names
from vgpubench.platforms.kubernetes.gpus.products import board_of_product, card_profile, slice_profile
from vgpubench.schema.sharing import SharingMode

OUR_ENTRY_PREFIX = "vgpubench-"
"""Starts the name of each entry that we add to the MIG manager's configuration."""

_REPLICA_TITLES = {"time-slice": "time-sliced", "mps": "MPS"}
_DISCOVERY_MEND = "Run NVIDIA's GPU feature discovery there, with the device plugin's configuration"


@dataclass(frozen=True)
class Offer:
    """One resource of a node. A pod asks for some of its *units*, each a device or one replica of a device."""

    resource: str
    units: int
    device: str
    """What it is a unit of, in words: `whole GPU`, `2g.20gb` or a vGPU's name."""
    profile: Profile | None
    """None for a device that no scenario can name, such as `1g.10gb+me`."""
    is_slice: bool
    replicas: int = 1
    """Of each device."""
    sharing: SharingMode | None = None

    @property
    def devices(self) -> int:
        return math.ceil(self.units / self.replicas)

    def __str__(self) -> str:
        text = f"{self.devices} × {self.device}"
        if self.sharing is not None:
            text += f" in {self.replicas} {_REPLICA_TITLES[self.sharing]} replicas"
        return f"{text} as {self.resource}"


@dataclass(frozen=True)
class NodeGpus:
    """The GPUs of one node."""

    name: str
    product: str | None = None
    """The card's name as the labels spell it. None if they name none."""
    board: Board | None = None
    strategy: str | None = None
    """`single` or `mixed`. With any other, the plugin offers no slices."""
    cards: int | None = None
    """How many GPUs it has. Under `single`, the labels of a split node do not say."""
    equal_slices: int | None = None
    """How many slices it has in all, which they say instead."""
    offers: tuple[Offer, ...] = ()
    slices_of_each_gpu: Counter[str] | None = None
    """By `Offer.device`. None unless all GPUs with slices are known to be split alike."""
    runs_mps: bool = False
    driver: str | None = None
    problem: str | None = None
    """Why it offers nothing now, although it has GPUs."""

    @property
    def has_gpus(self) -> bool:
        return self.product is not None or self.problem is not None

    @property
    def title(self) -> str:
        """Of its board."""
        return self.board.title if self.board else self.product or "GPU"

    @property
    def offered(self) -> str:
        """Its offers in words."""
        return ", ".join(map(str, self.offers)) or "nothing"

    def still_has(self, offer: Offer) -> bool:
        """Whether it offers the same devices in the same way, even if some of them have become unhealthy."""
        return any(replace(own, units=offer.units) == offer for own in self.offers)


class _UnclearLabels(Exception):
    """The labels do not tell what a resource's units are."""


def read_node_gpus(name: str, labels: Mapping[str, str], allocatable: Mapping[str, str]) -> NodeGpus:
    """Nothing is offered on a guess: a unit of `nvidia.com/gpu` can be a GPU, a slice or a replica of either."""
    units_by_resource = gpu_units(allocatable)
    full_product = labels.get(names.GPU_RESOURCE + names.PRODUCT)
    if full_product is None:
        if not units_by_resource and labels.get(names.GPU_PRESENT_LABEL) != "true":
            return NodeGpus(name)
        return NodeGpus(name, problem=f"no labels say what its GPUs are. {_DISCOVERY_MEND}")

    product, single_profile = _split_product(full_product)
    memory_mib = None if single_profile else _number(labels, names.GPU_RESOURCE + names.MEMORY_MIB)
    count = _number(labels, names.GPU_RESOURCE + names.COUNT)
    node = NodeGpus(
        name,
        product=product,
        board=board_of_product(product, memory_mib, single_profile),
        strategy=labels.get(names.STRATEGY_LABEL),
        cards=None if single_profile else count,
        equal_slices=count if single_profile else None,
        runs_mps=labels.get(names.MPS_CAPABLE_LABEL) == "true",
        driver=labels.get(names.DRIVER_LABEL),
    )
    try:
        _refuse_unsettled(labels, single_profile, units_by_resource)
        offers = [_offer(resource, units, labels, node) for resource, units in units_by_resource.items()]
    except _UnclearLabels as problem:
        return replace(node, problem=str(problem))
    node = replace(node, offers=tuple(offers))
    return replace(node, slices_of_each_gpu=_slices_of_each_gpu(node, labels.get(names.MIG_CONFIG_LABEL, "")))


def gpu_units(quantities: Mapping[str, str]) -> dict[str, int]:
    """The device plugin's resources among a node's or a container's. One that it has withdrawn stays there as 0."""
    units_by_resource = {}
    for resource, quantity in sorted(quantities.items()):
        is_gpu = resource.removesuffix(names.SHARED_SUFFIX) == names.GPU_RESOURCE
        if is_gpu or resource.startswith(names.SLICE_RESOURCE_PREFIX):
            units = _whole_quantity(quantity)
            if units:
                units_by_resource[resource] = units
    return units_by_resource


def _whole_quantity(quantity: str) -> int:
    """The API server writes 2000 as `2k`."""
    if quantity.endswith("k"):
        return int(quantity.removesuffix("k")) * 1000
    return int(quantity) if quantity.isdecimal() else 0


def _split_product(full_product: str) -> tuple[str, str | None]:
    """The card's name, and the profile that follows it under `single`."""
    product, _, profile = full_product.removesuffix(names.SHARED_PRODUCT_SUFFIX).partition(names.SLICE_IN_PRODUCT)
    return product, profile or None


def _refuse_unsettled(labels: Mapping[str, str], single_profile: str | None, units: Mapping[str, int]) -> None:
    if labels.get(names.MIG_STATE_LABEL) in names.UNDER_WAY:
        raise _UnclearLabels("the MIG manager is changing its GPUs. Try again when that has ended")
    if single_profile == names.INVALID_PROFILE:
        raise _UnclearLabels(
            "its GPUs are not all split into equal slices, as the MIG strategy `single` needs. "
            "Split them so, or set the strategy to `mixed`"
        )
    if not units:
        raise _UnclearLabels("the device plugin offers none of its GPUs. See the log of the plugin's pod there")


def _offer(resource: str, units: int, labels: Mapping[str, str], node: NodeGpus) -> Offer:
    label = resource.removesuffix(names.SHARED_SUFFIX)
    replicas = _number(labels, label + names.REPLICAS)
    count = _number(labels, label + names.COUNT)
    if replicas == 0:
        raise _UnclearLabels(
            f"its GPUs are in MIG mode, and the device plugin offers them whole, as {resource}. "
            "Set the MIG strategy to `single` or `mixed`"
        )
    if replicas is None or count is None or units > count * replicas:
        raise _UnclearLabels(
            f"it has {units} of {resource}, for which its labels do not account, so they may be replicas. "
            f"{_DISCOVERY_MEND}"
        )

    sharing = None
    if replicas > 1:
        # The label came with MPS. Before that, all replicas were time-sliced.
        strategy = labels.get(label + names.SHARING_STRATEGY, "time-slicing")
        sharing = names.SHARING_BY_STRATEGY.get(strategy)
        if sharing is None:
            raise _UnclearLabels(f"its {resource} is shared by {strategy!r}, which vgpubench does not know")

    product, slice_name = _split_product(labels[names.GPU_RESOURCE + names.PRODUCT])
    if label != names.GPU_RESOURCE:
        slice_name = label.removeprefix(names.SLICE_RESOURCE_PREFIX)
    if slice_name is None:
        profile = card_profile(product, node.board)
        device = "whole GPU" if profile else f"the vGPU {product}"
    else:
        profile = slice_profile(slice_name, node.board)
        device = profile.name if profile else slice_name
    return Offer(resource, units, device, profile, slice_name is not None, replicas, sharing)


def _slices_of_each_gpu(node: NodeGpus, entry: str) -> Counter[str] | None:
    """The labels count the slices of all GPUs together, so those of one GPU follow only in two cases."""
    if node.cards is None:
        return None
    split_cards = node.cards - sum(offer.devices for offer in node.offers if not offer.is_slice)
    slices = [offer for offer in node.offers if offer.is_slice]
    are_alike = split_cards == 1 or entry.startswith((names.ALL_GPUS_ENTRY_PREFIX, OUR_ENTRY_PREFIX))
    if split_cards < 1 or not are_alike or any(offer.devices % split_cards for offer in slices):
        return None
    return Counter({offer.device: offer.devices // split_cards for offer in slices})


def _number(labels: Mapping[str, str], key: str) -> int | None:
    value = labels.get(key, "")
    return int(value) if value.isdecimal() else None
