"""Turns GPUs that a scenario has taken into its tenants, and undoes the changes to them afterwards."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.mps import ContainerMpsDaemon
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.platforms.bare_metal import mig
from vgpubench.platforms.bare_metal.checks import PlacementCheck
from vgpubench.platforms.bare_metal.limits import limits_of, read_capacity
from vgpubench.platforms.cores import Cores
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.platforms.machine_setup import MachineSetup
from vgpubench.platforms.shared_gpu import refuse_unfit_gpu
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab, hardware_of
from vgpubench.spec.scenario import Scenario

FreeGpus = dict[DockerHost, list[GpuState]]
"""A scenario's machines, each with the GPUs that the scenario takes there."""

_ANY_TIME = nullcontext()


class Deployer:
    """Makes tenants on machines that are set up and held."""

    def __init__(self, lab: Lab, progress: Progress, machine_setup: MachineSetup) -> None:
        self._lab = lab
        self._progress = progress
        self._machine_setup = machine_setup

    @contextmanager
    def deployed(
        self,
        free_gpus: FreeGpus,
        scenario: Scenario,
        software: Software,
        gpu_access: AbstractContextManager[object] = _ANY_TIME,
        own_cores: Cores | None = None,
    ) -> Iterator[Deployment]:
        """Make tenants on these GPUs. A lane has `own_cores`, and touches the GPUs later only under `gpu_access`."""
        with ExitStack() as changes:
            tenants: list[ReadyTenant] = []
            placements = []
            daemons = []
            for machine, gpus in free_gpus.items():
                changes.callback(self._restore_mig, machine, gpus, gpu_access)
                shares = mig.share_out(machine, gpus, scenario)
                daemon = _prepare_sharing(machine, shares, scenario, changes)
                if daemon is not None:
                    daemons.append(daemon)
                tenants += self._tenants(machine, shares, scenario, software, own_cores, len(tenants), daemon)
                if gpus:
                    placements.append(PlacementCheck(machine, gpus, gpu_access))

            def check_placements() -> list[Check]:
                return [placement.check() for placement in placements]

            def checks_before() -> list[Check]:
                for daemon in daemons:
                    daemon.ensure_running()
                return check_placements()

            yield Deployment(
                tuple(tenants),
                hardware_of(scenario, self._lab),
                checks_before=checks_before,
                checks_after=lambda timed_s: check_placements(),
            )

    def _tenants(
        self,
        machine: DockerHost,
        shares: Sequence[mig.GpuShare],
        scenario: Scenario,
        software: Software,
        own_cores: Cores | None,
        first_position: int,
        mps: ContainerMpsDaemon | None,
    ) -> list[ReadyTenant]:
        """One machine's tenants. `first_position` is that of the first of them among all the scenario's."""
        host = machine.docker.host
        capacity = read_capacity(machine.workspace)
        limits = limits_of(scenario, self._lab, capacity, own_cores)
        if len(shares) * limits.size.vcpus > capacity.threads:
            vcpus = f"{len(shares)} × {limits.size.vcpus} vCPUs"
            self._progress.warn(f"{vcpus} oversubscribe the {capacity.threads} threads of {host.name}.")
        settings = machine.workspace.patiently(lambda: read_host_settings(host))
        memory = f"{limits.size.memory_gb}g"

        tenants = []
        for position, (share, threads) in enumerate(zip(shares, limits.cores, strict=True), first_position):
            fraction = share.fraction
            if scenario.on_cpu:
                part_of_its_cores = share.profile.sharing.compute_share if share.profile.sharing else 1
                fraction = min(fraction, part_of_its_cores * len(threads) / capacity.threads / scenario.hosts)
            info = Tenant(
                name=tenant_name(position),
                profile=share.profile.name,
                host=host.name,
                cores=len(threads),
                memory_gb=limits.size.memory_gb,
                gpus=share.profile.gpus,
                share=fraction,
                device=next(iter(share.devices), None),
                host_facts=settings.facts(threads, share.gpu_address),
                sharing=share.profile.sharing,
            )
            self._machine_setup.verify(info, scenario.profiles[position], scenario, software)
            options = ["--cpuset-cpus", ",".join(map(str, threads)), "--memory", memory, "--memory-swap", memory]
            tenants.append(self._machine_setup.ready_tenant(machine, info, share.devices, software, options, mps))
        return tenants

    def _restore_mig(
        self, machine: DockerHost, gpus: Sequence[GpuState], gpu_access: AbstractContextManager[object]
    ) -> None:
        try:
            with gpu_access:
                mig.restore(machine, only=gpus)
        except VgpubenchError as error:
            self._progress.warn(f"{error} `vgpubench teardown` restores the earlier MIG state.")


def _prepare_sharing(
    machine: DockerHost, shares: Sequence[mig.GpuShare], scenario: Scenario, changes: ExitStack
) -> ContainerMpsDaemon | None:
    """Make sure that the tenants can share their GPU or slice. Under MPS, start a daemon that ends with `changes`."""
    mode = scenario.sharing
    if mode is None or scenario.on_cpu:
        return None
    (device,) = shares[0].devices
    machine.workspace.patiently(lambda: refuse_unfit_gpu(machine.docker.host, device, mode))
    if mode != "mps":
        return None
    daemon = changes.enter_context(closing(ContainerMpsDaemon(device, machine, clients=len(shares))))
    daemon.ensure_running()
    return daemon
