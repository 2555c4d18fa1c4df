"""One node's `torchrun`, and its ranks."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import psutil

from vgpubench.agent.errors import JobFailed, cause_of_exit
from vgpubench.kinds.training.runner.job import NCCL_LOGS, TrainingJob, error_file
from vgpubench.own_package import importable_from
from vgpubench.schema.control import TorchInstall
from vgpubench.schema.jobs import JobOutcome

_RANKS_MODULE = "vgpubench.kinds.training.runner.ranks"
_KILLED_RANK = re.compile(r"rank +: ([0-9]+) .*\n\s*exitcode +: -([0-9]+)")
"""In torchrun's summary of a failure: a rank, and the signal that killed it."""
_DISCARD_PORT = 9


class Torchrun:
    """The `torchrun` process of one job."""

    def __init__(self, job: TrainingJob, install: TorchInstall, folder: Path) -> None:
        self._job = job
        self._install = install
        self._folder = folder
        self._log = folder / "torchrun.log"
        self._rank_arguments = [_RANKS_MODULE, str(folder), str(os.getpid())]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start the ranks. They meet the other nodes' ranks, and begin to warm up."""
        job = self._job
        command = [
            self._install.python,
            "-P",
            "-m",
            "torch.distributed.run",
            f"--nnodes={job.nodes}",
            f"--node-rank={job.node}",
            f"--nproc-per-node={job.ranks}",
            f"--master-addr={job.master}",
            f"--master-port={job.port}",
            "--max-restarts=0",
            "--module",
            *self._rank_arguments,
        ]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self._folder, env=self._environment()
            )

    def processes(self) -> list[psutil.Process]:
        """`torchrun` and the ranks. Found by command line: each rank has its own session and may outlive `torchrun`."""
        ours = []
        for process in psutil.process_iter(["cmdline"]):
            command = process.info["cmdline"] or []
            if command[-len(self._rank_arguments) :] == self._rank_arguments:
                ours.append(process)
        return ours

    def has_ended(self) -> bool:
        """Whether all ranks have ended well. Raises `JobFailed` if `torchrun` has failed."""
        assert self._process is not None, "asked only after the start"
        status = self._process.poll()
        if status is None:
            return False
        if status != 0:
            raise self._failure(status)
        return True

    def stop(self) -> None:
        """Kill `torchrun` and the ranks."""
        if self._process is None:
            return
        self._process.kill()
        self._process.wait()
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _environment(self) -> dict[str, str]:
        agent_folder = self._folder.parent
        threads = str(self._job.settings.threads)
        variables = {
            "PYTHONPATH": os.pathsep.join([importable_from(agent_folder / "path"), *self._install.packages]),
            "PYTHONDONTWRITEBYTECODE": "",  # or every start compiles PyTorch anew
            "TMPDIR": str(agent_folder),
            "OMP_NUM_THREADS": threads,
            "MKL_NUM_THREADS": threads,
            "OPENBLAS_NUM_THREADS": threads,
        }
        return os.environ | variables | network_settings(self._job, self._folder)

    def _failure(self, status: int) -> JobFailed:
        """A signal that killed a rank, or else the first rank's error, or else torchrun's last words."""
        log = self._log.read_text(errors="replace")
        for rank, signal_number in _KILLED_RANK.findall(log):
            if int(signal_number) != signal.SIGTERM:  # with which torchrun itself ends the other ranks
                cause = cause_of_exit(-int(signal_number))
                return JobFailed(f"rank {rank} was killed by signal {signal_number}", cause)

        error_files = list(self._folder.glob(error_file("*")))
        if error_files:
            earliest = min(error_files, key=lambda file: file.stat().st_mtime_ns)
            outcome = JobOutcome.model_validate_json(earliest.read_bytes())
            return JobFailed(str(outcome.error), outcome.cause)

        lines_with_words = [line.strip() for line in log.splitlines() if re.search("[a-z]", line)]
        last_words = lines_with_words[-1] if lines_with_words else ""
        return JobFailed(f"torchrun ended with status {status}: {last_words[:400]}", cause_of_exit(status))


def network_settings(job: TrainingJob, folder: Path, devices: Path = Path("/sys/class/net")) -> dict[str, str]:
    """The environment variables that keep Gloo and NCCL on the job's network interface."""
    interface = job.interface or _interface_towards(job.master)
    if not (devices / interface).exists():
        known = ", ".join(sorted(device.name for device in devices.iterdir()))
        raise JobFailed(
            f"there is no network interface {interface}. There are: {known}. See the lab's `training.interfaces`"
        )
    settings = {
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": f"={interface}",  # "=" asks for this exact name, not for a prefix
        "NCCL_DEBUG": "INFO",
        "NCCL_DEBUG_FILE": str(folder / NCCL_LOGS.replace("*", "%p")),
    }
    if job.interface:  # or NCCL would use any RDMA adapter that it finds, whatever the interface
        adapters = list((devices / interface / "device/infiniband").glob("*"))
        if adapters:
            settings["NCCL_IB_HCA"] = f"={adapters[0].name}"
        else:
            settings["NCCL_IB_DISABLE"] = "1"
    if job.rdma is not None:
        settings["NCCL_NET_GDR_LEVEL"] = "SYS" if job.rdma else "LOC"
        settings["NCCL_NET_GDR_READ"] = "1" if job.rdma else "0"
    return settings


def _interface_towards(address: str) -> str:
    """The interface that leads to an address. Gloo would go by the host name, which Debian maps to the loopback."""
    family, *_, target = socket.getaddrinfo(address, _DISCARD_PORT, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(target)  # only picks a route: nothing is sent
        own_address = probe.getsockname()[0]
    for interface, entries in psutil.net_if_addrs().items():
        if any(entry.address == own_address for entry in entries):
            return interface
    return "lo"
