"""Changes an ESXi host's driver, graphics type or MIG mode. Only `vgpubench host` does this, and it never reboots."""

import contextlib
import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.host import CommandResult, script
from vgpubench.hosts.playbooks import NEEDS_REBOOT, Playbook
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.workspace import read_in_chunks
from vgpubench.platforms.interface import HostChange
from vgpubench.platforms.vsphere.bundles import vibs_in
from vgpubench.platforms.vsphere.doctor import IMAGE_WARNING
from vgpubench.platforms.vsphere.graphics import set_shared_direct
from vgpubench.platforms.vsphere.planning.vgpu_types import AI_ENTERPRISE_MEND
from vgpubench.progress import Progress
from vgpubench.schema.pci import pci_address
from vgpubench.spec.lab import Drivers, Lab, Login, Ssh, Vsphere
from vgpubench.wording import password_variable

ACTIONS = ("driver", "graphics", "mig-on", "mig-off")
_PROFILE_TYPES = {"mig-on": "mig", "mig-off": "time-sliced"}
"""The type of profile that an action prepares for. The lab file may name a host and a GPU for each type."""
_CANNOT_HOLD = 2
"""A playbook's exit status when its input or the hardware rules the change out."""
_PLAYBOOK_LIMIT_S = 1800
_COPIES = {"BUNDLE": "/var/run/log/vgpubench-driver.zip", "DAEMON": "/var/run/log/vgpubench-daemon.zip"}
"""Where a playbook's files go: on the scratch partition, because /tmp is a RAM disk too small for the driver."""


def change_host(change: HostChange, lab: Lab, progress: Progress) -> str:
    """Carry out one of `ACTIONS` unless it holds already, and return a line that says what came of it."""
    action = change.action
    config = lab.vsphere
    if config is None:
        raise InputError("This needs a lab file with a `vsphere` section.")
    lab_host_names, lab_gpu_address = config.place_for(_PROFILE_TYPES.get(action, ""))
    host_name = change.host_name
    if not host_name:
        if len(lab_host_names) != 1:
            raise InputError(f"Say which host with --host: {', '.join(lab_host_names) or 'the lab file names none'}.")
        host_name = lab_host_names[0]

    if action == "graphics":
        return set_shared_direct(config, host_name, _parse_gpu_address(change.gpu_address), change.check_only)
    if action == "driver":
        playbook = _driver_playbook(lab.drivers, progress)
    else:
        variables = {"MIG": action.removeprefix("mig-"), "GPU": change.gpu_address or lab_gpu_address or ""}
        playbook = Playbook("esxi/mig", variables)
    with contextlib.closing(_shell(host_name, config, lab.ssh)) as host:
        return _check_and_apply(action, playbook, host, change.check_only, progress)


def _parse_gpu_address(gpu_address: str | None) -> str | None:
    if gpu_address is None:
        return None
    try:
        return pci_address(gpu_address)
    except ValueError as error:
        raise InputError(f"--gpu-address: {error}") from error


def _driver_playbook(drivers: Drivers, progress: Progress) -> Playbook:
    """The playbook for the lab's bundles. With none, it can only check that AI Enterprise's driver is there."""
    bundle = drivers.esxi_bundle
    if bundle is None:
        return Playbook("esxi/driver")
    vibs = vibs_in(bundle, "drivers.esxi_bundle")
    if not any(vib.name.lower().endswith("driver") for vib in vibs):
        raise InputError(
            f"`drivers.esxi_bundle`: {bundle.name} holds {vibs[0].name}, which is no host driver. "
            "Name the NVD-AIE .zip here, and the nvd-gpu-mgmt-daemon .zip as `drivers.esxi_daemon`."
        )
    if not any("-AIE" in vib.name for vib in vibs):
        progress.warn(f"{bundle.name} holds NVIDIA's graphics driver. {AI_ENTERPRISE_MEND}")

    files = {"BUNDLE": bundle}
    if drivers.esxi_daemon:
        vibs += vibs_in(drivers.esxi_daemon, "drivers.esxi_daemon")
        files["DAEMON"] = drivers.esxi_daemon
    else:
        progress.warn("If NVIDIA's download holds an nvd-gpu-mgmt-daemon .zip, name it as `drivers.esxi_daemon`.")
    versions = " ".join(f"{vib.name}={vib.version}" for vib in vibs)
    return Playbook("esxi/driver", {"VIBS": versions}, files)


# Running a playbook. ESXi lacks tools that a guest has, such as `timeout`, so `playbooks.ensure` will not do.


def _check_and_apply(action: str, playbook: Playbook, host: SshHost, check_only: bool, progress: Progress) -> str:
    checked = _run(playbook, "check", host, copies={})
    if checked.ok:
        return f"{action} already holds on {host.name}."
    if checked.status == _CANNOT_HOLD:
        checked.check(f"check {action}")  # raises, with the playbook's reason
    if check_only:
        raise VgpubenchError(f"{action} does not hold on {host.name}. {checked.text}".strip())
    if action == "driver" and not playbook.files:
        raise InputError(
            "Set `drivers.esxi_bundle` to NVIDIA AI Enterprise's NVD-AIE .zip, and `drivers.esxi_daemon` to the "
            "nvd-gpu-mgmt-daemon .zip beside it."
        )

    applied = _apply(playbook, host, progress)
    if applied.status == NEEDS_REBOOT:
        if action == "driver":
            progress.note(IMAGE_WARNING)
        return f"{action} is set on {host.name}, and takes effect when you reboot it."
    applied.check(f"apply {action}")
    last_line = applied.text.rpartition("\n")[2]
    return f"{action} now holds on {host.name}. {last_line}".strip()


def _apply(playbook: Playbook, host: SshHost, progress: Progress) -> CommandResult:
    """Copy the playbook's files to the host, apply it, and remove the copies."""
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
        copied = host.run(script('cat >"$1"', destination), stdin=read_in_chunks(file, update))
        copied.check(f"copy {file.name}")


def _run(playbook: Playbook, verb: str, host: SshHost, copies: Mapping[str, str]) -> CommandResult:
    """Send the playbook on standard input, and run it with the argument `check` or `apply`."""
    set_argument = f"set -- {shlex.quote(verb)}\n".encode()
    text = set_argument + playbook.text(copies)
    return host.run(script('eval "$(cat)"'), stdin=text, limit_s=_PLAYBOOK_LIMIT_S, has_timeout=False)


# Logging in. ESXi takes other keys than a Linux guest does, so the lab file has a login of its own for it.


def _shell(address: str, config: Vsphere, ssh: Ssh) -> SshHost:
    key_file = config.ssh_key_file
    if key_file and not key_file.is_file():
        raise InputError(f"`vsphere.ssh_key_file`: there is no file {key_file}.")
    login = Login(user=config.ssh_user, key_file=key_file)
    return SshHost(address, ssh, login, password=_ssh_password(config), if_refused=_refused_login_mend(config))


def _ssh_password(config: Vsphere) -> str | None:
    if config.ssh_password_env is None:
        return None
    password = os.environ.get(config.ssh_password_env)
    if not password:
        variable = password_variable(config.ssh_password_env, "vsphere.ssh_password_env")
        raise InputError(f"ESXi's password for {config.ssh_user} is needed. Set {variable}.")
    return password


def _refused_login_mend(config: Vsphere) -> str:
    if config.ssh_password_env:
        return (
            f"Check `vsphere.ssh_user`, the password in {config.ssh_password_env}, and that the host is not in "
            "lockdown mode. ESXi locks the account for a while after several wrong passwords"
        )
    return (
        f"ESXi takes RSA and ECDSA keys, not Ed25519, and reads them from /etc/ssh/keys-{config.ssh_user}/"
        "authorized_keys. Name such a key as `vsphere.ssh_key_file`, or the variable that holds the password as "
        "`vsphere.ssh_password_env`"
    )
