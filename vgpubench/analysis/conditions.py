"""A result's conditions: what must be equal before repeats are averaged, and be stated when results are divided."""

import re
from collections.abc import Collection, Mapping, Sequence

from vgpubench.gpus.boards import board_of_card
from vgpubench.gpus.names import is_same_card
from vgpubench.kinds.reader import BOUND, reader_of, shared_value
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import BEST_EFFORT, HostFacts, JobRecord, Measurement, Origin, Tenant

_DECISIVE_FOR_ALL = ("hardware", "cores", "ruleset", BOUND, "precision", "weights", "data", "board", "card")
_DECISIVE_FOR_IMPORTS = ("submitter", "division", "server", "harness")
DECISIVE = frozenset((*_DECISIVE_FOR_ALL, *_DECISIVE_FOR_IMPORTS, "isolation load"))
"""Results that differ in these are divided only when the user names the baseline. Other differences are stated."""

SCHEDULER = "vGPU scheduler"
HOST_CONDITIONS = ("ESXi", SCHEDULER, "power policy", "NUMA")
"""The conditions that come from the tenants' physical hosts. They cannot always be read."""

_HOST_FACT_TITLES = {
    "esxi_build": "ESXi",
    "vgpu_scheduler": SCHEDULER,
    "power_policy": "power policy",
    "tenant_numa_nodes": "tenants' NUMA nodes",
    "gpu_numa_node": "GPU's NUMA node",
}
_FULL_SPEED = ("performance", "high performance", "static")
"""Linux's governor, then ESXi's name and short name, for the policy that never slows a core to save power."""

_NOT_OF_THE_SERVER = re.compile(
    r"\b(vmware|vsphere|esxi|kvm|hyper-v|vgpu)\b( *v?[0-9]{1,2}(\.[0-9]+)*[a-z]?( *(u|update) *[0-9][a-z]?)?\b)?"
    r"|\b(virtuali[sz]ed|virtual machine|vm|bare[ -]?metal|on|with|emc)\b"
)
"""In a server's name: a hypervisor with its version, the words that go with one, and the EMC of Dell EMC."""

_SYSTEM_FILE_KEYS = {
    "software": "framework",
    "processor": "host_processor_model_name",
    "cores per processor": "host_processor_core_count",
    "host memory": "host_memory_capacity",
    "operating system": "operating_system",
}
"""The conditions that are taken as they stand in an MLPerf system file, each with its key there."""


def conditions_of(measurement: Measurement, jobs: Sequence[JobRecord]) -> dict[str, str]:
    """The conditions under which these jobs of one workload ran. One that could not be read is left out."""
    workload = jobs[0].workload
    reader = reader_of(measurement.kind)
    conditions = {
        "hardware": measurement.hardware,
        "cores": shared_value(_usable_cores(tenant) for tenant in measurement.tenants),
        "ruleset": measurement.ruleset,
        "precision": workload.precision,
        "weights": workload.weights[:12] if workload.weights else None,
        "data": workload.dataset,
        "board": _board_name(measurement),
        **_device_conditions(measurement.tenants),
        "tenant size": shared_value(_size(tenant) for tenant in measurement.tenants),
        "provider": shared_value(job.provider for job in jobs),
        **reader.conditions(measurement, jobs),
        **_host_conditions(measurement.tenants),
        **_hold_conditions(jobs[0]),
    }
    if measurement.origin is None:
        conditions.update(reader.settings(jobs))
    else:
        conditions.update(_published_conditions(measurement.origin, measurement.scenario.name))
    return {name: value for name, value in conditions.items() if value}


def differences(ours: Mapping[str, str], theirs: Mapping[str, str]) -> dict[str, str]:
    """By name, each condition that both sides know and that differs, in words."""
    differing = {}
    for name, value in ours.items():
        if name in theirs and not _is_same(name, value, theirs[name]):
            differing[name] = f"{name} ({value} against {theirs[name]})"
    return differing


def _is_same(name: str, value: str, other_value: str) -> bool:
    """Whether two values of a condition are equal. Submitters spell a card and a server anew for their VMs."""
    if value == other_value:
        return True
    if name == "card":
        return is_same_card(value, other_value)
    if name == "server":
        return _server_model(value) == _server_model(other_value)
    return False


def _server_model(name: str) -> str:
    """The letters and digits of a server's name, without its hypervisor."""
    return re.sub(r"[\W_]", "", _NOT_OF_THE_SERVER.sub("", name.lower()))


def host_details(tenants: Sequence[Tenant]) -> dict[str, str | None]:
    """What is shown but never compared: the nodes' numbers, which mean nothing between hosts, and what was not read."""
    tenant_nodes: set[int] = set()
    gpu_nodes = set()
    unread = []
    for host in _hosts(tenants):
        tenant_nodes.update(host.tenant_numa_nodes or ())
        if host.gpu_numa_node is not None:
            gpu_nodes.add(host.gpu_numa_node)
        for fact, reason in host.missing.items():
            unread.append(f"{_HOST_FACT_TITLES.get(fact, fact)} ({reason})")
    return {
        _HOST_FACT_TITLES["tenant_numa_nodes"]: ", ".join(map(str, sorted(tenant_nodes))),
        _HOST_FACT_TITLES["gpu_numa_node"]: ", ".join(map(str, sorted(gpu_nodes))),
        "not known": shared_value(unread),
    }


def _hold_conditions(job: JobRecord) -> dict[str, str]:
    """At which load an isolation test held its tenant."""
    if job.hold is None or job.rate is None:
        return {}
    return {"isolation load": f"{job.hold.load_percent:g}% of the Server rate", "held rate": f"{job.rate.qps:.4g}/s"}


def scheduling_of(tenants: Sequence[Tenant]) -> str | None:
    """The policy by which these vGPUs took turns. None if it does not apply or could not be read."""
    return shared_value(host.scheduling for host in _hosts(tenants))


def usual_scheduling(policies: Collection[str]) -> str:
    """The one of these policies that the others are compared with: best effort, or else the first by name."""
    return BEST_EFFORT if BEST_EFFORT in policies else min(policies)


def _usable_cores(tenant: Tenant) -> str | None:
    """How many cores there were to share, if the tenant is a share of them."""
    if tenant.profile == "cpu" and tenant.cores and tenant.share:
        part_of_its_cores = tenant.sharing.compute_share if tenant.sharing else 1
        return f"{tenant.cores * part_of_its_cores / tenant.share:.0f}"
    return None


def _size(tenant: Tenant) -> str | None:
    if tenant.profile != "cpu" and tenant.memory_gb:
        return f"{tenant.cores} vCPUs, {tenant.memory_gb} GB"
    return None


def _board_name(measurement: Measurement) -> str | None:
    """The board that the scenario named, or else the one found: the catalogue's name for it, or its own."""
    if measurement.scenario.gpu or measurement.origin:
        return measurement.scenario.gpu
    names = []
    for tenant in measurement.tenants:
        card = tenant.device
        if card and card.kind == "gpu":
            board = board_of_card(card.pci_id, card.name)
            names.append(board.name if board else card.name)
    return shared_value(names)


def _device_conditions(tenants: Sequence[Tenant]) -> dict[str, str | None]:
    devices = [tenant.device for tenant in tenants if tenant.device]
    power_limits = [f"{device.power_limit_w:g} W" for device in devices if device.power_limit_w]
    ecc_modes = ["on" if device.ecc else "off" for device in devices if device.ecc is not None]
    return {
        "card": shared_value(_card(device) for device in devices),
        "driver": shared_value(device.driver for device in devices),
        "power limit": shared_value(power_limits),
        "ECC": shared_value(ecc_modes),
    }


def _card(device: Device) -> str | None:
    """What tells one model of card from another. A guest's name for its device does not: it is the vGPU type's."""
    if device.pci_id:
        return f"PCI id {device.pci_id:04X}"
    return None if device.virtual else device.name


def _hosts(tenants: Sequence[Tenant]) -> list[HostFacts]:
    return [tenant.host_facts for tenant in tenants if tenant.host_facts]


def _host_conditions(tenants: Sequence[Tenant]) -> dict[str, str | None]:
    hosts = _hosts(tenants)
    return {
        "ESXi": shared_value(host.esxi_build for host in hosts),
        SCHEDULER: scheduling_of(tenants),
        "power policy": shared_value(_power_policy(host) for host in hosts),
        "NUMA": _locality(hosts),
    }


def _power_policy(host: HostFacts) -> str | None:
    """The policy's name. Full speed has one name on Linux and ESXi; their other policies work differently."""
    if host.power_policy is None:
        return None
    policy = host.power_policy.lower()
    return "high performance" if policy in _FULL_SPEED else policy


def _locality(hosts: Sequence[HostFacts]) -> str | None:
    """Where the tenants run, taken together. It holds no count, so that one tenant compares with seven."""
    beside_the_gpu: set[bool] = set()
    for host in hosts:
        if host.gpu_numa_node is None or not host.tenant_numa_nodes:
            return None
        beside_the_gpu.update(node == host.gpu_numa_node for node in host.tenant_numa_nodes)
    if not beside_the_gpu:
        return None
    if all(beside_the_gpu):
        return "on the GPU's node"
    if any(beside_the_gpu):
        return "partly away from the GPU's node"
    return "away from the GPU's node"


def _published_conditions(origin: Origin, scenario_name: str) -> dict[str, str | None]:
    """What an imported result's folder and system file say."""
    system = origin.system
    system_name = system.get("system_name", "")
    server = system_name.partition("(")[0].strip()
    names = f"{scenario_name} {system_name}".lower()
    harnesses = [harness for harness in ("Triton", "MaxQ") if harness.lower() in names]
    driver = re.search(r"driver:? ([0-9.]*[0-9])", system.get("other_software_stack", ""), re.IGNORECASE)
    conditions = {
        "submitter": origin.submitter,
        "division": origin.division,
        "server": server or scenario_name,
        "harness": " and ".join(harnesses) or "plain",
        "driver": driver[1] if driver else None,
    }
    for name, key in _SYSTEM_FILE_KEYS.items():
        conditions[name] = system.get(key)
    return conditions
