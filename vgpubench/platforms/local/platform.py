"""Tenants on this computer: sets of cores, or its own GPUs."""

import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

import psutil

from vgpubench.agent.devices import this_cpu
from vgpubench.gpus.boards import board_of_card, how_to_name
from vgpubench.gpus.software import DRIVER_FOR_CUDA, newest_cuda
from vgpubench.hosts.host import ThisComputer
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.mps import LocalMpsDaemon, abandoned_processes, end_processes
from vgpubench.hosts.places import Place
from vgpubench.hosts.sites import THIS_COMPUTER, one_tenant_scenario
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.hosts.this_computer import LocalGpu, usable_cores, visible_gpus
from vgpubench.platforms.claims import SharedClaim, claim
from vgpubench.platforms.cores import Cores, cores_of_tenants, threads_of
from vgpubench.platforms.devices import gpus_of_tenant
from vgpubench.platforms.host_checks import governor_check, numa_check
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.platforms.instructions import process_instructions
from vgpubench.platforms.interface import FoundHardware, OpenSite, Platform, SmokeTest, Teardown
from vgpubench.platforms.local.places import CORES, LocalPlace, local_places
from vgpubench.platforms.local.site import NO_GPU, LocalSite
from vgpubench.platforms.machine_checks import until_first_error
from vgpubench.platforms.shared_gpu import refuse_unfit_gpu, shared_gpu_setup
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.control import Runtime
from vgpubench.schema.instructions import Instruction
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab, hardware_of, uses_gpu
from vgpubench.spec.scenario import Scenario


class LocalPlatform(Platform):
    """Runs each tenant as a process of this computer, with its software in the user's cache."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        # Every local run needs the cores, so runs take turns on them. A GPU that is taken is refused.
        self._cores = SharedClaim(CORES, waiting=progress)

    def obstacle(self, scenario: Scenario, software: Software) -> str | None:
        return software.local_obstacle() or _gpus_obstacle(scenario, software) or _cores_obstacle(scenario)

    def places(self, scenarios: Sequence[Scenario], parallel: int | None) -> Mapping[str, Sequence[Place]]:
        gpus = visible_gpus() if any(scenario.gpus for scenario in scenarios) else []
        return local_places(scenarios, gpus, usable_cores(), socket.gethostname(), parallel)

    def deploy(self, scenario: Scenario, software: Software) -> AbstractContextManager[Deployment]:
        return self._deployed(scenario, software, _gpus_of(scenario), usable_cores())

    def deploy_at(self, scenario: Scenario, software: Software, place: Place) -> AbstractContextManager[Deployment]:
        assert isinstance(place, LocalPlace)
        return self._deployed(scenario, software, [place.gpu], place.cores)

    @contextmanager
    def _deployed(
        self, scenario: Scenario, software: Software, gpus: Sequence[LocalGpu], cores: Cores
    ) -> Iterator[Deployment]:
        runtime = software.install_locally()
        with ExitStack() as claims:
            for gpu in gpus:
                claims.enter_context(claim(f"the GPU {gpu.uuid}"))
            claims.enter_context(self._cores.held())
            daemon = _prepare_gpu(scenario, gpus, claims)

            def checks_before() -> list[Check]:
                if daemon is not None:
                    daemon.ensure_running()
                return []

            tenants = self._tenants(scenario, runtime, gpus, cores, daemon)
            yield Deployment(tenants, hardware_of(scenario, self.lab), checks_before)

    def plan(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        return [f"{scenario.name} runs on this computer, and needs no provisioning."]

    def might_host(self, scenario: Scenario, software: Software) -> bool:
        return self.obstacle(scenario, software) is None

    def fetch(self, software: Software) -> None:
        software.install_locally()

    def find_hardware(self) -> list[FoundHardware]:
        gpus = visible_gpus()
        if gpus:
            return [FoundHardware.gpu(gpus[0].name, board_of_card(gpus[0].pci_id, gpus[0].name))]
        cores = len(usable_cores())
        return [FoundHardware(f"this computer's {cores} cores", cores=cores)]

    @classmethod
    def instructions(cls, scenario: Scenario) -> list[Instruction]:
        return process_instructions(scenario)

    def status(self) -> Iterator[str]:
        if self.lab.is_this_computer:
            yield "The lab is this computer, where nothing is provisioned."
        yield from _leftover_lines(abandoned_processes())

    def teardown(self, image: ImageRecipe) -> AbstractContextManager[Teardown]:
        leftovers = abandoned_processes()
        return nullcontext(Teardown(_leftover_lines(leftovers), remove=lambda: end_processes(leftovers)))

    def doctor(self, find_scenarios: Callable[[], Sequence[Scenario]], smoke_test: SmokeTest) -> Iterator[Check]:
        if self.lab.is_this_computer:
            yield from until_first_error(THIS_COMPUTER, self._checks(smoke_test))

    def self_test_sites(self) -> Mapping[str, OpenSite]:
        if not self.lab.is_this_computer:
            return {}
        return {THIS_COMPUTER: lambda: nullcontext(LocalSite(self))}

    def _tenants(
        self, scenario: Scenario, runtime: Runtime, gpus: Sequence[LocalGpu], cores: Cores, mps: LocalMpsDaemon | None
    ) -> tuple[ReadyTenant, ...]:
        profiles = scenario.profiles
        shares = cores_of_tenants(cores, profiles)
        settings = read_host_settings(ThisComputer())
        tenants = []
        for position, profile in enumerate(profiles):
            threads = shares[position]
            own_gpus = gpus_of_tenant(gpus, profile, position)
            gpu_address = own_gpus[0].address if own_gpus else None
            share = scenario.share(profile)
            if scenario.on_cpu and profile.sharing is None:
                share = len(threads) / len(threads_of(cores))
            info = Tenant(
                name=tenant_name(position),
                profile=profile.name,
                host=socket.gethostname(),
                cores=len(threads),
                gpus=profile.gpus,
                share=share,
                device=own_gpus[0].device if own_gpus else this_cpu(),
                host_facts=settings.facts(threads, gpu_address),
                sharing=profile.sharing,
            )
            link = LocalAgent(runtime, threads, tuple(gpu.uuid for gpu in own_gpus), shared_gpu_setup(info, mps))
            tenants.append(ReadyTenant(info, link, uses_gpu(scenario, self.lab)))
        return tuple(tenants)

    def _checks(self, smoke_test: SmokeTest) -> Iterator[Check]:
        yield from self._tenant_checks("this computer's CPU", "cpu", smoke_test)
        if visible_gpus():
            yield from self._tenant_checks("this computer's GPU", "whole", smoke_test)
        else:
            yield Check(name="this computer's GPU", outcome="warn", detail=NO_GPU)

    def _tenant_checks(self, name: str, profile: str, smoke_test: SmokeTest) -> Iterator[Check]:
        """Run the smoke test on one tenant with this profile, and check the settings that it ran under."""
        scenario = one_tenant_scenario("doctor", "local", {"profile": profile}, smoke_test.workload)
        software = smoke_test.software(scenario)
        reason = self.obstacle(scenario, software)
        if reason is not None:
            yield Check(name=name, outcome="fail" if scenario.on_cpu else "warn", detail=reason)
            return
        with self.deploy(scenario, software) as deployment:
            (tenant,) = deployment.tenants
            yield from smoke_test.run(name, scenario, tenant)
        facts = tenant.info.host_facts
        assert facts is not None, "every local tenant has them"
        if scenario.on_cpu:
            yield governor_check(THIS_COMPUTER, facts)
        else:
            yield numa_check(THIS_COMPUTER, {"local-gpu": [facts]})


PLATFORM = LocalPlatform


def _gpus_of(scenario: Scenario) -> list[LocalGpu]:
    """The GPUs that the scenario takes, which are the first that are visible."""
    if scenario.on_cpu:
        return []
    return visible_gpus()[: scenario.gpus]


def _prepare_gpu(scenario: Scenario, gpus: Sequence[LocalGpu], held: ExitStack) -> LocalMpsDaemon | None:
    """Clear the GPU of what a killed run has left. Under MPS, start a daemon that ends with `held`."""
    if scenario.on_cpu:
        return None
    end_processes(abandoned_processes())
    if scenario.sharing is None:
        return None
    (gpu,) = gpus
    refuse_unfit_gpu(ThisComputer(), gpu.device, scenario.sharing)
    if scenario.sharing != "mps":
        return None
    daemon = held.enter_context(closing(LocalMpsDaemon(gpu.device)))
    daemon.ensure_running()
    return daemon


def _leftover_lines(leftovers: Sequence[psutil.Process]) -> list[str]:
    if not leftovers:
        return []
    process_ids = ", ".join(str(process.pid) for process in leftovers)
    return [f"{THIS_COMPUTER}: the MPS daemon of a run that was killed (process {process_ids})"]


def _cores_obstacle(scenario: Scenario) -> str | None:
    needed = len(scenario.devices_per_host if scenario.on_cpu else scenario.profiles)
    available = len(threads_of(usable_cores()))
    if available < needed:
        return f"it needs {needed} cores, and this computer has {available}"
    return None


def _gpus_obstacle(scenario: Scenario, software: Software) -> str | None:
    if scenario.gpus is None:
        return None
    gpus = _gpus_of(scenario)
    if not gpus:
        return NO_GPU
    if len(gpus) < scenario.gpus:
        return f"it needs {scenario.gpus} GPUs, and this computer has {len(gpus)}"
    for gpu in gpus:
        reason = _gpu_obstacle(gpu, scenario) or software.local_gpu_obstacle(gpu)
        if reason is not None:
            return reason
    return None


def _gpu_obstacle(gpu: LocalGpu, scenario: Scenario) -> str | None:
    if gpu.mig:
        return f"this computer's {gpu.name} is in MIG mode, so it cannot be used whole"
    if scenario.board and gpu.pci_id not in scenario.board.pci_ids:
        mend = how_to_name(gpu.pci_id, gpu.name).rstrip(".")
        return f"it is for the {scenario.board.title}, and this computer's GPU is {gpu.name}. {mend}"
    if newest_cuda(gpu.driver, gpu.compute_capability) is None:
        return f"this computer's driver is {gpu.driver}, and CUDA 12 needs R{DRIVER_FOR_CUDA[12]} or newer"
    return None
