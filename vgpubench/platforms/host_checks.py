"""What `doctor` says of a Linux machine's settings and cards. Pure."""

from collections.abc import Mapping, Sequence

from vgpubench.gpus.boards import board_of_card, how_to_name
from vgpubench.schema.base import Check
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import HostFacts
from vgpubench.wording import listed


def governor_check(machine: str, facts: HostFacts) -> Check:
    """Whether the cores run at full speed."""
    name = f"{machine}, CPU governor"
    if facts.power_policy is None:
        return Check(name=name, outcome="unverified", detail=facts.missing["power_policy"])
    if facts.power_policy == "performance":
        return Check(name=name, outcome="pass", detail=facts.power_policy)
    mend = "Run `cpupower frequency-set -g performance` there as root."
    return Check(name=name, outcome="warn", detail=f"is {facts.power_policy}, which costs speed. {mend}")


def numa_check(machine: str, tenants: Mapping[str, Sequence[HostFacts]]) -> Check:
    """Whether tenants run beside their GPU. `tenants` gives, by a scenario's name, the facts of each of its tenants."""
    name = f"{machine}, NUMA"
    gpu_nodes = set()
    away = []
    for scenario, found in tenants.items():
        for facts in found:
            unread = facts.missing.get("gpu_numa_node") or facts.missing.get("tenant_numa_nodes")
            if unread:
                return Check(name=name, outcome="unverified", detail=unread)
            gpu_nodes.add(str(facts.gpu_numa_node))
            if facts.tenant_numa_nodes != (facts.gpu_numa_node,):
                away.append(scenario)
    node = " or ".join(sorted(gpu_nodes))
    if not away:
        return Check(name=name, outcome="pass", detail=f"every tenant runs on the GPU's node, {node}")
    cause = f"tenants of {listed(away, 4)} get cores away from the GPU's node, {node}, which costs speed."
    mend = "Tenants take the lowest-numbered cores: choose a GPU on their node, or give them fewer."
    return Check(name=name, outcome="warn", detail=f"{cause} {mend}")


def board_check(machine: str, card: Device) -> Check:
    """Whether the card is in the catalogue, and how a scenario names it."""
    name = f"{machine}, board"
    board = board_of_card(card.pci_id, card.name)
    if board is None:
        return Check(name=name, outcome="warn", detail=how_to_name(card.pci_id, card.name))
    return Check(name=name, outcome="pass", detail=f"the {card.name} is `gpu: {board.name}`")
