"""Checks and applies playbooks on a guest.

A playbook is a shell script under `playbooks/`. With the argument `check` it tells whether the machine is already as
it should be, in which case the playbook *holds*. With `apply` it makes the machine so.
"""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.workspace import Workspace
from vgpubench.progress import Progress
from vgpubench.shipped import shipped
from vgpubench.spec.lab import Lab
from vgpubench.text import read_text

NEEDS_REBOOT = 3
"""The exit status of a playbook whose change takes effect only after a reboot."""
_CHECK_LIMIT_S = 600
_APPLY_LIMIT_S = 3600


@dataclass(frozen=True)
class Playbook:
    """A playbook's name, such as `guest/docker`, and its inputs."""

    name: str
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Path | None] = field(default_factory=dict)
    """Files by the variable that gets their path. They are copied only to apply it, and removed afterwards."""

    def text(self, paths: Mapping[str, str] | None = None) -> bytes:
        """The script, after lines that set its variables and the `paths` of its copied files.

        A variable can hold a proxy's password, so none goes on a command line.
        """
        variables = {**self.variables, **(paths or {})}
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
        body = read_text(shipped("playbooks") / f"{self.name}.sh")  # drops the line ends of a Windows checkout
        return (exports + body).encode()


def guest_playbooks(lab: Lab, gpu: bool, in_vm: bool, vgpu: bool) -> list[Playbook]:
    """The playbooks that prepare a machine for tenants, in the order in which to apply them."""
    proxy = lab.proxy_environment
    playbooks = [Playbook("guest/packages", proxy), Playbook("guest/docker", proxy)]
    if not gpu:
        return playbooks
    playbooks.append(_driver_playbook(lab, in_vm, vgpu))
    playbooks.append(Playbook("guest/container-toolkit", proxy))
    if vgpu:
        playbooks.append(Playbook("guest/license", files={"TOKEN": lab.drivers.license_token}))
    else:
        playbooks.append(Playbook("guest/persistence"))
        playbooks.append(Playbook("guest/fabric-manager", proxy))
    playbooks.append(Playbook("guest/gpu-check"))
    return playbooks


def _driver_playbook(lab: Lab, in_vm: bool, vgpu: bool) -> Playbook:
    # A pool VM keeps its vGPU driver when it gets a passthrough GPU, so the two are compared like with like.
    if vgpu or (in_vm and lab.drivers.grid_installer is not None):
        driver = "grid"
        installer = lab.drivers.grid_installer
    else:
        driver = "datacenter"
        installer = lab.drivers.datacenter_installer
    return Playbook("guest/driver", {**lab.proxy_environment, "KIND": driver}, {"INSTALLER": installer})


def rdma_playbook(lab: Lab, position: int) -> Playbook:
    """The playbook that sets up RDMA on the machine at this position, from 0, among the scenario's."""
    variables = dict(lab.proxy_environment)
    subnet = lab.training.rdma_subnet
    if subnet is not None:
        machines = position + 1
        usable_addresses = subnet.num_addresses - 2  # without the network's own and the broadcast address
        if machines > usable_addresses:
            raise InputError(f"`training.rdma_subnet`: {subnet} is too small for {machines} machines.")
        variables["ADDRESS"] = f"{subnet[position + 1]}/{subnet.prefixlen}"
    return Playbook("guest/rdma", variables)


def holds(playbook: Playbook, workspace: Workspace) -> bool:
    """Whether the playbook's check passes on the machine."""
    path = _write_script(playbook, workspace, paths={})
    return workspace.run(["sh", path, "check"], sudo=True, limit_s=_CHECK_LIMIT_S).ok


def ensure(playbook: Playbook, workspace: Workspace, progress: Progress) -> None:
    """Apply the playbook unless it holds, and check that it holds afterwards."""
    if holds(playbook, workspace):
        return
    copies = []
    paths = {}
    for variable, file in playbook.files.items():
        if file is None:
            continue
        if not file.is_file():
            raise InputError(f"`drivers`: there is no file {file}.")
        copy = workspace.copy(file)
        copies.append(copy)
        paths[variable] = f"{workspace.path}/{copy}/{file.name}"

    host = workspace.host.name
    with progress.task(f"Applying {playbook.name} on {host}"):
        path = _write_script(playbook, workspace, paths)
        result = workspace.run_detached(path, "apply", sudo=True, limit_s=_APPLY_LIMIT_S)
    for copy in copies:
        workspace.remove_copy(copy)

    if result.status == NEEDS_REBOOT:
        raise VgpubenchError(f"{playbook.name} needs a reboot of {host}. Reboot it, then run the command again.")
    result.check(f"apply {playbook.name}")
    if not holds(playbook, workspace):
        raise VgpubenchError(f"{playbook.name} was applied on {host}, yet it does not hold. See {path}.log there.")


def _write_script(playbook: Playbook, workspace: Workspace, paths: Mapping[str, str]) -> str:
    """Put the playbook on the machine, and return its path there."""
    return workspace.write(f"playbooks/{playbook.name}.sh", playbook.text(paths))
