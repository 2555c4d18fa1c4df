"""Starts, watches and stops a tenant's Triton server."""

import contextlib
import json
import os
import subprocess
import time
import uuid
from pathlib import Path
from typing import Any

import grpc
import psutil
from tritonclient.grpc import service_pb2, service_pb2_grpc

from vgpubench.agent.errors import JobFailed, cause_of_exit
from vgpubench.agent.stages import Tick
from vgpubench.kinds.common.runner.ports import LOOPBACK, PORT_ATTEMPTS, free_port
from vgpubench.kinds.inference.runner.diagnosis import cause_in_log
from vgpubench.kinds.inference.runner.job import MODEL_NAME, InferenceJob, TritonInstall, TritonInstalls
from vgpubench.kinds.inference.runner.pytorch import files as pytorch
from vgpubench.kinds.inference.runner.repository import CONFIG_FILE, write_repository
from vgpubench.own_package import importable_from

SHARED_MEMORY = Path("/dev/shm")

_START_LIMIT_S = 600
_READY_QUESTION_LIMIT_S = 2
_ZOMBIE_LIMIT_S = 3
"""A healthy Triton has reaped a child that has ended within this time."""
_STEADY_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}
"""glibc raises these as a process frees larger blocks, up to these values. Until then, a Python backend hands each
request's memory back to the kernel and faults it in again, so its speed depends on the largest batch that it has seen.
"""

CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
    ("grpc.max_receive_message_length", -1),  # a reply holds the open outputs of a whole batch
]


def open_channel(address: str) -> Any:
    """A gRPC channel that ignores any proxy, and connects soon after the server begins to listen."""
    return grpc.insecure_channel(address, options=CHANNEL_OPTIONS)


class Triton:
    """A tenant's Triton. It serves one model, and is started anew for another model or configuration."""

    def __init__(self, installs: TritonInstalls, folder: Path, token: str) -> None:
        """Its files go into `folder`. The names of its shared memory begin with the agent's `token`."""
        self._installs = installs
        self._folder = folder
        self._region_prefix = f"{token}-"
        self._repository = folder / "repository"
        self._process: subprocess.Popen[bytes] | None = None
        self._started_for: InferenceJob | None = None
        self._has_client_shm_flag: dict[str, bool] = {}
        """By executable."""
        self._version = ""
        self.log_file = folder / "triton.log"
        self._model_name = MODEL_NAME
        self.address = ""
        """Where it listens for gRPC, once it has started."""

    @property
    def config_file(self) -> Path:
        """The configuration of the model that it last started with."""
        return self._repository / self._model_name / CONFIG_FILE

    def serves(self, job: InferenceJob) -> bool:
        """Whether it is running with this job's model and configuration."""
        earlier = self._started_for
        if earlier is None or self.why_ended() is not None:
            return False
        return earlier.model_folder == job.model_folder and earlier.triton_config == job.triton_config

    def start(self, job: InferenceJob, tick: Tick, limit_s: float = _START_LIMIT_S) -> None:
        """Replace any running server with one for this job, and wait until its model is ready."""
        self.stop()
        self._model_name = job.model_name
        write_repository(self._repository, job)
        for attempt in range(1, PORT_ATTEMPTS + 1):
            server_id = self._launch(
                self._installs.for_provider(job.provider), completes_configs=bool(job.called_configs)
            )
            try:
                self._wait_until_ready(server_id, limit_s, tick)
                break
            except JobFailed:
                if attempt == PORT_ATTEMPTS or "already in use" not in self.read_log():
                    raise
                self.stop()
        self._started_for = job

    def stop(self) -> None:
        """Kill it, because an orderly exit takes seconds and saves nothing that we need."""
        if self._process is None:
            return
        stubs = self._python_backend_stubs()
        self._process.kill()
        for stub in stubs:
            with contextlib.suppress(psutil.Error):
                stub.kill()
        self._process.wait()
        self._process = None
        self._started_for = None
        for region in SHARED_MEMORY.glob(f"{self._region_prefix}*"):
            region.unlink(missing_ok=True)

    def why_ended(self) -> JobFailed | None:
        """Why the server is not running, or None while it is."""
        if self._process is None:
            return JobFailed("Triton is not running")
        status = self._process.poll()
        if status is None:
            return None
        if status < 0:
            return JobFailed(f"Triton was killed by signal {-status}", cause_of_exit(status))
        return JobFailed(f"Triton exited with status {status}: {cause_in_log(self.read_log())}")

    def raise_if_ended(self) -> None:
        """Fail the job if the server is not running."""
        failure = self.why_ended()
        if failure is not None:
            raise failure

    def processes(self) -> list[psutil.Process]:
        """The server, and then the processes that its backend has started. Empty if it is not running."""
        if self._process is None or self._process.poll() is not None:
            return []
        server = psutil.Process(self._process.pid)
        return [server, *server.children(recursive=True)]

    def mapped_files(self) -> set[str]:
        """The names of the files in the server's memory, which include every library that it has loaded."""
        self.raise_if_ended()
        assert self._process is not None
        mappings = Path(f"/proc/{self._process.pid}/maps").read_text(errors="replace")
        return {line.rpartition("/")[2] for line in mappings.splitlines() if "/" in line}

    def versions(self, job: InferenceJob) -> dict[str, str]:
        """The versions of the server that last started, and of what computes behind it."""
        versions = {"triton": self._version, **self._installs.for_provider(job.provider).versions}
        with contextlib.suppress(FileNotFoundError):
            versions |= json.loads((self._repository / MODEL_NAME / pytorch.VERSIONS_FILE).read_bytes())
        return versions

    def read_log(self) -> str:
        """The log of the server that last started, or nothing."""
        if not self.log_file.exists():
            return ""
        return self.log_file.read_text(errors="replace")

    def _launch(self, install: TritonInstall, completes_configs: bool) -> str:
        """Start the process on a free port. Returns its id, which tells it from any other server on that port.

        With `completes_configs`, Triton fills in what a configuration leaves out, as an ensemble's steps often do.
        """
        port = free_port()
        server_id = uuid.uuid4().hex
        environment = self._environment(install)
        command = [
            install.executable,
            f"--model-repository={self._repository}",
            *([] if completes_configs else ["--disable-auto-complete-config"]),
            f"--grpc-address={LOOPBACK}",
            "--allow-http=false",
            "--allow-metrics=false",
            f"--backend-config=python,shm-region-prefix-name={self._region_prefix}",
            *self._client_shm_arguments(install.executable, environment),
            *install.arguments,
            f"--id={server_id}",
            f"--grpc-port={port}",
        ]
        with self.log_file.open("wb") as log:
            # The embedded Triton makes its temporary folder in the current one.
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self._folder, env=environment
            )
        self.address = f"{LOOPBACK}:{port}"
        return server_id

    def _environment(self, install: TritonInstall) -> dict[str, str]:
        no_telemetry = {"ORT_DISABLE_TELEMETRY": "1"}  # ONNX Runtime's, which leaves files and uses the network
        environment = no_telemetry | _STEADY_MALLOC | os.environ | install.environment
        if pytorch.PATH_VARIABLE in install.environment:  # that backend imports this package too
            own_path = importable_from(self._folder / "path")
            environment[pytorch.PATH_VARIABLE] = os.pathsep.join([own_path, environment[pytorch.PATH_VARIABLE]])
        return environment

    def _client_shm_arguments(self, executable: str, environment: dict[str, str]) -> list[str]:
        """Newer servers refuse a client's shared memory without this flag, and older ones refuse the flag."""
        if executable not in self._has_client_shm_flag:
            usage = subprocess.run([executable, "--help"], capture_output=True, env=environment)
            self._has_client_shm_flag[executable] = b"--allow-client-shm" in usage.stdout + usage.stderr
        if self._has_client_shm_flag[executable]:
            return ["--allow-client-shm=true"]
        return []

    def _wait_until_ready(self, server_id: str, limit_s: float, tick: Tick) -> None:
        deadline = time.monotonic() + limit_s
        zombie_since: dict[int, float] = {}
        with open_channel(self.address) as channel:
            while not self._is_ready(channel, server_id):
                self.raise_if_ended()
                now = time.monotonic()
                # Triton waits for ever for a backend's process that ended before it said a word.
                for pid in self._zombie_children():
                    zombie_since.setdefault(pid, now)
                    if now - zombie_since[pid] > _ZOMBIE_LIMIT_S:
                        raise JobFailed(f"Triton's backend ended as it started: {cause_in_log(self.read_log())}")
                if now > deadline:
                    raise JobFailed(f"Triton was not ready after {limit_s:g} s")
                tick()

    def _is_ready(self, channel: Any, server_id: str) -> bool:
        service = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        is_model_ready = service_pb2.ModelReadyRequest(name=self._model_name)
        try:
            server = service.ServerMetadata(service_pb2.ServerMetadataRequest(), timeout=_READY_QUESTION_LIMIT_S)
            model = service.ModelReady(is_model_ready, timeout=_READY_QUESTION_LIMIT_S)
        except grpc.RpcError:
            return False
        self._version = server.version
        return bool(server.name == server_id and model.ready)

    def _zombie_children(self) -> list[int]:
        try:
            children = self.processes()[1:]
            return [child.pid for child in children if child.status() == psutil.STATUS_ZOMBIE]
        except psutil.Error:
            return []

    def _python_backend_stubs(self) -> list[psutil.Process]:
        """The Python backend's processes. They outlive a dead server, so we find them by their shared memory's name."""
        stubs = []
        for process in psutil.process_iter(["cmdline"]):
            arguments = process.info["cmdline"] or []
            if any(argument.startswith(self._region_prefix) for argument in arguments):
                stubs.append(process)
        return stubs
