"""One container for each tenant, held to the cores and memory that its VM would have."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.containers import Containers
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenants import Deployment, ReadyTenant, Unreachable, tenant_name
from vgpubench.platforms.bare_metal import mig
from vgpubench.platforms.bare_metal.limits import limits_of, read_capacity
from vgpubench.platforms.claims import claim
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.platforms.machines import Machines
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Machine
from vgpubench.spec.scenario import Scenario

_FIRST_CONTACT_S = 10


class BareMetalPlatform:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._lab = machines.lab

    def obstacle(self, scenario: Scenario) -> str | None:
        if not (listed := len(self._lab.bare_metal)):
            return "the lab file names no `bare_metal` machine"
        return (
            f"it needs {scenario.hosts} `bare_metal` machines, and the lab has {listed}"
            if listed < scenario.hosts
            else None
        )

    @contextmanager
    def connected(self, machine: Machine, claimed: bool = False) -> Iterator[Containers]:
        host = SshHost(machine.address, self._lab.ssh, machine)
        with claim(machine.address) if claimed else nullcontext(), closing(host):
            yield self._machines.reach(host, _FIRST_CONTACT_S)

    @contextmanager
    def provisioned(self, scenario: Scenario) -> Iterator[dict[Containers, list[GpuState]]]:
        """The first of the lab's machines that answer and have the GPUs free, as many as the scenario has hosts."""
        if reason := self.obstacle(scenario):
            raise InputError(f"Cannot provision {scenario.name}: {reason}.")
        refusals, found = [], {}
        with ExitStack() as held:
            for listed in self._lab.bare_metal:
                with ExitStack() as attempt:
                    try:
                        machine = attempt.enter_context(self.connected(listed, claimed=True))
                    except Unreachable as refusal:
                        refusals.append(str(refusal))
                        continue
                    self._machines.set_up([machine], scenario)
                    try:
                        mig.restore(machine)
                        found[machine] = [] if scenario.on_cpu else mig.free_gpus(machine, scenario, listed.gpu_address)
                    except VgpubenchError as refusal:
                        refusals.append(str(refusal))
                        continue
                    held.push(attempt.pop_all())
                if len(found) == scenario.hosts:
                    for reason in refusals:
                        self._machines.progress.warn(f"a machine is passed over: {reason}")
                    self._machines.set_up_network(list(found), scenario)
                    yield found
                    return
        raise VgpubenchError("\n".join(refusals))

    @contextmanager
    def deploy(self, scenario: Scenario) -> Iterator[Deployment]:
        with self.provisioned(scenario) as found, ExitStack() as borrowed:
            tenants: list[ReadyTenant] = []
            watches = []
            for machine, gpus in found.items():
                borrowed.callback(self._give_back, machine)
                loans = mig.borrow(machine, gpus, scenario)
                tenants += self._tenants(machine, loans, scenario, len(tenants))
                uuids = [gpu.mig.uuid for gpu in gpus]
                watches.append((machine, uuids, _arrangement(machine, uuids)))

            def inspect(_: float | None) -> list[Check]:
                return [check for watch in watches for check in _inspect(*watch)]

            yield Deployment(tuple(tenants), self._machines.hardware(scenario), inspect)

    def _give_back(self, machine: Containers) -> None:
        try:
            mig.restore(machine)
        except VgpubenchError as error:
            self._machines.progress.warn(f"{error} `vgpubench teardown` restores the earlier MIG state.")

    def _tenants(
        self, machine: Containers, loans: Sequence[mig.Loan], scenario: Scenario, first: int
    ) -> list[ReadyTenant]:
        host = machine.docker.host
        capacity = read_capacity(machine.workspace)
        limits = limits_of(scenario, self._lab, capacity)
        if len(loans) * limits.size.vcpus > capacity.threads:
            self._machines.progress.warn(
                f"{len(loans)} × {limits.size.vcpus} vCPUs oversubscribe the {capacity.threads} threads of {host.name}."
            )
        settings = machine.workspace.patiently(lambda: read_host_settings(host))
        memory = f"{limits.size.memory_gb}g"
        tenants = []
        for position, (loan, cores) in enumerate(zip(loans, limits.cores, strict=True), start=first):
            share = loan.share
            if scenario.on_cpu:
                share = min(share, len(cores) / capacity.threads / scenario.hosts)
            info = Tenant(
                name=tenant_name(position),
                profile=loan.profile.name,
                host=host.name,
                cores=len(cores),
                memory_gb=limits.size.memory_gb,
                gpus=loan.profile.gpus,
                share=share,
                device=loan.devices[0] if loan.devices else None,
                host_facts=settings.facts(cores, loan.gpu_address),
            )
            self._machines.verify(scenario, position, info)
            options = ["--cpuset-cpus", ",".join(map(str, cores)), "--memory", memory, "--memory-swap", memory]
            tenants.append(self._machines.tenant(machine, info, loan.devices, scenario.is_distributed, options))
        return tenants


def _arrangement(machine: Containers, uuids: Sequence[str]) -> list[str]:
    """The lines of `nvidia-smi -L` for these GPUs and their slices."""
    lines, ours = [], False
    for line in machine.workspace.run(["nvidia-smi", "-L"]).text.splitlines() if uuids else ():
        ours = any(uuid in line for uuid in uuids) if line.startswith("GPU") else ours
        lines += [line] * ours
    return lines


def _inspect(machine: Containers, uuids: Sequence[str], planned: list[str]) -> list[Check]:
    if not uuids:
        return []
    try:
        now = _arrangement(machine, uuids)
    except Unreachable as error:
        return [Check(name="placement", outcome="unverified", detail=str(error))]
    if not planned:
        return [Check(name="placement", outcome="unverified", detail="`nvidia-smi -L` does not list the GPU")]
    return [Check.that("placement", now == planned, "the GPU's MIG instances have changed", "as planned")]
