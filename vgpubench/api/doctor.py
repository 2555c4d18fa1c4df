"""Checks the lab before hours are spent."""

import contextlib
import re
import tempfile
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from vgpubench.api.supplies import quiet_supplies
from vgpubench.campaign.crew import Crew
from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import Board, board_of_card
from vgpubench.gpus.profiles import Profile
from vgpubench.gpus.software import DRIVER_FOR_CUDA, driver_branch
from vgpubench.hosts.containers import Containers
from vgpubench.hosts.host import script
from vgpubench.hosts.playbooks import holds
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.inference.models.small import small_workload
from vgpubench.kinds.inference.providers import lab_provider
from vgpubench.kinds.inference.steps.jobs import Seat, Traffic
from vgpubench.platforms.bare_metal.examination import examine_machine
from vgpubench.platforms.host_checks import governor_check, numa_check
from vgpubench.platforms.image_support import image_obstacle
from vgpubench.platforms.registry import Platforms
from vgpubench.platforms.vsphere import overview
from vgpubench.schema.base import Check
from vgpubench.schema.gpu_state import GpuState
from vgpubench.schema.records import Tenant
from vgpubench.spec.files import all_scenarios
from vgpubench.spec.lab import Lab
from vgpubench.spec.overrides import NotApplicable, Overrides
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.scenario import Scenario

_FREE_GB = {True: 10, False: 50}
"""By whether the machine has the image already."""
_FIRST_CONTACT_S = 10


def examine(platforms: Platforms, gpu: str | None) -> Iterator[Check]:
    lab = platforms.lab
    parts = [("vSphere", _vsphere(platforms, _scenarios(gpu)))] if lab.vsphere else []
    parts += [(listed.address, _bare_metal(platforms, position)) for position, listed in enumerate(lab.bare_metal)]
    for name, file in lab.drivers:
        if file is not None:
            yield Check.that(f"drivers.{name}", file.is_file(), f"there is no file {file}", str(file))
    for name, checks in parts or [("this computer", _local(platforms))]:
        yield from _until_it_fails(name, checks)


def _until_it_fails(name: str, checks: Iterator[Check]) -> Iterator[Check]:
    try:
        yield from checks
    except VgpubenchError as error:
        yield Check(name=name, outcome="fail", detail=str(error))


def _local(platforms: Platforms) -> Iterator[Check]:
    for profile in ("cpu", "whole"):
        keys = {"name": "doctor", "platform": "local", "tenants": {"profile": profile}, "workloads": {"model": "bert"}}
        scenario, name = Scenario.model_validate(keys), f"this computer's {'CPU' if profile == 'cpu' else 'GPU'}"
        if reason := platforms.local.obstacle(scenario):
            yield Check(name=name, outcome="fail" if scenario.on_cpu else "warn", detail=reason)
        else:
            with platforms.local.deploy(scenario) as deployment:
                (tenant,) = deployment.tenants
                yield from _inference(name, tenant, "local", platforms)
            assert tenant.info.host_facts is not None
            if scenario.on_cpu:
                yield governor_check("this computer", tenant.info.host_facts)
            else:
                yield numa_check("this computer", {"local-gpu": [tenant.info.host_facts]})


def _scenarios(gpu: str | None) -> list[Scenario]:
    found = []
    for scenario in all_scenarios():
        with contextlib.suppress(NotApplicable):
            found += [Overrides(gpu=gpu).apply(scenario)] * (scenario.platform == "vsphere" and not scenario.trains)
    return found


def _vsphere(platforms: Platforms, scenarios: list[Scenario]) -> Iterator[Check]:
    for board in dict.fromkeys(scenario.board for scenario in scenarios):
        yield from _image_support(board, platforms.lab)
    pool = platforms.vsphere.pool
    yield from overview.examine(pool, scenarios)
    if not (running := [vm for vm in pool.members(pool.inventory()) if vm.on]):
        yield Check(name="guests", outcome="unverified", detail="no VM is on. Provision a scenario, then ask again.")
        return
    platforms.vsphere.claim()

    def guest(position: int) -> Iterator[Check]:
        backing = next((device.backing for device in running[position].gpus), None)
        profile = Profile("cpu" if backing is None else "time-sliced" if backing == "vgpu" else "passthrough", "")
        with platforms.vsphere.connected([running[position]], _FIRST_CONTACT_S) as (machine,):
            yield from _machine(machine, profile, platforms, in_vm=True)

    for position, vm in enumerate(running):
        yield from _until_it_fails(vm.name, guest(position))


def _bare_metal(platforms: Platforms, position: int) -> Iterator[Check]:
    listed = platforms.lab.bare_metal[position]
    with platforms.bare_metal.connected(listed, claimed=True) as machine:
        gpus = yield from _machine(machine, Profile("whole", "whole"), platforms, in_vm=False)
        allowed = [gpu for gpu in gpus if listed.gpu_address in (None, gpu.address)]
        yield from examine_machine(machine, allowed, platforms.lab)


def _machine(
    machine: Containers, profile: Profile, platforms: Platforms, in_vm: bool
) -> Generator[Check, None, Sequence[GpuState]]:
    """Yields a machine's checks. Returns its GPUs, if it was ready enough for them to be read."""
    name, workspace = machine.docker.host.name, machine.workspace
    yield Check(name=f"{name}, SSH", outcome="pass", detail="logged in")
    workspace.run(["true"], sudo=True).check("use sudo")
    yield Check(name=f"{name}, sudo", outcome="pass", detail="works")
    has_image = machine.docker.has_image(machine.image)
    free = workspace.run(script('df -Pk "$1" /var/lib/docker 2>/dev/null', workspace.path)).text.splitlines()[1:]
    free_gb = min((int(found[1]) >> 20 for line in free if (found := re.search(r"(\d+) +\d+% ", line))), default=0)
    short = f"{free_gb} GB are free, and {_FREE_GB[has_image]} GB are needed. Enlarge it, or set `ssh.work_dir`."
    yield Check.that(f"{name}, disk", free_gb >= _FREE_GB[has_image], short, f"{free_gb} GB free")
    ready = has_image
    for playbook in platforms.machines.playbooks(profile, in_vm):
        ready &= (held := holds(playbook, workspace))
        yield Check.that(f"{name}, {playbook.name}", held, "does not hold. `vgpubench provision` applies it.", "holds")
    yield Check.that(f"{name}, image", has_image, "is missing. `vgpubench provision` brings it.", machine.image)
    if not ready:
        return ()
    device = None
    gpus: Sequence[GpuState] = ()
    if profile.type != "cpu":
        gpus = machine.gpus()
        gpu = next((gpu for gpu in gpus if not gpu.processes and (gpu.slices or not gpu.mig.enabled)), None)
        if gpu is None:
            yield Check(name=f"{name}, GPU", outcome="warn", detail="none is free and has a device to compute on")
            return gpus
        device = next(iter(gpu.slices.values()), gpu.device)
        yield _driver_check(machine, device.driver)
        yield from _image_support(board_of_card(device.pci_id, device.name), platforms.lab)
    info = Tenant(name="doctor", profile=profile.name, host=name, device=device)
    tenant = platforms.machines.tenant(machine, info, [device] if device else [], trains=False)
    yield from _inference(name, tenant, "vsphere" if in_vm else "bare-metal", platforms)
    return gpus


def _image_support(board: Board | None, lab: Lab) -> Iterator[Check]:
    reason = image_obstacle(board, lab, trains=False)
    if board is not None and reason is not None:
        yield Check(name=board.name, outcome="fail", detail=f"{reason}.")


def _driver_check(machine: Containers, driver: str | None) -> Check:
    name = f"{machine.docker.host.name}, driver"
    variables = machine.docker("image", "inspect", "--format", "{{.Config.Env}}", machine.image).text
    cuda = re.search(r"\bCUDA_VERSION=(\d+)", variables)
    if not cuda or not driver or (needed := DRIVER_FOR_CUDA.get(int(cuda[1]))) is None:
        return Check(name=name, outcome="unverified", detail=f"cannot tell whether driver {driver} suits the image")
    old = f"{driver} is too old for CUDA {cuda[1]}, which needs R{needed}. Set an older `container.triton_tag`."
    return Check.that(name, driver_branch(driver) >= needed, old, f"{driver} suits the image's CUDA {cuda[1]}")


def _inference(name: str, tenant: ReadyTenant, platform: str, platforms: Platforms) -> Iterator[Check]:
    provider = lab_provider(platforms.lab, platform, on_cpu=not tenant.on_gpu)
    workload = small_workload("resnet50", provider, "fp32", tenant.on_gpu, quiet_supplies(platforms))
    seat = Seat.untuned(tenant, workload, RULESETS["quick"])
    job = seat.job(Traffic("single-stream", 1, 64), "doctor", restart=True)
    with Crew([tenant]) as crew, tempfile.TemporaryDirectory() as folder:
        outcome = crew.run([tenant], [job], Path(folder), lambda *_: None)[0].outcome
    served = f"Triton {outcome.versions.get('triton')} answered rightly, with the provider {provider}"
    yield Check.that(f"{name}, inference", outcome.error is None, str(outcome.error), served)
    for check in outcome.checks:
        if check.outcome != "pass" or check.detail.startswith("licensed after"):
            yield check.model_copy(update={"name": f"{name}, {check.name}"})
