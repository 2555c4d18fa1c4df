"""What the platforms do alike for tenants that share a GPU or a slice."""

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import Host, script
from vgpubench.hosts.mps import MpsDaemon
from vgpubench.schema.control import SharedGpuSetup
from vgpubench.schema.jobs import Device
from vgpubench.schema.mps import CONTROL_PROGRAM, OWNER_VARIABLE
from vgpubench.schema.records import Tenant
from vgpubench.schema.sharing import SharingMode

PROCESSES = "/proc"

# Linux cuts a process's name to 15 characters, so the daemon and its servers have the same one. The program that only
# asks a daemon something has it too. Another user's environment cannot be read, so that user's daemon is listed.
_LIST_OTHERS_DAEMONS = """
processes=$1 owner_variable=$2
for name_file in $(grep -lsx nvidia-cuda-mps "$processes"/[0-9]*/comm); do
    process=${name_file%/comm}
    grep -qsz "^$owner_variable=" "$process/environ" && continue
    grep -qszxE -e '-[df]|--daemon|--foreground' "$process/cmdline" && echo "daemon ${process##*/}"
done
true
"""


def shared_gpu_setup(tenant: Tenant, daemon: MpsDaemon | None) -> SharedGpuSetup | None:
    """What the tenant's agent must know of the GPU that it shares. None if it shares none."""
    if tenant.sharing is None or tenant.device is None or tenant.device.kind != "gpu":
        return None
    return SharedGpuSetup(mps=daemon.client(tenant.sharing) if daemon else None)


def refuse_unfit_gpu(host: Host, device: Device, mode: SharingMode) -> None:
    """Raise `VgpubenchError`, with the mend, unless tenants can share this GPU or slice. It changes nothing."""
    daemons = _others_daemons(host)
    if daemons:
        raise VgpubenchError(
            f"An MPS daemon that vgpubench did not start runs on {host.name} (process {', '.join(daemons)}). It could "
            f"take the GPU or our tenants. Have its owner stop it, with `echo quit | {CONTROL_PROGRAM}`."
        )
    if mode == "time-slice" and not device.mig_slices and _is_exclusive(host, device):
        raise VgpubenchError(
            f"The GPU of {host.name} is in the compute mode EXCLUSIVE_PROCESS, so only one tenant could use it. "
            f"Run `sudo nvidia-smi -i {device.uuid} -c DEFAULT` there."
        )


def _others_daemons(host: Host) -> list[str]:
    """The process ids of the MPS control daemons that no vgpubench started."""
    listing = host.run(script(_LIST_OTHERS_DAEMONS, PROCESSES, OWNER_VARIABLE)).check("look for MPS daemons")
    return [line.removeprefix("daemon ") for line in listing.text.splitlines() if line.startswith("daemon ")]


def _is_exclusive(host: Host, device: Device) -> bool:
    query = ["nvidia-smi", "-i", str(device.uuid), "--query-gpu=compute_mode", "--format=csv,noheader"]
    return "exclusive" in host.run(query).text.lower()
