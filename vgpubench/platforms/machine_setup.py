"""Turns SSH hosts into tenants. VMs and bare metal share all of this, so they are treated alike."""

from collections.abc import Sequence

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import Board, board_of_card
from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.container_agent import ContainerAgent
from vgpubench.hosts.containers import MOUNT, DockerHost
from vgpubench.hosts.docker import Docker
from vgpubench.hosts.host import on_each
from vgpubench.hosts.image import Image
from vgpubench.hosts.mps import ContainerMpsDaemon
from vgpubench.hosts.playbooks import Playbook, ensure, guest_playbooks, rdma_playbook
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.hosts.workspace import Workspace
from vgpubench.platforms.devices import is_vgpu, mismatch
from vgpubench.platforms.shared_gpu import shared_gpu_setup
from vgpubench.progress import Progress
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant
from vgpubench.spec.lab import Lab, Training, uses_gpu
from vgpubench.spec.scenario import Scenario

FIRST_CONTACT_S = 10
"""How long to wait for a machine that should be up already."""

_RDMA_DEVICES = "/dev/infiniband"


class MachineSetup:
    """Sets up one platform's machines, and runs each tenant in a container on one of them."""

    def __init__(self, lab: Lab, progress: Progress, are_vms: bool) -> None:
        self._lab = lab
        self._progress = progress
        self._are_vms = are_vms
        self._images: dict[ImageRecipe, Image] = {}

    # Images

    def image(self, recipe: ImageRecipe) -> Image:
        """The lab's image for this recipe. Nothing is built until it is needed."""
        if recipe not in self._images:
            self._images[recipe] = Image(recipe, self._lab, self._progress)
        return self._images[recipe]

    def image_obstacle(self, board: Board | None, software: Software) -> str | None:
        """Why the software's image cannot compute on this board, with the mend. None if nothing is known against it."""
        if not software.images():
            return "its kind of work has no container image"
        if board is None or self._lab.rehearsal:
            return None
        if board.name.startswith("gh200"):
            return f"a {board.title} comes with Arm cores, and vgpubench builds its images for x86-64 only"
        return software.image_obstacle(board)

    def warn_if_it_cannot_run(self, scenario: Scenario, software: Software) -> None:
        """Provisioning only warns of an unsuitable image, because the machines may be wanted all the same."""
        reason = self.image_obstacle(scenario.board, software)
        if reason is not None:
            self._progress.warn(f"`run` will refuse {scenario.name}: {reason}.")

    def fetch(self, software: Software) -> None:
        """Build the software's image into the user's cache, on this computer whatever `container.build_on` says."""
        built_here = self._lab.container.model_copy(update={"build_on": None})
        lab = self._lab.model_copy(update={"container": built_here})
        Image(_image_to_bring(software), lab, self._progress).archive()

    def bring_image(self, machine: DockerHost, image: Image) -> None:
        """Make sure that the machine has the image, and run its containers from that."""
        image.bring_to(machine.workspace, machine.docker)
        machine.image = image.name

    # Setting up

    def log_in(self, host: SshHost, patience_s: float | None = None) -> DockerHost:
        """Change nothing on the machine but our own folder. It has no image to run until one is chosen."""
        workspace = Workspace(host, self._progress, patience_s)
        return DockerHost(workspace, Docker(host), image="", with_gpus=not self._lab.rehearsal)

    def playbooks(self, profile: Profile) -> list[Playbook]:
        """What must hold on the machine of a tenant with this profile."""
        has_gpu = profile.type != "cpu"
        return guest_playbooks(self._lab, gpu=has_gpu, in_vm=self._are_vms, vgpu=is_vgpu(profile, self._are_vms))

    def describe_set_up(self, scenario: Scenario) -> str:
        """What `set_up` would do, as a line of a plan."""
        names = ", ".join(playbook.name for playbook in self.playbooks(scenario.profiles[0]))
        return f"Where they are lacking: {names}, and the image."

    def set_up(self, machines: Sequence[DockerHost], scenario: Scenario, software: Software) -> None:
        """Apply the playbooks that do not hold yet, and bring the image, on all machines at once."""
        image = self.image(_image_to_bring(software))

        def set_up_machine(machine: DockerHost) -> None:
            self.ensure_playbooks(machine, scenario)
            machine.clear()
            self.bring_image(machine, image)

        on_each(machines, set_up_machine)

    def ensure_playbooks(self, machine: DockerHost, scenario: Scenario) -> None:
        """Apply those that do not hold yet."""
        for playbook in self.playbooks(scenario.profiles[0]):
            ensure(playbook, machine.workspace, self._progress)

    def bring_image_of(self, machine: DockerHost, software: Software) -> None:
        self.bring_image(machine, self.image(_image_to_bring(software)))

    def set_up_rdma(self, machines: Sequence[DockerHost], scenario: Scenario) -> None:
        """Prepare the fast network adapters of all the scenario's machines, if it uses them."""
        uses_adapters = scenario.uses_rdma or scenario.vm.nic is not None
        if not uses_adapters or not uses_gpu(scenario, self._lab):
            return
        lab = self._lab
        if not self._are_vms:  # bare metal keeps the addresses that it has
            lab = lab.model_copy(update={"training": Training()})

        def set_up_machine(machine: DockerHost) -> None:
            playbook = rdma_playbook(lab, machines.index(machine))
            ensure(playbook, machine.workspace, self._progress)

        on_each(machines, set_up_machine)

    # Tenants

    def verify(self, tenant: Tenant, profile: Profile, scenario: Scenario, software: Software) -> None:
        """Refuse a tenant whose GPU is not the planned one, or one on which the image cannot compute."""
        device = tenant.device
        if device is None:
            return
        reason = mismatch(device, profile, scenario.board, self._are_vms)
        if reason is None:
            # A scenario that names no board learns of it only now.
            reason = self.image_obstacle(board_of_card(device.pci_id, device.name), software)
        if reason is not None:
            raise VgpubenchError(f"{tenant.vm or tenant.host} is refused as {tenant.name}: {reason}.")

    def ready_tenant(
        self,
        machine: DockerHost,
        tenant: Tenant,
        devices: Sequence[Device],
        software: Software,
        limits: Sequence[str] = (),
        mps: ContainerMpsDaemon | None = None,
    ) -> ReadyTenant:
        """A tenant whose agent runs in a container with these devices. `limits` are further options for Docker."""
        on_gpu = bool(devices) and not self._lab.rehearsal
        image_tag = machine.image.rpartition(":")[2]
        setup = software.in_container(image_tag, on_gpu)

        options = ["--network", "host" if setup.needs_network else "none", *limits]
        if setup.needs_network and on_gpu and _has_rdma_adapters(machine):
            options += ["--device", _RDMA_DEVICES, "--cap-add", "IPC_LOCK"]
        if mps is not None:
            options += mps.client_options
        uuids = tuple(device.uuid for device in devices if device.uuid)
        name = machine.lane + tenant.name
        link = ContainerAgent(machine, name, setup.runtime, uuids, options, shared_gpu_setup(tenant, mps))

        engines = f"{MOUNT}/engines/{setup.engines}" if setup.engines else None
        address = machine.workspace.host.address
        return ReadyTenant(tenant, link, on_gpu, engines, lambda: address)


def _image_to_bring(software: Software) -> ImageRecipe:
    images = software.images()
    if not images:
        raise VgpubenchError("This kind of work has no container image, so it runs only on this computer.")
    return images[0]


def _has_rdma_adapters(machine: DockerHost) -> bool:
    return machine.workspace.run(["test", "-d", _RDMA_DEVICES]).ok
