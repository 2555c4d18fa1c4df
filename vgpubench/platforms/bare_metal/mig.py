"""Sets the MIG state of a machine's GPUs for a scenario, and puts the earlier one back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import how_to_name
from vgpubench.gpus.profiles import Profile, ProfileError
from vgpubench.hosts.containers import DockerHost
from vgpubench.platforms.bare_metal.geometry import TenantSlice, plan_slices
from vgpubench.platforms.devices import gpus_of_tenant
from vgpubench.schema.gpu_state import GpuState, MigState
from vgpubench.schema.jobs import Device
from vgpubench.schema.sharing import Sharing
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.splits import physical_gpus

_SAVED = "mig-before.json"
"""Kept on the machine itself, so that any later command can restore it after a crash."""
_STATES = TypeAdapter(list[MigState])


@dataclass(frozen=True)
class GpuShare:
    """What one tenant has of its machine's GPUs."""

    profile: Profile
    fraction: float
    """Its part of the scenario's GPUs."""
    devices: tuple[Device, ...] = ()
    gpu_address: str | None = None
    """The PCI address of its first GPU."""


def free_gpus(machine: DockerHost, scenario: Scenario, addresses: Collection[str]) -> list[GpuState]:
    """As many GPUs as the scenario needs, each of its board and not in use. They are among any `addresses` given."""
    if scenario.on_cpu:
        return []
    host = machine.docker.host.name
    needed = physical_gpus(scenario.devices_per_host) or 0
    gpus = machine.gpus()
    allowed = [gpu for gpu in gpus if not addresses or gpu.address in addresses]
    suitable = [gpu for gpu in allowed if _suits(gpu, scenario)]
    if len(suitable) < needed:
        present = ", ".join(f"{gpu.device.name} at {gpu.address}" for gpu in gpus) or "none"
        sentences = [f"This needs {needed} × {_wanted(scenario)}, and {host} has {present}."]
        for gpu in allowed:
            if scenario.board and gpu not in suitable:
                sentences.append(how_to_name(gpu.device.pci_id, gpu.device.name))
        raise VgpubenchError(" ".join(dict.fromkeys(sentences)))
    free = [gpu for gpu in suitable if not gpu.processes]
    if len(free) < needed:
        busy = ", ".join(gpu.address for gpu in suitable if gpu.processes)
        raise VgpubenchError(f"The GPU {busy} of {host} is in use. `nvidia-smi` there shows by whom.")
    return free[:needed]


def _suits(gpu: GpuState, scenario: Scenario) -> bool:
    if scenario.board:
        return gpu.device.pci_id in scenario.board.pci_ids
    return gpu.has_mig or not _is_sliced(scenario)


def _wanted(scenario: Scenario) -> str:
    if scenario.board:
        return scenario.board.title
    return "GPU with MIG" if _is_sliced(scenario) else "GPU"


def _is_sliced(scenario: Scenario) -> bool:
    return scenario.profiles[0].type == "mig"


def share_out(machine: DockerHost, gpus: Sequence[GpuState], scenario: Scenario) -> list[GpuShare]:
    """Make the GPUs ready, and return a share for each tenant. Call `restore` afterwards, even if this fails."""
    if scenario.on_cpu:
        return [GpuShare(profile, scenario.share(profile)) for profile in scenario.per_host]
    if _is_sliced(scenario):
        return _share_slices(machine, gpus[0], scenario)
    return _share_whole_gpus(machine, gpus, scenario)


def _share_whole_gpus(machine: DockerHost, gpus: Sequence[GpuState], scenario: Scenario) -> list[GpuShare]:
    in_mig_mode = [gpu for gpu in gpus if gpu.mig.enabled]
    if in_mig_mode:
        _save(machine, in_mig_mode)
        for gpu in in_mig_mode:
            machine.arrange(MigState(uuid=gpu.mig.uuid, enabled=False))
        gpus = _read_again(machine, gpus)
    shares = []
    for position, profile in enumerate(scenario.per_host):
        own = gpus_of_tenant(gpus, profile, position)
        devices = tuple(gpu.device for gpu in own)
        shares.append(GpuShare(profile, scenario.share(profile), devices, own[0].address))
    return shares


def _share_slices(machine: DockerHost, gpu: GpuState, scenario: Scenario) -> list[GpuShare]:
    """Make the scenario's slices on one GPU, and read back where they are."""
    if gpu.mig.enabled:
        planned = _plan_slices(machine, gpu, scenario)  # first, so that a layout that does not fit disturbs nothing
        _save(machine, [gpu])
    else:
        _save(machine, [gpu])
        machine.arrange(MigState(uuid=gpu.mig.uuid, enabled=True))  # only then does it list its profiles
        (gpu,) = _read_again(machine, [gpu])
        planned = _plan_slices(machine, gpu, scenario)
    instances = tuple(tenant_slice.instance for tenant_slice in planned)
    machine.arrange(MigState(uuid=gpu.mig.uuid, enabled=True, instances=instances))
    (gpu,) = _read_again(machine, [gpu])
    if sorted(gpu.slices) != sorted(instance.start for instance in instances):
        host = machine.docker.host.name
        raise VgpubenchError(f"{host} has slices at {sorted(gpu.slices)}, not where they were made.")
    shares = []
    for tenant_slice in planned:
        device = gpu.slices[tenant_slice.instance.start]
        fraction = tenant_slice.share / scenario.hosts
        shares.append(GpuShare(tenant_slice.profile, fraction, (device,), gpu.address))
    if scenario.sharing is None:
        return shares
    return [_part_of(shares[0], profile.sharing) for profile in scenario.per_host if profile.sharing]


def _part_of(whole_slice: GpuShare, sharing: Sharing) -> GpuShare:
    profile = replace(whole_slice.profile, sharing=sharing)
    return replace(whole_slice, profile=profile, fraction=whole_slice.fraction * sharing.compute_share)


def _plan_slices(machine: DockerHost, gpu: GpuState, scenario: Scenario) -> list[TenantSlice]:
    try:
        return plan_slices(gpu, scenario.devices_per_host, scenario.board)
    except ProfileError as error:
        raise VgpubenchError(f"Cannot split the GPU {gpu.address} of {machine.docker.host.name}: {error}") from error


def _read_again(machine: DockerHost, gpus: Sequence[GpuState]) -> list[GpuState]:
    current = _gpus_by_uuid(machine)
    return [current[gpu.mig.uuid] for gpu in gpus]


def _gpus_by_uuid(machine: DockerHost) -> dict[str, GpuState]:
    return {gpu.mig.uuid: gpu for gpu in machine.gpus()}


def _save(machine: DockerHost, gpus: Sequence[GpuState]) -> None:
    """Add these GPUs to the saved states. Other lanes' stay, and so does an earlier one that is yet to be restored."""
    states = {state.uuid: state for state in saved_states(machine)}
    for gpu in gpus:
        states.setdefault(gpu.mig.uuid, gpu.mig)
    machine.workspace.write(_SAVED, _STATES.dump_json(list(states.values())))


def saved_states(machine: DockerHost) -> list[MigState]:
    """The earlier MIG states of the GPUs that we have changed and not yet restored."""
    reading = machine.workspace.run(["cat", f"{machine.workspace.path}/{_SAVED}"])
    return _STATES.validate_json(reading.out) if reading.ok else []


def restore(machine: DockerHost, only: Sequence[GpuState] | None = None) -> None:
    """Put back the MIG states that we changed, in this run or in one that crashed: of all GPUs, or `only` of some."""
    saved = saved_states(machine)
    states = [state for state in saved if only is None or any(gpu.mig.uuid == state.uuid for gpu in only)]
    if not states:
        return
    current = _gpus_by_uuid(machine)
    for state in states:
        gpu = current.get(state.uuid)
        if gpu is None:  # the card has left the machine
            continue
        if gpu.processes:
            raise VgpubenchError(
                f"The GPU {gpu.address} of {machine.docker.host.name} is in use, so its earlier MIG state cannot "
                "be restored. When it is free, run `vgpubench teardown`."
            )
        machine.arrange(state)
    others = [state for state in saved if state not in states]
    if others:
        machine.workspace.write(_SAVED, _STATES.dump_json(others))
    else:
        machine.workspace.run(["rm", f"{machine.workspace.path}/{_SAVED}"])
