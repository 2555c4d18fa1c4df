"""The checks that are made of a bare-metal machine, and not of a VM."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.tenants import Unreachable
from vgpubench.platforms.bare_metal.limits import Capacity, limits_of, read_capacity
from vgpubench.platforms.cores import threads_of
from vgpubench.platforms.devices import gpus_of_tenant
from vgpubench.platforms.host_checks import board_check, governor_check, numa_check
from vgpubench.platforms.host_facts import HostSettings, read_host_settings
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.records import HostFacts
from vgpubench.spec.files import all_scenarios
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario


class PlacementCheck:
    """Tells, around each measurement, whether a machine's GPUs still have the MIG instances that they have now."""

    def __init__(
        self, machine: DockerHost, gpus: Sequence[GpuState], gpu_access: AbstractContextManager[object]
    ) -> None:
        self._machine = machine
        self._gpu_access = gpu_access
        self._uuids = [gpu.mig.uuid for gpu in gpus]
        self._planned = self._listing()

    def check(self) -> Check:
        try:
            current = self._listing()
        except Unreachable as error:
            return Check(name="placement", outcome="unverified", detail=str(error))
        if not self._planned:
            return Check(name="placement", outcome="unverified", detail="`nvidia-smi -L` does not list the GPU")
        return Check.that("placement", current == self._planned, "the GPU's MIG instances have changed", "as planned")

    def _listing(self) -> list[str]:
        """The lines of `nvidia-smi -L` for our GPUs. A GPU's slices follow its own line."""
        with self._gpu_access:
            listing = self._machine.workspace.run(["nvidia-smi", "-L"])
        lines = []
        is_ours = False
        for line in listing.text.splitlines():
            if line.startswith("GPU"):
                is_ours = any(uuid in line for uuid in self._uuids)
            if is_ours:
                lines.append(line)
        return lines


def settings_checks(machine: DockerHost, gpus: Sequence[GpuState], lab: Lab) -> Iterator[Check]:
    """What `doctor` says of the CPU governor, the boards and NUMA. `gpus` are those that scenarios may use."""
    host = machine.docker.host
    capacity = read_capacity(machine.workspace)
    settings = read_host_settings(host)
    yield governor_check(host.name, settings.facts(threads_of(capacity.cores), None))

    cards = {gpu.device.name: gpu.device for gpu in gpus}
    for card in cards.values():
        yield board_check(host.name, card)

    free_gpus = [gpu for gpu in gpus if not gpu.processes]
    facts_by_scenario = {}
    for scenario in all_scenarios():
        gpus_on_each_host = (scenario.gpus or 0) // scenario.hosts
        if scenario.platform == "bare-metal" and 0 < gpus_on_each_host <= len(free_gpus):
            facts_by_scenario[scenario.name] = _facts_of_tenants(scenario, free_gpus, lab, capacity, settings)
    if facts_by_scenario:
        yield numa_check(host.name, facts_by_scenario)


def _facts_of_tenants(
    scenario: Scenario, gpus: Sequence[GpuState], lab: Lab, capacity: Capacity, settings: HostSettings
) -> list[HostFacts]:
    """The facts that a run would record."""
    profile = scenario.profiles[0]
    facts = []
    for position, threads in enumerate(limits_of(scenario, lab, capacity).cores):
        gpu = gpus_of_tenant(gpus, profile, position)[0]
        facts.append(settings.facts(threads, gpu.address))
    return facts
