"""Stands in for what NVIDIA's device plugin and GPU feature discovery make of a node's GPUs.

It follows internal/lm and internal/rm of k8s-device-plugin, and shares no name with the product.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.placement import place
from vgpubench.platforms.kubernetes.gpus.offers import read_node_gpus
from vgpubench.spec.scenario import Scenario

SPLIT = ["2g.20gb"] * 3 + ["1g.10gb"]
BALANCED = ["3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb"]
SEVEN = ["1g.10gb"] * 7
WHOLE = []
CONFIG = """\
version: v1
mig-configs:
  # The cluster's own entries.
  all-disabled:
    - devices: all
      mig-enabled: false

  all-enabled:
    - devices: all
      mig-enabled: true
      mig-devices: {}

  all-1g.10gb:
    - device-filter: ["0x20B210DE", "0x20B510DE"]
      devices: all
      mig-enabled: true
      mig-devices:
        "1g.10gb": 7
    - device-filter: "0x20B010DE"
      devices: all
      mig-enabled: true
      mig-devices:
        "1g.10gb": 4

  all-balanced:
    - devices: all
      mig-enabled: true
      mig-devices: {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}

  first-only:
    - devices: [0]
      mig-enabled: true
      mig-devices: {"7g.80gb": 1}
"""
"""A MIG manager's configuration, with each form of entry that NVIDIA's default has."""


class Unit(NamedTuple):
    """What the plugin gives a container. UUIDs are those of the stand-in for NVML."""

    id: str
    uuid: str
    card: int
    slice: str | None


@dataclass
class Gpus:
    """A node's GPUs, each a list of slices, and the plugin's configuration."""

    cards: list[list[str]]
    strategy: str = "mixed"
    sharing: str = "time-slicing"
    replicas: dict[str, int] = field(default_factory=dict)
    rename: bool = False
    product: str = "NVIDIA-A100-80GB-PCIe"
    memory_mib: int = 81920
    entry: str | None = None

    def units(self):
        """By resource."""
        units = {}
        for resource, uuid, card, mig_slice in self._devices():
            replicas = self.replicas.get(resource, 1)
            ids = [f"{uuid}::{number}" for number in range(replicas)] if replicas > 1 else [uuid]
            name = f"{resource}.shared" if replicas > 1 and self.rename else resource
            units.setdefault(name, []).extend(Unit(each, uuid, card, mig_slice) for each in ids)
        return units

    def resources(self):
        return {resource: str(len(units)) for resource, units in self.units().items()}

    def labels(self):
        slices = Counter(name for card in self.cards for name in card)
        labels = self._labels_of("nvidia.com/gpu", self.product, len(self.cards), self.memory_mib)
        if all(self.cards):
            labels |= {"nvidia.com/gpu.replicas": "0", "nvidia.com/gpu.product": self.product}
        if self.strategy != "none":
            labels["nvidia.com/mig.strategy"] = self.strategy
        for name, count in slices.items() if self.strategy != "none" else ():
            labels |= self._labels_of(self._resource(name), f"{self.product}-MIG-{name}", count, 9728)
        if self.strategy == "single" and slices and (len(slices) > 1 or not all(self.cards)):
            labels |= {"nvidia.com/gpu.product": f"{self.product}-MIG-INVALID", "nvidia.com/gpu.count": "0"}
        labels["nvidia.com/mps.capable"] = "true" if self.sharing == "mps" else "false"
        labels["nvidia.com/cuda.driver-version.full"] = "570.00"
        if self.entry:
            labels |= {"nvidia.com/mig.config": self.entry, "nvidia.com/mig.config.state": "success"}
        return labels

    def read(self, name="gpu1"):
        return read_node_gpus(name, self.labels(), self.resources())

    def placed(self, card):
        """Each slice of a card, with its start."""
        by_name = {mig_slice.name: mig_slice for mig_slice in BOARDS["a100-80gb"].slices}
        if not set(self.cards[card]) <= set(by_name):
            return [(name, start) for start, name in enumerate(self.cards[card])]
        slices = [by_name[name] for name in self.cards[card]]
        return [(each.slice.name, each.start) for each in place(BOARDS["a100-80gb"], slices)]

    def _devices(self):
        for card, slices in enumerate(self.cards):
            if not slices or self.strategy == "none":
                yield "nvidia.com/gpu", f"GPU-{card}", card, None
                continue
            for name, start in self.placed(card):
                yield self._resource(name), f"MIG-{100 * card + start}", card, name

    def _resource(self, slice_name):
        return "nvidia.com/gpu" if self.strategy == "single" else f"nvidia.com/mig-{slice_name.replace('+', '.')}"

    def _labels_of(self, resource, product, count, memory_mib):
        replicas = self.replicas.get(resource, 1)
        values = {
            "product": product.replace("+", "") + ("-SHARED" if replicas > 1 and not self.rename else ""),
            "count": count,
            "memory": memory_mib,
            "replicas": replicas,
            "sharing-strategy": self.sharing if replicas > 1 else "none",
        }
        return {f"{resource}.{key}": str(value) for key, value in values.items()}


def scenario_of(profiles, gpu="a100-80gb", **keys):
    tenants = [profile if isinstance(profile, dict) else {"profile": profile} for profile in profiles]
    keys = {
        "name": "s",
        "platform": "kubernetes",
        "gpu": gpu,
        "tenants": tenants,
        "workloads": {"model": "bert"},
    } | keys
    return Scenario.model_validate(keys)
