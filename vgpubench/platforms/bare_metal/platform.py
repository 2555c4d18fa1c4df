"""One container for each tenant, held to the cores and memory that its VM would have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.host import on_each, script
from vgpubench.hosts.places import Place
from vgpubench.hosts.sites import Site
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenants import Deployment, Unreachable
from vgpubench.platforms.bare_metal import mig
from vgpubench.platforms.bare_metal.checks import settings_checks
from vgpubench.platforms.bare_metal.deploying import Deployer, FreeGpus
from vgpubench.platforms.bare_metal.finding import find_hardware
from vgpubench.platforms.bare_metal.instructions import machine_instructions
from vgpubench.platforms.bare_metal.places import MachinePlace, Survey, all_machines, machine_name, named_places, survey
from vgpubench.platforms.bare_metal.shared_machine import SharedMachine
from vgpubench.platforms.interface import FoundHardware, OpenSite, Platform, SmokeTest, Teardown
from vgpubench.platforms.machine_checks import MachineDoctor, until_first_error
from vgpubench.platforms.machine_setup import FIRST_CONTACT_S, MachineSetup
from vgpubench.platforms.machine_site import MachineSite
from vgpubench.progress import Progress
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.instructions import Instruction
from vgpubench.spec.lab import Lab, Machine
from vgpubench.spec.scenario import Scenario

_FIND_NVIDIA_GPU = "command -v nvidia-smi || grep -qs 0x10de /sys/bus/pci/devices/*/vendor"


class BareMetalPlatform(Platform):
    """Runs tenants on the machines that the lab lists under `bare_metal`."""

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        self._machine_setup = MachineSetup(lab, progress, are_vms=False)
        self._deployer = Deployer(lab, progress, self._machine_setup)
        self._shared: dict[Machine, SharedMachine] = {}
        for listed in lab.bare_metal:
            self._shared[listed] = SharedMachine(machine_name(listed, lab), self._machine_setup)

    # Running a scenario

    def obstacle(self, scenario: Scenario, software: Software) -> str | None:
        return self._machine_setup.image_obstacle(scenario.board, software) or self._too_few_machines(scenario)

    def places(self, scenarios: Sequence[Scenario], parallel: int | None) -> Mapping[str, Sequence[Place]]:
        surveys = self._surveys() if self._may_have_a_choice(scenarios, parallel) else []
        if len(self.lab.bare_metal) == 1 and all(len(machine.cards) < 2 for machine in surveys):
            surveys = []
        places = {}
        for scenario in scenarios:
            places[scenario.name] = [*named_places(scenario, self.lab, surveys), all_machines(self.lab)]
        return places

    def _may_have_a_choice(self, scenarios: Sequence[Scenario], parallel: int | None) -> bool:
        """Whether it is worth asking the machines what they have."""
        if len(self.lab.bare_metal) != 1:
            return True
        on_gpus = [scenario for scenario in scenarios if not scenario.on_cpu]
        return len(on_gpus) > 1 and parallel != 1 and self.lab.bare_metal[0].gpu_address is None

    def _surveys(self) -> list[Survey]:
        """Of the machines that answer, and have a folder of ours to themselves."""

        def ask(listed: Machine) -> Survey | None:
            try:
                with self._logged_in(listed) as machine:
                    return survey(listed, machine.workspace)
            except VgpubenchError as error:
                self.progress.warn(f"a machine is passed over: {error}")
                return None

        by_folder: dict[str, Survey] = {}
        for machine in filter(None, on_each(self.lab.bare_metal, ask)):
            first = by_folder.setdefault(machine.folder_id, machine)
            if first is not machine:
                self.progress.warn(
                    f"{machine.listed.address} gets no lanes, because its folder is also that of "
                    f"{first.listed.address}. List each machine once, and put `ssh.work_dir` on a local disk."
                )
        return list(by_folder.values())

    @contextmanager
    def deploy(self, scenario: Scenario, software: Software) -> Iterator[Deployment]:
        with (
            self._provisioned(scenario, software) as free_gpus,
            self._deployer.deployed(free_gpus, scenario, software) as ready,
        ):
            yield ready

    @contextmanager
    def deploy_at(self, scenario: Scenario, software: Software, place: Place) -> Iterator[Deployment]:
        assert isinstance(place, MachinePlace)
        shared = self._shared[place.listed]
        with self.claimed(place.listed) as machine, ExitStack() as held:
            shared.set_up(machine, scenario, software)
            own_cores = None
            if place.cores is not None:
                machine.lane = f"{fingerprint(place.name)[:6]}-"
                own_cores = held.enter_context(shared.cores(machine, place.cores, place.gpu_addresses[0]))
            with shared.changing:
                self._machine_setup.set_up_rdma([machine], scenario)
                free_gpus = {machine: mig.free_gpus(machine, scenario, place.gpu_addresses)}
                deployed = self._deployer.deployed(free_gpus, scenario, software, shared.changing, own_cores)
                ready = held.enter_context(deployed)
            yield ready

    # Preparing for a scenario

    def plan(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        self._machine_setup.warn_if_it_cannot_run(scenario, software)
        lines = [f"The plan for {scenario.name}:"]
        if not vms_only:
            lines.append(self._machine_setup.describe_set_up(scenario))
        if scenario.sharing == "mps":
            lines.append("`run` starts an MPS daemon of its own in a container, and ends it afterwards.")
        return lines

    def provision(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        self._machine_setup.warn_if_it_cannot_run(scenario, software)
        if vms_only:
            return super().provision(scenario, software, vms_only)
        with self._provisioned(scenario, software) as free_gpus:
            names = [machine.docker.host.name for machine in free_gpus]
        return [f"{name} is ready for {scenario.name}. `run` sets its MIG state." for name in names]

    def might_host(self, scenario: Scenario, software: Software) -> bool:
        return bool(self.lab.bare_metal)

    def fetch(self, software: Software) -> None:
        self._machine_setup.fetch(software)

    def _too_few_machines(self, scenario: Scenario) -> str | None:
        count = len(self.lab.bare_metal)
        if count == 0:
            return "the lab file names no `bare_metal` machine"
        if count < scenario.hosts:
            return f"it needs {scenario.hosts} `bare_metal` machines, and the lab has {count}"
        return None

    @contextmanager
    def _provisioned(self, scenario: Scenario, software: Software) -> Iterator[FreeGpus]:
        """Set up and hold the first machines that answer and have the GPUs free, one for each of its hosts."""
        reason = self._too_few_machines(scenario)
        if reason is not None:
            raise InputError(f"Cannot provision {scenario.name}: {reason}.")
        free_gpus: FreeGpus = {}
        refusals = []
        with ExitStack() as held:
            for listed in self.lab.bare_metal:
                if len(free_gpus) == scenario.hosts:
                    break
                try:
                    machine, gpus = held.enter_context(self._taken(listed, scenario, software))
                except _PassedOver as refusal:
                    refusals.append(str(refusal))
                else:
                    free_gpus[machine] = gpus
            if len(free_gpus) < scenario.hosts:
                raise VgpubenchError("\n".join(refusals))
            for reason in refusals:
                self.progress.warn(f"a machine is passed over: {reason}")
            self._machine_setup.set_up_rdma(list(free_gpus), scenario)
            yield free_gpus

    @contextmanager
    def _taken(
        self, listed: Machine, scenario: Scenario, software: Software
    ) -> Iterator[tuple[DockerHost, list[GpuState]]]:
        """Set one machine up, and find the scenario's GPUs on it. Raises `_PassedOver` if another may serve instead."""
        with ExitStack() as held:
            try:
                machine = held.enter_context(self.claimed(listed))
            except Unreachable as error:
                raise _PassedOver(str(error)) from error
            self._machine_setup.set_up([machine], scenario, software)
            try:
                mig.restore(machine)
                gpus = mig.free_gpus(machine, scenario, [listed.gpu_address] if listed.gpu_address else [])
            except VgpubenchError as error:
                raise _PassedOver(str(error)) from error
            yield machine, gpus

    # Exploring and advising

    def find_hardware(self) -> list[FoundHardware]:
        """Of the machines that answer. Raises `VgpubenchError` if none does."""
        found = []
        refusals = []
        for listed in self.lab.bare_metal:
            try:
                with self._logged_in(listed) as machine:
                    found += find_hardware(machine.workspace, listed.gpu_address)
            except Unreachable as error:
                refusals.append(str(error))
        if refusals and not found:
            raise VgpubenchError("\n".join(refusals))
        return found

    @classmethod
    def instructions(cls, scenario: Scenario) -> list[Instruction]:
        return machine_instructions(scenario)

    # Looking after the lab

    def status(self) -> Iterator[str]:
        for listed in self.lab.bare_metal:
            try:
                with self._logged_in(listed) as machine:
                    state = "its MIG state is changed by us" if mig.saved_states(machine) else "as we found it"
                    yield f"{listed.address}: {len(machine.listed())} containers of ours; {state}."
            except VgpubenchError as error:
                yield f"{listed.address}: {error}"

    @contextmanager
    def teardown(self, image: ImageRecipe) -> Iterator[Teardown]:
        used_machines: list[DockerHost] = []
        listing = []
        out_of_reach = []

        def remove() -> None:
            for machine in used_machines:
                self._clean(machine, image)

        with ExitStack() as held:
            for listed in self.lab.bare_metal:
                try:
                    machine = held.enter_context(self.claimed(listed))
                except Unreachable as error:
                    out_of_reach.append(str(error))
                    continue
                if machine.listed() or mig.saved_states(machine) or machine.workspace.holds_files():
                    used_machines.append(machine)
                    listing.append(
                        f"{listed.address}: our containers and files; its MIG state goes back to what it was"
                    )
            yield Teardown(listing, remove, out_of_reach=out_of_reach)

    def _clean(self, machine: DockerHost, image: ImageRecipe) -> None:
        machine.clear()
        if mig.saved_states(machine):
            self._machine_setup.bring_image(machine, self._machine_setup.image(image))  # our GPU tool runs in it
            mig.restore(machine)
        machine.workspace.empty()

    def doctor(self, find_scenarios: Callable[[], Sequence[Scenario]], smoke_test: SmokeTest) -> Iterator[Check]:
        for listed in self.lab.bare_metal:
            yield from until_first_error(listed.address, self._checks(listed, smoke_test))

    def _checks(self, listed: Machine, smoke_test: SmokeTest) -> Iterator[Check]:
        doctor = MachineDoctor(self._machine_setup, smoke_test)
        with self.claimed(listed) as machine:
            yield from doctor.checks(machine, Profile("whole", "whole"), listed.gpu_address)
            yield from settings_checks(machine, doctor.gpus_seen(machine), self.lab)

    def self_test_sites(self) -> Mapping[str, OpenSite]:
        return {listed.address: partial(self._site, listed) for listed in self.lab.bare_metal}

    @contextmanager
    def _site(self, listed: Machine) -> Iterator[Site]:
        with self.claimed(listed) as machine:
            machine.clear()  # refuses a machine that another's run is using
            has_gpu = machine.workspace.run(script(_FIND_NVIDIA_GPU)).ok
            yield MachineSite(machine, self._machine_setup, self.lab, has_gpu, listed.gpu_address)

    # Logging in

    @contextmanager
    def claimed(self, listed: Machine) -> Iterator[DockerHost]:
        """Log in to a machine, and keep other runs off it."""
        with self._shared[listed].claim.held(), self._logged_in(listed) as machine:
            yield machine

    @contextmanager
    def _logged_in(self, listed: Machine) -> Iterator[DockerHost]:
        with closing(SshHost(listed.address, self.lab.ssh, listed)) as host:
            yield self._machine_setup.log_in(host, FIRST_CONTACT_S)


class _PassedOver(Exception):
    """A machine does not answer, or lacks the free GPUs that a scenario needs."""


PLATFORM = BareMetalPlatform
