"""What `doctor` checks on a machine that runs our containers, be it a VM or bare metal."""

import re
from collections.abc import Iterable, Iterator, Sequence

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import Board, board_of_card
from vgpubench.gpus.profiles import Profile
from vgpubench.gpus.software import DRIVER_FOR_CUDA, driver_branch
from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.host import script
from vgpubench.hosts.playbooks import holds
from vgpubench.hosts.sites import one_tenant_scenario
from vgpubench.platforms.devices import allowed_gpus, first_usable_device
from vgpubench.platforms.interface import SmokeTest
from vgpubench.platforms.machine_setup import MachineSetup
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Tenant

_NEEDED_GB_WITH_IMAGE = 10
_NEEDED_GB_WITHOUT_IMAGE = 50
_KIB_IN_GB = 1 << 20


def until_first_error(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    """Pass the checks on. An error ends them with a failed check of this name, so that `doctor` can go on."""
    try:
        yield from checks
    except VgpubenchError as error:
        yield Check(name=name, outcome="fail", detail=str(error))


class MachineDoctor:
    """Checks one platform's machines. It installs nothing on them."""

    def __init__(self, machines: MachineSetup, smoke_test: SmokeTest) -> None:
        self._machine_setup = machines
        self._smoke_test = smoke_test
        # The software in a container is the same for every profile, in a VM and on bare metal.
        self._scenario = one_tenant_scenario("doctor", "bare-metal", {"profile": "cpu"}, smoke_test.workload)
        self._software = smoke_test.software(self._scenario)
        self._image = machines.image(self._software.images()[0])
        self._gpus: dict[DockerHost, list[GpuState]] = {}

    def board_checks(self, board: Board | None) -> Iterator[Check]:
        """A fault if the lab's image cannot compute on this board, and otherwise nothing."""
        reason = self._machine_setup.image_obstacle(board, self._software)
        if board is not None and reason is not None:
            yield Check(name=board.name, outcome="fail", detail=f"{reason}.")

    def checks(self, machine: DockerHost, profile: Profile, gpu_address: str | None = None) -> Iterator[Check]:
        """Check the login and the set-up for a tenant with this profile. If all is there, run the smoke test."""
        name = machine.docker.host.name
        yield Check(name=f"{name}, SSH", outcome="pass", detail="logged in")
        machine.workspace.run(["true"], sudo=True).check("use sudo")
        yield Check(name=f"{name}, sudo", outcome="pass", detail="works")

        has_image = machine.docker.has_image(self._image.name)
        yield _disk_check(machine, has_image)
        is_set_up = has_image
        for playbook in self._machine_setup.playbooks(profile):
            is_applied = holds(playbook, machine.workspace)
            is_set_up = is_set_up and is_applied
            mend = "does not hold. `vgpubench provision` applies it."
            yield Check.that(f"{name}, {playbook.name}", is_applied, mend, "holds")
        yield Check.that(f"{name}, image", has_image, "is missing. `vgpubench provision` brings it.", self._image.name)
        if not is_set_up:
            return

        machine.image = self._image.name
        if profile.type == "cpu":
            yield from self._smoke_test_checks(machine, profile, device=None)
        else:
            yield from self._gpu_checks(machine, profile, gpu_address)

    def gpus_seen(self, machine: DockerHost) -> Sequence[GpuState]:
        """The GPUs that `checks` found for scenarios to use. It finds none on a machine that is not set up."""
        return self._gpus.get(machine, [])

    def _gpu_checks(self, machine: DockerHost, profile: Profile, gpu_address: str | None) -> Iterator[Check]:
        self._gpus[machine] = allowed_gpus(machine.gpus(), gpu_address)
        device = first_usable_device(self._gpus[machine])
        if device is None:
            name = f"{machine.docker.host.name}, GPU"
            yield Check(name=name, outcome="warn", detail="none is free and has a device to compute on")
            return
        yield _driver_check(machine, device.driver)
        yield from self.board_checks(board_of_card(device.pci_id, device.name))
        yield from self._smoke_test_checks(machine, profile, device)

    def _smoke_test_checks(self, machine: DockerHost, profile: Profile, device: Device | None) -> Iterable[Check]:
        name = machine.docker.host.name
        devices = [] if device is None else [device]
        info = Tenant(name="doctor", profile=profile.name, host=name, device=device)
        tenant = self._machine_setup.ready_tenant(machine, info, devices, self._software)
        return self._smoke_test.run(name, self._scenario, tenant)


def _disk_check(machine: DockerHost, has_image: bool) -> Check:
    """Whether there is room both in our folder and in Docker's."""
    workspace = machine.workspace
    listing = workspace.run(script('df -Pk "$1" /var/lib/docker 2>/dev/null', workspace.path)).text
    available_kib = re.findall(r"(\d+) +\d+% ", listing)
    free_gb = min(map(int, available_kib), default=0) // _KIB_IN_GB
    needed_gb = _NEEDED_GB_WITH_IMAGE if has_image else _NEEDED_GB_WITHOUT_IMAGE
    too_small = f"{free_gb} GB are free, and {needed_gb} GB are needed. Enlarge it, or set `ssh.work_dir`."
    return Check.that(f"{machine.docker.host.name}, disk", free_gb >= needed_gb, too_small, f"{free_gb} GB free")


def _driver_check(machine: DockerHost, driver: str | None) -> Check:
    """Whether the driver is new enough for the image's CUDA."""
    name = f"{machine.docker.host.name}, driver"
    cuda = _cuda_of_image(machine)
    if not driver or cuda is None or cuda not in DRIVER_FOR_CUDA:
        return Check(name=name, outcome="unverified", detail=f"cannot tell whether driver {driver} suits the image")
    needed = DRIVER_FOR_CUDA[cuda]
    too_old = f"{driver} is too old for CUDA {cuda}, which needs R{needed}. Set an older `container.triton_tag`."
    return Check.that(name, driver_branch(driver) >= needed, too_old, f"{driver} suits the image's CUDA {cuda}")


def _cuda_of_image(machine: DockerHost) -> int | None:
    """The major version, which NVIDIA's images give in a variable."""
    variables = machine.docker("image", "inspect", "--format", "{{.Config.Env}}", machine.image).text
    version = re.search(r"\bCUDA_VERSION=(\d+)", variables)
    return int(version[1]) if version else None
