"""A VM or a bare-metal machine as a site of the self-test."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.host import script
from vgpubench.hosts.sites import SELF_TEST, Lacking, Site, one_tenant_scenario, refuse_rehearsal
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.platforms.devices import allowed_gpus, first_usable_device
from vgpubench.platforms.machine_setup import MachineSetup
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload


class MachineSite(Site):
    """A lab machine as it is. The self-test installs nothing on it, and leaves its MIG state alone."""

    mend = "`vgpubench doctor` checks the machine's driver, playbooks and licence."

    def __init__(
        self, machine: DockerHost, machines: MachineSetup, lab: Lab, has_gpu: bool, gpu_address: str | None = None
    ) -> None:
        self.name = machine.docker.host.name
        self.computes_on_gpu = has_gpu and not lab.rehearsal
        self._machine = machine
        self._machine_setup = machines
        self._lab = lab
        self._has_gpu = has_gpu
        self._gpu_address = gpu_address

    def private_words(self) -> list[str]:
        own_names = self._machine.workspace.run(script("hostname; hostname -f; id -un")).text.split()
        return [self._machine.docker.host.name, *own_names]

    def gpu_reader(self, images: Sequence[ImageRecipe]) -> ReadyTenant:
        self._require_gpu()
        self._use_first_present(images)
        return self._ready_tenant(self._device(must_be_free=False), Software())

    def scenario(self, workload: Workload, on_gpu: bool) -> Scenario:
        if on_gpu:
            self._require_gpu()
            refuse_rehearsal(self._lab)
        # From inside, a VM is a machine like any other.
        return one_tenant_scenario(SELF_TEST, "bare-metal", {"profile": "whole" if on_gpu else "cpu"}, workload)

    @contextmanager
    def tenant(self, scenario: Scenario, software: Software) -> Iterator[ReadyTenant]:
        self._use_first_present(software.images())
        device = None if scenario.on_cpu else self._device(must_be_free=True)
        yield self._ready_tenant(device, software)

    def _require_gpu(self) -> None:
        if not self._has_gpu:
            raise Lacking("the machine has no NVIDIA GPU")

    def _use_first_present(self, recipes: Sequence[ImageRecipe]) -> None:
        """Run containers from the first of these images that the machine has."""
        if not recipes:
            raise Lacking("its kind of work has no container image")
        for recipe in recipes:
            image = self._machine_setup.image(recipe)
            if self._machine.docker.has_image(image.name):
                self._machine.image = image.name
                return
        raise Lacking(f"the machine lacks the image. `vgpubench provision` brings it for {recipes[0].used_by}")

    def _device(self, must_be_free: bool) -> Device:
        gpus = allowed_gpus(self._machine.gpus(), self._gpu_address)
        device = first_usable_device(gpus, must_be_free)
        if device is None:
            raise Lacking("the machine has no GPU that is free and is either out of MIG mode or has a slice")
        return device

    def _ready_tenant(self, device: Device | None, software: Software) -> ReadyTenant:
        profile = "cpu"
        devices = []
        if device is not None:
            # An engine's folder is named after the profile, and engines for slices of different sizes must stay apart.
            profile = f"{device.name}, {device.memory_mib} MiB"
            devices = [device]
        info = Tenant(name=SELF_TEST, profile=profile, host=self._machine.docker.host.name, device=device)
        return self._machine_setup.ready_tenant(self._machine, info, devices, software)
