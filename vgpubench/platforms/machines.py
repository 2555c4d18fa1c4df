"""Turns SSH hosts into tenants. VMs and bare metal share all of this, so they are treated alike."""

from collections.abc import Sequence
from typing import get_args

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import board_of_card
from vgpubench.gpus.profiles import Profile
from vgpubench.hosts.container_agent import ContainerAgent
from vgpubench.hosts.containers import MOUNT, Containers
from vgpubench.hosts.docker import Docker
from vgpubench.hosts.host import on_each
from vgpubench.hosts.image import PYTORCH_FOLDER, Image, ImageKind, image_kind
from vgpubench.hosts.playbooks import Playbook, ensure, guest_playbooks, rdma_playbook
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.hosts.workspace import Workspace
from vgpubench.kinds.inference.providers import serves_with_pytorch
from vgpubench.kinds.inference.runner.job import TritonInstall, TritonInstalls
from vgpubench.kinds.inference.runner.pytorch.files import PATH_VARIABLE
from vgpubench.platforms.devices import mismatch
from vgpubench.platforms.image_support import image_obstacle
from vgpubench.progress import Progress
from vgpubench.schema.control import TorchInstall
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Hardware, Tenant
from vgpubench.spec.lab import Lab, Training
from vgpubench.spec.scenario import Scenario

_TRITON = "/opt/tritonserver/bin/tritonserver"
_AGENT = "/opt/vgpubench"
_RDMA_DEVICES = "/dev/infiniband"


class Machines:
    def __init__(self, lab: Lab, progress: Progress) -> None:
        self.lab = lab
        self.progress = progress
        self.images = {kind: Image(lab, progress, kind) for kind in get_args(ImageKind)}
        self.image = self.images["triton-pytorch" if serves_with_pytorch(lab) else "triton"]

    def playbooks(self, profile: Profile, in_vm: bool) -> list[Playbook]:
        vgpu = in_vm and profile.kind in ("mig", "time-sliced")
        return guest_playbooks(self.lab, gpu=profile.kind != "cpu", in_vm=in_vm, vgpu=vgpu)

    def image_for(self, scenario: Scenario) -> Image:
        return self.images[image_kind(scenario, self.lab)]

    def reach(self, host: SshHost, patience_s: float | None = None) -> Containers:
        """Log in, and change nothing but our own folder."""
        workspace = Workspace(host, self.progress, patience_s)
        return Containers(workspace, Docker(host), self.image.name, with_gpus=not self.lab.rehearsal)

    def set_up(self, machines: Sequence[Containers], scenario: Scenario) -> None:
        """Apply the playbooks that do not hold yet, and bring the image, on all machines at once."""
        playbooks = self.playbooks(scenario.profiles[0], in_vm=scenario.platform == "vsphere")

        image = self.image_for(scenario)

        def set_up(machine: Containers) -> None:
            for playbook in playbooks:
                ensure(playbook, machine.workspace, self.progress)
            machine.clear()
            image.bring_to(machine.workspace, machine.docker)
            machine.image = image.name

        on_each(machines, set_up)

    def set_up_network(self, machines: Sequence[Containers], scenario: Scenario) -> None:
        """Bare metal keeps the addresses that it has."""
        if (scenario.uses_rdma or scenario.vm.nic) and not scenario.on_cpu and not self.lab.rehearsal:
            lab = self.lab if scenario.platform == "vsphere" else self.lab.model_copy(update={"training": Training()})
            on_each(machines, lambda one: ensure(rdma_playbook(lab, machines.index(one)), one.workspace, self.progress))

    def hardware(self, scenario: Scenario) -> Hardware:
        return "rehearsal" if self.lab.rehearsal else "cpu" if scenario.on_cpu else "gpu"

    def verify(self, scenario: Scenario, position: int, info: Tenant) -> None:
        in_vm = scenario.platform == "vsphere"
        if info.device and (wrong := mismatch(info.device, scenario.profiles[position], scenario.board, in_vm)):
            raise VgpubenchError(f"{info.vm or info.host} is refused as {info.name}: {wrong}.")
        if info.device is not None:  # a scenario that names no board learns of it only now
            reason = image_obstacle(
                board_of_card(info.device.pci_id, info.device.name), self.lab, scenario.is_distributed
            )
            if reason is not None:
                raise VgpubenchError(f"{info.vm or info.host} is refused as {info.name}: {reason}.")

    def tenant(
        self, machine: Containers, info: Tenant, devices: Sequence[Device], trains: bool, limits: Sequence[str] = ()
    ) -> ReadyTenant:
        settings = self.lab.container
        on_gpu = bool(devices) and not self.lab.rehearsal
        uuids = tuple(device.uuid for device in devices if device.uuid)
        if trains:
            options = ["--network", "host", *limits]
            if on_gpu and machine.workspace.run(["test", "-d", _RDMA_DEVICES]).ok:
                options += ["--device", _RDMA_DEVICES, "--cap-add", "IPC_LOCK"]
            link = ContainerAgent(
                machine, info.name, TorchInstall(python="python3", packages=(_AGENT,)), uuids, options
            )
            return ReadyTenant(info, link, on_gpu, address=machine.workspace.host.address)
        pools = (
            f"--pinned-memory-pool-byte-size={settings.pinned_memory_mb << 20}",
            f"--cuda-memory-pool-byte-size=0:{settings.cuda_memory_mb << 20}",
        )
        triton = TritonInstall(
            executable=_TRITON,
            arguments=pools if on_gpu else (),
            environment={"PYTHONPATH": "", PATH_VARIABLE: PYTORCH_FOLDER},  # the agent's packages are not Triton's
            versions={
                "server": f"{settings.triton_image}:{settings.triton_tag}",
                "image": machine.image.rpartition(":")[2],
            },
        )
        link = ContainerAgent(
            machine, info.name, TritonInstalls(onnx=triton, pytorch=triton), uuids, ["--network", "none", *limits]
        )
        return ReadyTenant(info, link, on_gpu, engines=f"{MOUNT}/engines/{settings.triton_tag}")
