"""One node's `torchrun`, and its ranks."""

import contextlib
import os
import re
import socket
import subprocess
from pathlib import Path

import psutil

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.training.runner.job import NCCL_LOGS, TrainingJob, error_file
from vgpubench.own_package import importable_from
from vgpubench.schema.control import TorchInstall
from vgpubench.schema.jobs import OUT_OF_MEMORY


class Torchrun:
    def __init__(self, job: TrainingJob, install: TorchInstall, folder: Path) -> None:
        self._folder = folder
        self._log = folder / "torchrun.log"
        search = os.pathsep.join([importable_from(folder.parent / "path"), *install.packages])
        variables = {"PYTHONPATH": search, "OMP_NUM_THREADS": str(job.settings.threads), "TMPDIR": str(folder.parent)}
        variables |= {"MKL_NUM_THREADS": str(job.settings.threads), "OPENBLAS_NUM_THREADS": str(job.settings.threads)}
        variables["PYTHONDONTWRITEBYTECODE"] = ""  # or every start compiles PyTorch anew
        command = [install.python, "-P", "-m", "torch.distributed.run"]
        command += [f"--nnodes={job.nodes}", f"--node-rank={job.node}", f"--nproc-per-node={job.ranks}"]
        command += [f"--master-addr={job.master}", f"--master-port={job.port}"]
        command += [
            "--max-restarts=0",
            "--module",
            "vgpubench.kinds.training.runner.ranks",
            str(folder),
            str(os.getpid()),
        ]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=folder,
                env=os.environ | variables | network_settings(job, folder),
            )

    def processes(self) -> list[psutil.Process]:
        """By their command lines, since each rank has a session of its own and may outlive `torchrun`."""
        return [one for one in psutil.process_iter(["cmdline"]) if self._is_ours(one.info["cmdline"] or [])]

    def _is_ours(self, words: list[str]) -> bool:
        return words[-3:] == ["vgpubench.kinds.training.runner.ranks", str(self._folder), str(os.getpid())]

    def has_ended(self) -> bool:
        """Raises if it failed."""
        if not (status := self._process.poll()):
            return status == 0
        log = self._log.read_text(errors="replace")
        ends = re.findall(r"rank +: ([0-9]+) .*\n\s*exitcode +: (-[0-9]+)", log)
        # torchrun itself ends the others with signal 15.
        if killed := next(((rank, code[1:]) for rank, code in ends if code != "-15"), None):
            raise JobFailed(f"rank {killed[0]} was killed by signal {killed[1]}")
        if errors := sorted(self._folder.glob(error_file("*")), key=lambda file: file.stat().st_mtime_ns):
            text = errors[0].read_text(errors="replace")
            raise JobFailed(f"{OUT_OF_MEMORY}: {text}" if "OutOfMemory" in text else text)
        last = next((line.strip() for line in reversed(log.splitlines()) if re.search("[a-z]", line)), "")
        raise JobFailed(f"torchrun ended with status {status}: {last[:400]}")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()


def network_settings(job: TrainingJob, folder: Path, devices: Path = Path("/sys/class/net")) -> dict[str, str]:
    interface = job.interface or _interface_towards(job.master)
    if not (devices / interface).exists():
        known = ", ".join(sorted(one.name for one in devices.iterdir()))
        raise JobFailed(
            f"there is no network interface {interface}. There are: {known}. See the lab's `training.interfaces`"
        )
    settings = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
    settings |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": str(folder / NCCL_LOGS.replace("*", "%p"))}
    if job.interface:  # or NCCL would use any RDMA adapter that it finds, whatever the interface
        adapters = [one.name for one in (devices / interface / "device/infiniband").glob("*")]
        settings |= {"NCCL_IB_HCA": f"={adapters[0]}"} if adapters else {"NCCL_IB_DISABLE": "1"}
    if job.rdma is not None:
        settings |= {"NCCL_NET_GDR_LEVEL": "SYS" if job.rdma else "LOC", "NCCL_NET_GDR_READ": str(int(job.rdma))}
    return settings


def _interface_towards(address: str) -> str:
    """Gloo would go by the host name, which Debian and Ubuntu map to the loopback."""
    family, *_, target = socket.getaddrinfo(address, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(target)  # only picks a route: nothing is sent
        own = probe.getsockname()[0]
    return next((name for name, found in psutil.net_if_addrs().items() if any(a.address == own for a in found)), "lo")
