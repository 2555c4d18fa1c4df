"""One VM for each tenant."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.containers import Containers
from vgpubench.hosts.host import on_each
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenants import Deployment, ReadyTenant, tenant_name
from vgpubench.platforms.claims import claim
from vgpubench.platforms.machines import Machines
from vgpubench.platforms.vsphere.cpu_ready import CpuReady
from vgpubench.platforms.vsphere.gpu_choice import Unsuitable
from vgpubench.platforms.vsphere.growth import file_system_check, size_before_growth
from vgpubench.platforms.vsphere.guestinfo import METADATA
from vgpubench.platforms.vsphere.ownership import slot_of
from vgpubench.platforms.vsphere.pool import Pool, Provisioned
from vgpubench.platforms.vsphere.session import wait_until
from vgpubench.platforms.vsphere.state import Vm
from vgpubench.platforms.vsphere.vm_state import read_vms
from vgpubench.schema.base import Check, fingerprint
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.scenario import Scenario


class VspherePlatform:
    def __init__(self, machines: Machines, resources: ExitStack) -> None:
        """The login and the claim on the pool last as long as `resources`."""
        self._machines = machines
        self._lab = machines.lab
        self._resources = resources
        self.claimed = False

    @cached_property
    def pool(self) -> Pool:
        if self._lab.vsphere is None:
            raise InputError("This needs a lab file with a `vsphere` section. `vgpubench init` writes one.")
        return self._resources.enter_context(closing(Pool(self._lab, self._machines.progress)))

    def secrets(self) -> dict[str, str]:
        """The password in use, which may have been typed, for a detached run's environment."""
        if self._lab.vsphere is None or "pool" not in vars(self):
            return {}
        return {self._lab.vsphere.password_env: self.pool.session.password}

    def claim(self) -> None:
        if not self.claimed and self._lab.vsphere:
            self._resources.enter_context(claim(f"the pool {self.pool.name} at {self._lab.vsphere.url}"))
            self.claimed = True

    def obstacle(self, scenario: Scenario) -> str | None:
        if self._lab.vsphere is None:
            return "the lab has no `vsphere`"
        inventory = self.pool.inventory()
        try:
            self.pool.plans(scenario, inventory)
        except Unsuitable as reason:
            return str(reason).rstrip(".")
        except VgpubenchError:
            pass  # a fault and not a kind of lab: provisioning reports it, if it is still there by then
        return None

    def provision_vms(self, scenario: Scenario) -> Provisioned:
        self.claim()
        return self.pool.provision(scenario)

    @contextmanager
    def connected(self, vms: Sequence[Vm], patience_s: float | None = None) -> Iterator[list[Containers]]:
        with ExitStack() as connections:
            hosts = []
            for vm, address in zip(vms, self._addresses(vms, patience_s), strict=True):
                # New cloud-init data makes new host keys, so it makes a new name for them too.
                alias = f"{vm.name}.{fingerprint(vm.uuid, vm.settings.get(METADATA))}".replace(" ", "_")
                hosts.append(
                    connections.enter_context(closing(SshHost(address, self._lab.ssh, name=vm.name, alias=alias)))
                )
            with self._machines.progress.task("Logging in to the guests"):
                guests = on_each(hosts, lambda host: self._machines.reach(host, patience_s))
            yield guests

    def set_up(self, guests: Sequence[Containers], done: Provisioned, scenario: Scenario) -> list[ReadyTenant]:
        self._check_disks(guests, done.vms)
        self._machines.set_up(guests, scenario)
        self._machines.set_up_network(guests, scenario)
        devices = on_each(guests, lambda guest: [] if scenario.on_cpu else _devices(guest, scenario.profiles[0].gpus))
        host_facts = self.pool.host_facts(done.vms)
        tenants = []
        for position, (vm, profile) in enumerate(zip(done.vms, scenario.profiles, strict=True)):
            info = Tenant(
                name=tenant_name(position),
                profile=profile.name,
                host=done.plans[position // len(scenario.per_host)].choice.host.name,
                vm=vm.name,
                cores=vm.vcpus,
                memory_gb=vm.memory_mb // 1024,
                gpus=profile.gpus,
                share=scenario.share(profile),
                device=next(iter(devices[position]), None),
                host_facts=host_facts[position],
            )
            self._machines.verify(scenario, position, info)
            tenants.append(self._machines.tenant(guests[position], info, devices[position], scenario.is_distributed))
        return tenants

    def _check_disks(self, guests: Sequence[Containers], vms: Sequence[Vm]) -> None:
        """cloud-init grows the file system before it lets us in, so there is nothing to wait for."""
        checks = []
        for guest, vm in zip(guests, vms, strict=True):
            if size_before_growth(vm) is not None:
                checks.append(file_system_check(vm, _root_bytes(guest)))
        self.pool.judge(checks, "Nothing was installed.")

    @contextmanager
    def deploy(self, scenario: Scenario) -> Iterator[Deployment]:
        done = self.provision_vms(scenario)
        with self.connected(done.vms) as guests:
            tenants = tuple(self.set_up(guests, done, scenario))
            yield Deployment(tenants, self._machines.hardware(scenario), lambda timed_s: self._inspect(done, timed_s))

    @cached_property
    def _cpu_ready(self) -> CpuReady:
        return CpuReady(self.pool.session)

    def _inspect(self, done: Provisioned, timed_s: float | None) -> list[Check]:
        try:
            checks = list(self.pool.inspect([vm.ref for vm in done.vms], done.plans)[1])
        except VgpubenchError as error:  # the guests can go on without vCenter
            return [Check(name="placement", outcome="unverified", detail=str(error))]
        return [*checks, self._cpu_ready.check(done.vms, timed_s)] if timed_s else checks

    def _addresses(self, vms: Sequence[Vm], patience_s: float | None) -> list[str]:
        assert self._lab.vsphere is not None
        if static := self._lab.vsphere.addresses:
            return [str(static[slot_of(vm) - 1].ip) for vm in vms]
        found: dict[object, str] = {}

        def all_known() -> bool:
            found.update({vm.ref: vm.address for vm in read_vms(self.pool.session, [v.ref for v in vms]) if vm.address})
            return len(found) == len(vms)

        with self._machines.progress.task("Waiting for the guests' addresses"):
            if not wait_until(all_known, self._lab.ssh.timeout_s if patience_s is None else patience_s):
                raise VgpubenchError(
                    f"{', '.join(vm.name for vm in vms if vm.ref not in found)} reported no address. Check that the "
                    "template has open-vm-tools and the network has DHCP, or set `vsphere.addresses`."
                )
        return [found[vm.ref] for vm in vms]


def _root_bytes(guest: Containers) -> int:
    """The size of the guest's root file system."""
    listing = guest.workspace.run(["df", "--block-size=1", "--output=size", "/"]).check("read the disk's size")
    return int(listing.text.split()[-1])


def _devices(guest: Containers, count: int) -> list[Device]:
    """A MIG-backed guest computes on its one MIG device, and any other on its GPUs."""
    name, gpus = guest.docker.host.name, guest.gpus()
    if len(gpus) != count:
        raise VgpubenchError(f"{name} sees {len(gpus)} GPUs, not {count}.")
    if wrong := next((gpu for gpu in gpus if gpu.mig.enabled and len(gpu.slices) != 1), None):
        raise VgpubenchError(
            f"{name} has MIG on and {len(wrong.slices)} compute instances, not one. In a MIG-backed guest, "
            "`nvidia-smi mig -cci` makes it. For passthrough, turn MIG off."
        )
    return [next(iter(gpu.slices.values()), gpu.device) for gpu in gpus]
