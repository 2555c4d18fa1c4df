"""One VM for each tenant."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.gpus.boards import board_of_card
from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.host import on_each
from vgpubench.hosts.places import Place
from vgpubench.hosts.sites import Lacking, Site
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.platforms.claims import claim
from vgpubench.platforms.interface import FoundHardware, HostChange, OpenSite, Platform, SmokeTest, Teardown
from vgpubench.platforms.machine_checks import MachineDoctor, until_first_error
from vgpubench.platforms.machine_setup import FIRST_CONTACT_S, MachineSetup
from vgpubench.platforms.machine_site import MachineSite
from vgpubench.platforms.vsphere import esxi, guests, overview
from vgpubench.platforms.vsphere.cpu_ready import CpuReady
from vgpubench.platforms.vsphere.doctor import vsphere_checks
from vgpubench.platforms.vsphere.instructions import vm_instructions
from vgpubench.platforms.vsphere.ownership import pool_name_for
from vgpubench.platforms.vsphere.planning.gpu_choice import Unsuitable
from vgpubench.platforms.vsphere.planning.lookup import find_hosts
from vgpubench.platforms.vsphere.planning.places import HostPlace, whole_pool
from vgpubench.platforms.vsphere.planning.plan import outline
from vgpubench.platforms.vsphere.pool import Pool, Provisioned, enforce
from vgpubench.platforms.vsphere.state import PhysicalGpu, VmState
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.instructions import Instruction
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab, Vsphere, hardware_of
from vgpubench.spec.scenario import Scenario


class VspherePlatform(Platform):
    """Runs each tenant in a VM of our pool, on the hosts that the lab names under `vsphere`."""

    title = "vSphere"
    host_actions = esxi.ACTIONS

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        self._machine_setup = MachineSetup(lab, progress, are_vms=True)
        self._held = ExitStack()
        self._open_pool: Pool | None = None
        self._claiming = threading.Lock()
        self._is_claimed = False

    # Running a scenario

    def obstacle(self, scenario: Scenario, software: Software) -> str | None:
        image_obstacle = self._machine_setup.image_obstacle(scenario.board, software)
        if image_obstacle is not None:
            return image_obstacle
        if self.lab.vsphere is None:
            return "the lab has no `vsphere`"
        pool = self._pool()
        inventory = pool.inventory()
        try:
            pool.plans(scenario, inventory)
        except Unsuitable as reason:
            return str(reason).rstrip(".")
        except VgpubenchError:
            pass  # the lab suits the scenario and has a fault, which provisioning reports if it is still there
        return None

    def places(self, scenarios: Sequence[Scenario], parallel: int | None) -> Mapping[str, Sequence[Place]]:
        try:
            named = self._pool().named_places(scenarios)
        except VgpubenchError:
            named = {}  # provisioning reports the fault, if it is still there
        all_named = list(chain.from_iterable(named.values()))
        has_several_hosts = len({place.host for place in all_named}) > 1
        can_have_lanes = len({place.name for place in all_named}) > 1 and len(scenarios) > 1 and parallel != 1
        if not has_several_hosts and not can_have_lanes:
            named = {}
        return {scenario.name: [*named.get(scenario.name, ()), whole_pool()] for scenario in scenarios}

    @contextmanager
    def deploy(self, scenario: Scenario, software: Software) -> Iterator[Deployment]:
        provisioned = self._claimed_pool().provision(scenario)
        with self._deployed(provisioned, scenario, software) as deployment:
            yield deployment

    @contextmanager
    def deploy_at(self, scenario: Scenario, software: Software, place: Place) -> Iterator[Deployment]:
        assert isinstance(place, HostPlace)
        with (
            self._claimed_pool().provisioned_at(scenario, place) as provisioned,
            self._deployed(provisioned, scenario, software) as deployment,
        ):
            yield deployment

    @contextmanager
    def _deployed(self, provisioned: Provisioned, scenario: Scenario, software: Software) -> Iterator[Deployment]:
        pool = self._pool()
        cpu_ready = CpuReady(pool.session)

        def check_vms(timed_s: float = 0) -> list[Check]:
            """Check the VMs' placement, and how long they waited for cores during any timed run."""
            try:
                checks = pool.placement_checks(provisioned)
            except VgpubenchError as error:  # the guests can go on without vCenter
                return [Check(name="placement", outcome="unverified", detail=str(error))]
            if timed_s:
                checks.append(cpu_ready.check(provisioned.vms, timed_s))
            return checks

        with self._logged_in(provisioned.vms) as machines:
            tenants = self._set_up(machines, provisioned, scenario, software)
            yield Deployment(
                tuple(tenants), hardware_of(scenario, self.lab), checks_before=check_vms, checks_after=check_vms
            )

    def _set_up(
        self, machines: Sequence[DockerHost], provisioned: Provisioned, scenario: Scenario, software: Software
    ) -> list[ReadyTenant]:
        """Install what the guests lack, and make a tenant of each."""
        enforce(guests.disk_checks(machines, provisioned.vms), "Nothing was installed.", self.progress)
        self._machine_setup.set_up(machines, scenario, software)
        self._machine_setup.set_up_rdma(machines, scenario)

        def read_devices(machine: DockerHost) -> list[Device]:
            if scenario.on_cpu:
                return []
            return guests.compute_devices(machine, scenario.profiles[0].gpus)

        devices_by_tenant = on_each(machines, read_devices)
        host_facts = self._pool().host_facts(provisioned.vms)

        tenants = []
        for position, (vm, profile) in enumerate(zip(provisioned.vms, scenario.profiles, strict=True)):
            plan = provisioned.plans[position // len(scenario.per_host)]
            devices = devices_by_tenant[position]
            info = Tenant(
                name=tenant_name(position),
                profile=profile.name,
                host=plan.host.name,
                vm=vm.name,
                cores=vm.vcpus,
                memory_gb=vm.memory_mb // 1024,
                gpus=profile.gpus,
                share=scenario.share(profile),
                device=next(iter(devices), None),
                host_facts=host_facts[position],
            )
            self._machine_setup.verify(info, profile, scenario, software)
            tenants.append(self._machine_setup.ready_tenant(machines[position], info, devices, software))
        return tenants

    def power_off(self) -> None:
        if self._is_claimed:
            self._pool().power_off()

    def secrets(self) -> dict[str, str]:
        """The password in use, which may have been typed."""
        if self._open_pool is None:
            return {}
        return {self._open_pool.config.password_env: self._open_pool.session.password}

    def close(self) -> None:
        self._held.close()
        self._open_pool = None
        self._is_claimed = False

    # Preparing for a scenario

    def plan(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        self._machine_setup.warn_if_it_cannot_run(scenario, software)
        if self.lab.vsphere is None:
            lines = ["With no vCenter to ask, this is the plan for an empty pool:"]
            steps = outline(scenario, self.lab)
        else:
            plans = self._pool().checked_plans(scenario)
            host_names = ", ".join(plan.host.name for plan in plans)
            lines = [f"The plan for {scenario.name} on {host_names}:"]
            steps = []
            for plan in plans:
                steps += plan.steps()

        for number, step in enumerate(dict.fromkeys(steps), 1):
            lines.append(f"{number:3}. {step}")
        if not steps:
            lines.append("Nothing to change in the VMs.")
        if not vms_only:
            lines.append(self._machine_setup.describe_set_up(scenario))
        return lines

    def provision(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        self._machine_setup.warn_if_it_cannot_run(scenario, software)
        pool = self._claimed_pool()
        provisioned = pool.provision(scenario)
        if not vms_only:
            with self._logged_in(provisioned.vms) as machines:
                self._set_up(machines, provisioned, scenario, software)

        inventory = pool.inventory()
        lines = overview.describe_vms(pool.running_members(inventory), inventory)
        if any(plan.steps() for plan in provisioned.plans):
            lines.append(f"{scenario.name} is provisioned.")
        else:
            lines.append(f"{scenario.name} was already provisioned: nothing changed in the VMs.")
        return lines

    def might_host(self, scenario: Scenario, software: Software) -> bool:
        return self.lab.vsphere is not None

    def fetch(self, software: Software) -> None:
        self._machine_setup.fetch(software)

    # Exploring and advising

    def find_hardware(self) -> list[FoundHardware]:
        """The GPUs of the lab's hosts. Those that the lab file names by their address come first."""
        config = self.lab.vsphere
        if config is None:
            return []
        places = (config, config.mig, config.time_sliced, config.passthrough)
        named = [place.gpu_address for place in places]
        gpus: list[PhysicalGpu] = []
        for host in find_hosts(config.all_hosts, self._pool().inventory()):
            gpus += host.gpus
        if not gpus:
            raise VgpubenchError("The lab's vSphere hosts have no NVIDIA GPU. --platform chooses another platform.")
        gpus.sort(key=lambda gpu: gpu.address not in named)
        return [FoundHardware.gpu(gpu.name, board_of_card(gpu.device_id, gpu.name)) for gpu in gpus]

    @classmethod
    def instructions(cls, scenario: Scenario) -> list[Instruction]:
        return vm_instructions(scenario)

    # Looking after the lab

    def status(self) -> list[str]:
        if self.lab.vsphere is None:
            return []
        pool = self._pool()
        inventory = pool.inventory()
        vms = pool.members(inventory)
        return [
            f"The pool {pool.name} has {len(vms)} VMs.",
            *overview.describe_vms(vms, inventory),
            *overview.describe_unreadable_vms(pool.name, inventory),
            *overview.describe_other_pools(pool.name, inventory),
        ]

    @contextmanager
    def teardown(self, image: ImageRecipe) -> Iterator[Teardown]:
        if self.lab.vsphere is None:
            yield Teardown()
            return
        pool = self._claimed_pool()
        inventory = pool.settled_inventory()
        vms = pool.removable_members(inventory)
        unreadable = overview.describe_unreadable_vms(pool.name, inventory)
        afterwards = overview.describe_other_pools(pool.name, inventory)
        if not unreadable:
            afterwards.insert(0, f"The pool {pool.name} is empty.")
        yield Teardown(
            listing=overview.describe_vms(vms, inventory),
            remove=partial(pool.remove, vms, inventory),
            afterwards=afterwards,
            out_of_reach=unreadable,
        )

    def change_host(self, change: HostChange) -> str:
        return esxi.change_host(change, self.lab, self.progress)

    def doctor(self, find_scenarios: Callable[[], Sequence[Scenario]], smoke_test: SmokeTest) -> Iterator[Check]:
        if self.lab.vsphere is None:
            return iter(())
        return until_first_error("vSphere", self._checks(find_scenarios(), smoke_test))

    def _checks(self, scenarios: Sequence[Scenario], smoke_test: SmokeTest) -> Iterator[Check]:
        doctor = MachineDoctor(self._machine_setup, smoke_test)
        for board in dict.fromkeys(scenario.board for scenario in scenarios):
            yield from doctor.board_checks(board)

        pool = self._pool()
        yield from vsphere_checks(pool, scenarios)

        running_vms = pool.running_members(pool.inventory())
        if not running_vms:
            detail = "no VM is on. Provision a scenario, then ask again."
            yield Check(name="guests", outcome="unverified", detail=detail)
            return
        self._claimed_pool()
        for vm in running_vms:
            yield from until_first_error(vm.name, self._guest_checks(vm, doctor))

    def _guest_checks(self, vm: VmState, doctor: MachineDoctor) -> Iterator[Check]:
        with self._logged_in([vm], FIRST_CONTACT_S) as (machine,):
            yield from doctor.checks(machine, _profile_for_playbooks(vm))

    def self_test_sites(self) -> Mapping[str, OpenSite]:
        """One running VM of each host."""
        if self.lab.vsphere is None:
            return {}
        pool = self._claimed_pool()
        first_vm_by_host = {}
        for vm in pool.running_members(pool.inventory()):
            if vm.host not in first_vm_by_host:
                first_vm_by_host[vm.host] = vm
        if not first_vm_by_host:
            raise Lacking("no VM is on. Provision a scenario first.")
        return {vm.name: partial(self._site, vm) for vm in first_vm_by_host.values()}

    @contextmanager
    def _site(self, vm: VmState) -> Iterator[Site]:
        with self._logged_in([vm], FIRST_CONTACT_S) as (machine,):
            machine.clear()  # refuses a guest that another's run is using
            yield MachineSite(machine, self._machine_setup, self.lab, has_gpu=bool(vm.gpus))

    # Logging in

    def _pool(self) -> Pool:
        """Our pool. The first call logs in to vCenter."""
        if self.lab.vsphere is None:
            raise InputError("This needs a lab file with a `vsphere` section. `vgpubench init` writes one.")
        if self._open_pool is None:
            self._open_pool = self._held.enter_context(closing(Pool(self.lab, self.progress)))
        return self._open_pool

    def _claimed_pool(self) -> Pool:
        """Our pool, with other runs kept off it until `close`."""
        pool = self._pool()
        with self._claiming:
            if not self._is_claimed:
                self._held.enter_context(claim(_describe_pool(pool.config)))
                self._is_claimed = True
        return pool

    @contextmanager
    def _logged_in(self, vms: Sequence[VmState], patience_s: float | None = None) -> Iterator[list[DockerHost]]:
        """Log in to these VMs' guests. `patience_s` replaces `ssh.timeout_s` as the time to wait for them."""
        wait_s = self.lab.ssh.timeout_s if patience_s is None else patience_s
        addresses = self._pool().guest_addresses(vms, wait_s)
        with ExitStack() as connections:
            hosts = []
            for vm, address in zip(vms, addresses, strict=True):
                host = guests.ssh_host(vm, address, self.lab.ssh)
                hosts.append(connections.enter_context(closing(host)))
            with self.progress.task("Logging in to the guests"):
                machines = on_each(hosts, partial(self._machine_setup.log_in, patience_s=patience_s))
            yield machines


def _describe_pool(config: Vsphere) -> str:
    return f"the pool {pool_name_for(config)} at {config.url}"


def _profile_for_playbooks(vm: VmState) -> Profile:
    """A profile that needs the same playbooks as the VM's devices do. All vGPUs need the same ones."""
    if not vm.gpus:
        return Profile("cpu", "")
    if vm.gpus[0].is_vgpu:
        return Profile("time-sliced", "")
    return Profile("passthrough", "")


PLATFORM = VspherePlatform
