"""Changes an ESXi host. Only `vgpubench host` does this, and it never reboots."""

import contextlib
import shlex
from collections.abc import Mapping
from pathlib import Path

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.host import CommandResult, script
from vgpubench.hosts.playbooks import NEEDS_REBOOT, Playbook
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.workspace import read_in_chunks
from vgpubench.platforms.vsphere.bundles import vibs_in
from vgpubench.platforms.vsphere.doctor import IMAGE_WARNING
from vgpubench.platforms.vsphere.esxi_login import esxi_shell
from vgpubench.platforms.vsphere.graphics import share_directly
from vgpubench.platforms.vsphere.vgpu_types import AI_ENTERPRISE_MEND
from vgpubench.progress import Progress
from vgpubench.spec.lab import Drivers, Lab
from vgpubench.spec.lab_fields import pci_address

ACTIONS = ("driver", "graphics", "mig-on", "mig-off")
_KINDS = {"mig-on": "mig", "mig-off": "time-sliced"}
_CANNOT_HOLD = 2
"""A playbook's status when its input or the hardware rules the change out."""
# These are on the scratch partition, because /tmp is a RAM disk that is too small for the driver.
_COPIES = {"BUNDLE": "/var/run/log/vgpubench-driver.zip", "DAEMON": "/var/run/log/vgpubench-daemon.zip"}


def change_host(
    action: str, lab: Lab, name: str | None, gpu_address: str | None, check_only: bool, progress: Progress
) -> str:
    config = lab.vsphere
    if config is None:
        raise InputError("This needs a lab file with a `vsphere` section.")
    names, labs_address = config.place_for(_KINDS.get(action, ""))
    if name is None and len(names) != 1:
        raise InputError(f"Say which host with --host: {', '.join(names) or 'the lab file names none'}.")
    name = name or names[0]
    if action == "graphics":
        return share_directly(config, name, _checked_address(gpu_address), check_only)
    if action == "driver":
        playbook = _driver_playbook(lab.drivers, progress)
    else:
        variables = {"MIG": action.removeprefix("mig-"), "GPU": gpu_address or labs_address or ""}
        playbook = Playbook("esxi/mig", variables)
    with contextlib.closing(esxi_shell(name, config, lab.ssh)) as host:
        return _converge(action, playbook, host, check_only, progress)


def _checked_address(gpu_address: str | None) -> str | None:
    if gpu_address is None:
        return None
    try:
        return pci_address(gpu_address)
    except ValueError as error:
        raise InputError(f"--gpu-address: {error}") from error


def _driver_playbook(drivers: Drivers, progress: Progress) -> Playbook:
    """Without a bundle it can only check that some release of AI Enterprise's driver is there."""
    if drivers.esxi_bundle is None:
        return Playbook("esxi/driver")
    vibs = vibs_in(drivers.esxi_bundle, "drivers.esxi_bundle")
    if not any(vib.name.lower().endswith("driver") for vib in vibs):
        raise InputError(
            f"`drivers.esxi_bundle`: {drivers.esxi_bundle.name} holds {vibs[0].name}, which is no host driver. "
            "Name the NVD-AIE .zip here, and the nvd-gpu-mgmt-daemon .zip as `drivers.esxi_daemon`."
        )
    if not any("-AIE" in vib.name for vib in vibs):
        progress.warn(f"{drivers.esxi_bundle.name} holds NVIDIA's graphics driver. {AI_ENTERPRISE_MEND}")
    files = {"BUNDLE": drivers.esxi_bundle}
    if drivers.esxi_daemon:
        vibs += vibs_in(drivers.esxi_daemon, "drivers.esxi_daemon")
        files["DAEMON"] = drivers.esxi_daemon
    else:
        progress.warn("If NVIDIA's download holds an nvd-gpu-mgmt-daemon .zip, name it as `drivers.esxi_daemon`.")
    wanted = " ".join(f"{vib.name}={vib.version}" for vib in vibs)
    return Playbook("esxi/driver", {"VIBS": wanted}, files)


def _converge(action: str, playbook: Playbook, host: SshHost, check_only: bool, progress: Progress) -> str:
    checked = _run(playbook, "check", host, {})
    if checked.ok:
        return f"{action} already holds on {host.name}."
    if checked.status == _CANNOT_HOLD:
        checked.check(f"check {action}")
    if check_only:
        raise VgpubenchError(f"{action} does not hold on {host.name}. {checked.text}".strip())
    if action == "driver" and not playbook.files:
        raise InputError(
            "Set `drivers.esxi_bundle` to NVIDIA AI Enterprise's NVD-AIE .zip, and `drivers.esxi_daemon` to the "
            "nvd-gpu-mgmt-daemon .zip beside it."
        )
    done = _apply(playbook, host, progress)
    if done.status == NEEDS_REBOOT:
        if action == "driver":
            progress.note(IMAGE_WARNING)
        return f"{action} is set on {host.name}, and takes effect when you reboot it."
    done.check(f"apply {action}")
    last_line = done.text.rpartition("\n")[2]
    return f"{action} now holds on {host.name}. {last_line}".strip()


def _apply(playbook: Playbook, host: SshHost, progress: Progress) -> CommandResult:
    copies = {}
    try:
        for variable, file in playbook.files.items():
            assert file is not None
            copies[variable] = _COPIES[variable]
            _copy(file, host, copies[variable], progress)
        return _run(playbook, "apply", host, copies)
    finally:
        if copies:
            with contextlib.suppress(VgpubenchError):  # the error that ended the work is the one to show
                host.run(["rm", "-f", *copies.values()], has_timeout=False)


def _copy(file: Path, host: SshHost, destination: str, progress: Progress) -> None:
    with progress.task(f"Copying {file.name} to {host.name}") as update:
        host.run(script('cat >"$1"', destination), stdin=read_in_chunks(file, update)).check(f"copy {file.name}")


def _run(playbook: Playbook, verb: str, host: SshHost, copies: Mapping[str, str]) -> CommandResult:
    whole = f"set -- {shlex.quote(verb)}\n".encode() + playbook.text(copies)
    return host.run(script('eval "$(cat)"'), stdin=whole, limit_s=1800, has_timeout=False)
