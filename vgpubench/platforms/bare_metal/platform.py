"""One container for each tenant, held to the cores and memory that its VM would have."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from itertools import cycle, islice

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.containers import Containers
from vgpubench.hosts.host import script
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenancy import Deployment, ReadyTenant, Unreachable, tenant_name
from vgpubench.platforms.bare_metal import mig
from vgpubench.platforms.claims import claim
from vgpubench.platforms.cores import share_cores
from vgpubench.platforms.machines import Machines
from vgpubench.platforms.size import Size, fitting_size
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.files import most_vsphere_tenants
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
                tenants += self._tenants(
                    machine, mig.borrow(machine, gpus, scenario) if gpus else [], scenario, len(tenants)
                )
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
        self, machine: Containers, devices: Sequence[Device], scenario: Scenario, first: int
    ) -> list[ReadyTenant]:
        size, shares, usable = self._limits(machine, scenario)
        tenants, memory = [], f"{size.memory_gb}g"
        for place, (profile, cores) in enumerate(zip(scenario.per_host, shares, strict=True)):
            own, share = devices[place * profile.gpus : (place + 1) * profile.gpus], scenario.share(profile)
            info = Tenant(
                name=tenant_name(first + place),
                profile=profile.name,
                host=machine.docker.host.name,
                cores=len(cores),
                memory_gb=size.memory_gb,
                gpus=profile.gpus,
                share=min(len(cores) / usable / scenario.hosts, share) if scenario.on_cpu else share,
                device=own[0] if own else None,
            )
            self._machines.verify(scenario, first + place, info)
            limits = ["--cpuset-cpus", ",".join(map(str, cores)), "--memory", memory, "--memory-swap", memory]
            tenants.append(self._machines.tenant(machine, info, own, scenario.trains, limits))
        return tenants

    def _limits(self, machine: Containers, scenario: Scenario) -> tuple[Size, list[tuple[int, ...]], int]:
        facts = machine.workspace.run(script("grep MemTotal /proc/meminfo; LC_ALL=C lscpu -p=CPU,SOCKET,CORE"))
        lines = facts.check("read the cores and memory").text.splitlines()
        memory_gb = next(int(line.split()[1]) for line in lines if line.startswith("MemTotal")) >> 20
        by_core = defaultdict(list)
        for thread, _, core in (line.partition(",") for line in lines if line[:1].isdigit()):
            by_core[core].append(int(thread))
        physical, count = list(by_core.values()), len(scenario.per_host)
        usable = sum(map(len, physical))
        size = fitting_size(scenario, self._lab, len(physical), memory_gb, most_vsphere_tenants())
        if scenario.on_cpu and not (self._lab.vm.vcpus or scenario.vm.vcpus) and count <= usable:
            return Size(usable // count, max(memory_gb // count, 1)), share_cores(physical, count), usable
        if count * size.vcpus > usable:
            self._machines.progress.warn(
                f"{count} × {size.vcpus} vCPUs oversubscribe the {usable} threads of {machine.docker.host.name}."
            )
        # As ESXi does, use a second thread of a core only when every core is taken.
        threads = cycle([core[i] for i in range(max(map(len, physical))) for core in physical if i < len(core)])
        return size, [tuple(sorted(islice(threads, min(size.vcpus, usable)))) for _ in range(count)], usable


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
