"""What `doctor` learns from vCenter alone: which scenarios can be provisioned, and which host settings cost speed."""

from collections import defaultdict
from collections.abc import Sequence

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.vsphere import host_facts
from vgpubench.platforms.vsphere.planning.gpu_choice import Unsuitable, nvlink_checks
from vgpubench.platforms.vsphere.planning.placement import physical_gpus_of
from vgpubench.platforms.vsphere.planning.plan import HostPlan
from vgpubench.platforms.vsphere.planning.vgpu_types import AI_ENTERPRISE_MEND, MIG_MODE, offers_only_graphics_types
from vgpubench.platforms.vsphere.pool import Pool
from vgpubench.platforms.vsphere.privileges import privilege_checks
from vgpubench.platforms.vsphere.session import Session
from vgpubench.platforms.vsphere.state import SHARED_DIRECT, EsxiHost, PhysicalGpu, VmState
from vgpubench.schema.base import Check
from vgpubench.schema.records import BEST_EFFORT
from vgpubench.spec.scenario import Scenario

IMAGE_WARNING = (
    "If vSphere Lifecycle Manager manages the host with an image, its next remediation removes a driver that the "
    "image lacks. Add NVIDIA's two components to the image."
)


def vsphere_checks(pool: Pool, scenarios: Sequence[Scenario]) -> list[Check]:
    """Plan every scenario, and check our privileges and the hosts. It changes nothing.

    Each finding of the plans is reported once, with the names of the scenarios that it concerns.
    """
    inventory = pool.inventory()
    all_plans = []
    hostable_names = []
    names_by_finding: dict[Check, list[str]] = defaultdict(list)
    for scenario in scenarios:
        try:
            plans = pool.plans(scenario, inventory)
        except Unsuitable as reason:
            findings = [Check(name="vSphere", outcome="warn", detail=str(reason))]
        except VgpubenchError as error:
            findings = [Check(name="vSphere", outcome="fail", detail=str(error))]
        else:
            all_plans += plans
            findings = _findings(plans)
            if all(finding.outcome != "fail" for finding in findings):
                hostable_names.append(scenario.name)
        for finding in findings:
            names_by_finding[finding].append(scenario.name)

    checks = [Check(name="vSphere", outcome="pass", detail=f"logged in to {pool.session.content.about.fullName}")]
    checks += privilege_checks(pool.session, pool.config, inventory, all_plans)
    for host in inventory.hosts:
        checks += _host_checks(pool.session, host, pool.running_members(inventory))
    for finding, names in names_by_finding.items():
        checks.append(finding.model_copy(update={"detail": f"{finding.detail} [{', '.join(names)}]"}))
    if scenarios:
        hostable = f"can provision {', '.join(hostable_names)}"
        checks.append(Check.that("vSphere", bool(hostable_names), "no scenario can be provisioned", hostable))
    return checks


def _findings(plans: Sequence[HostPlan]) -> list[Check]:
    """Those of the plans' checks that did not pass."""
    checks: list[Check] = []
    for plan in plans:
        checks += plan.checks
        checks += nvlink_checks(plan.choice)
    return [check for check in checks if check.outcome != "pass"]


def _host_checks(session: Session, host: EsxiHost, running_vms: Sequence[VmState]) -> list[Check]:
    """Check a host's driver and settings. `running_vms` are those of our pool, on any host."""
    checks = []
    if host.build:
        checks.append(Check(name=f"{host.name}, ESXi", outcome="pass", detail=host.build))
    checks += _driver_checks(host)
    checks.append(_power_check(host))
    for gpu in host.gpus:
        if gpu.graphics_type == SHARED_DIRECT and gpu.vgpu_mode != MIG_MODE:
            checks.append(_scheduler_check(session, host, gpu))
    for vm in running_vms:
        if vm.host == host.ref and vm.gpus:
            checks.append(_numa_check(vm, host))
    return checks


def _driver_checks(host: EsxiHost) -> list[Check]:
    """Warnings if the host has the wrong driver, or may lose the one that it has."""
    name = f"{host.name}, driver"
    checks = []
    if offers_only_graphics_types(host):
        detail = f"the host offers only Q, B and A types. {AI_ENTERPRISE_MEND}"
        checks.append(Check(name=name, outcome="warn", detail=detail))
    if host.is_image_managed and host.shared_gpus:
        detail = f"the host is managed with an image. {IMAGE_WARNING}"
        checks.append(Check(name=name, outcome="warn", detail=detail))
    return checks


def _power_check(host: EsxiHost) -> Check:
    name = f"{host.name}, power policy"
    policy = host_facts.power_policy(host)
    if policy is None:
        detail = f"{host_facts.NO_POWER_POLICY}. Check that the firmware is set for performance."
        return Check(name=name, outcome="unverified", detail=detail)
    if policy == host_facts.HIGH_PERFORMANCE:
        return Check(name=name, outcome="pass", detail=policy)
    detail = (
        f"{policy} lets cores slow down and sleep, which adds latency. Choose {host_facts.HIGH_PERFORMANCE} under "
        "Configure > Hardware > Overview > Power Management."
    )
    return Check(name=name, outcome="warn", detail=detail)


def _scheduler_check(session: Session, host: EsxiHost, gpu: PhysicalGpu) -> Check:
    name = f"{host.name}, vGPU scheduler of {gpu.address}"
    scheduler = host_facts.read_scheduler(session, host, gpu.address)
    if scheduler.policy is None:
        return Check(name=name, outcome="unverified", detail=scheduler.unknown_because)
    if scheduler.policy == BEST_EFFORT:
        return Check(name=name, outcome="pass", detail=scheduler.policy)
    detail = (
        f"{scheduler.policy} keeps a time-sliced vGPU from using the turns that others leave. Unless that is what "
        "you want to measure, remove RmPVMRL from the options of the nvidia module, and reboot the host."
    )
    return Check(name=name, outcome="warn", detail=detail)


def _numa_check(vm: VmState, host: EsxiHost) -> Check:
    """Whether a running VM is on the NUMA node of its GPU."""
    name = f"{vm.name}, NUMA"
    gpu_nodes = host_facts.nodes_of_gpus(physical_gpus_of(vm, host))
    if not gpu_nodes:
        return Check(name=name, outcome="unverified", detail="the host does not say which node the VM's GPU is on")
    gpu_node_list = ",".join(map(str, gpu_nodes))
    mend = f'`vm: {{settings: {{{host_facts.NODE_AFFINITY}: "{gpu_node_list}"}}}}` in the scenario binds it there.'
    vm_nodes = host_facts.nodes_of_vm(vm, host)
    if vm_nodes is None:
        detail = f"ESXi may run the VM on any node, and its GPU is on node {gpu_node_list}. {mend}"
        return Check(name=name, outcome="unverified", detail=detail)
    if set(vm_nodes) <= set(gpu_nodes):
        return Check(name=name, outcome="pass", detail=f"on node {gpu_node_list}, with its GPU")
    vm_node_list = ",".join(map(str, vm_nodes))
    detail = (
        f"the VM runs on node {vm_node_list} and its GPU is on node {gpu_node_list}, so its data crosses between "
        f"nodes. {mend}"
    )
    return Check(name=name, outcome="warn", detail=detail)
