"""One Triton server's life."""

import contextlib
import json
import os
import socket
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc
import psutil
from tritonclient.grpc import service_pb2, service_pb2_grpc

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.diagnosis import cause_in_log
from vgpubench.kinds.inference.runner.job import InferenceJob, TritonInstall, TritonInstalls
from vgpubench.kinds.inference.runner.pytorch import files as pytorch
from vgpubench.kinds.inference.runner.repository import CONFIG_FILE, MODEL_NAME, lay_out
from vgpubench.own_package import importable_from
from vgpubench.schema.control import AgentSetup

SHARED_MEMORY = Path("/dev/shm")

_START_LIMIT_S = 600
_PORT_ATTEMPTS = 3
_REAPING_S = 3


def open_channel(address: str) -> Any:
    options = {
        "grpc.enable_http_proxy": 0,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 200,
    }
    return grpc.insecure_channel(address, options=list(options.items()))


class Triton:
    def __init__(self, setup: AgentSetup, installs: TritonInstalls, folder: Path) -> None:
        self._setup = setup
        self._installs = installs
        self._folder = folder
        self._repository = folder / "repository"
        self._process: subprocess.Popen[bytes] | None = None
        self._serves: tuple[str, str] | None = None
        self._needs_opt_in: dict[str, bool] = {}
        self._version = ""
        self.log = folder / "triton.log"
        self.config = self._repository / MODEL_NAME / CONFIG_FILE
        self.address = ""

    def serves(self, job: InferenceJob) -> bool:
        return self.death() is None and self._serves == (job.model_folder, job.triton_config)

    def start(self, job: InferenceJob, tick: Callable[[], None], limit_s: float = _START_LIMIT_S) -> None:
        """Replace the running server with one for this job. `tick` is called while it starts."""
        self.stop()
        lay_out(self._repository, job)
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            try:
                self._launch(self._installs.for_provider(job.provider), limit_s, tick)
                break
            except JobFailed:
                # Another program can take the port between our choosing it and Triton binding it.
                if not attempts_left or "already in use" not in self.read_log():
                    raise
                self.stop()
        self._serves = job.model_folder, job.triton_config

    def versions(self, job: InferenceJob) -> dict[str, str]:
        """The versions of the server that last started, and of what computes behind it."""
        versions = {"triton": self._version, **self._installs.for_provider(job.provider).versions}
        with contextlib.suppress(FileNotFoundError):
            versions |= json.loads((self._repository / MODEL_NAME / pytorch.VERSIONS_FILE).read_bytes())
        return versions

    def read_log(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def _launch(self, install: TritonInstall, limit_s: float, tick: Callable[[], None]) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        identity = uuid.uuid4().hex
        environment = self._environment(install)
        command = [
            install.executable,
            *self._fixed_arguments(install, environment),
            f"--id={identity}",
            f"--grpc-port={port}",
        ]
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        deadline = time.monotonic() + limit_s
        ended: dict[int, float] = {}
        with open_channel(self.address) as channel:
            while not self._is_ready(service_pb2_grpc.GRPCInferenceServiceStub(channel), identity):
                if reason := self.death():
                    raise JobFailed(reason)
                # Triton waits for ever for a helper that ended before it said a word.
                now = time.monotonic()
                ended = {pid: ended.get(pid, now) for pid in self._ended_helpers()}
                if now - min(ended.values(), default=now) > _REAPING_S:
                    raise JobFailed(f"Triton's backend ended as it started: {cause_in_log(self.read_log())}")
                if now > deadline:
                    raise JobFailed(f"Triton was not ready after {limit_s:g} s")
                tick()

    def _environment(self, install: TritonInstall) -> dict[str, str]:
        environment = os.environ | install.environment
        if pytorch.PATH_VARIABLE in install.environment:
            own_path = importable_from(self._folder / "path")
            environment[pytorch.PATH_VARIABLE] = os.pathsep.join([own_path, environment[pytorch.PATH_VARIABLE]])
        return environment

    def _fixed_arguments(self, install: TritonInstall, environment: dict[str, str]) -> list[str]:
        arguments = [
            f"--model-repository={self._repository}",
            "--disable-auto-complete-config",
            "--grpc-address=127.0.0.1",
            "--allow-http=false",
            "--allow-metrics=false",
            f"--backend-config=python,shm-region-prefix-name={self._setup.token}-",
        ]
        # Newer servers refuse a client's shared memory unless told; older ones refuse the flag.
        if install.executable not in self._needs_opt_in:
            usage = subprocess.run([install.executable, "--help"], capture_output=True, env=environment)
            self._needs_opt_in[install.executable] = b"--allow-client-shm" in usage.stdout + usage.stderr
        if self._needs_opt_in[install.executable]:
            arguments.append("--allow-client-shm=true")
        return [*arguments, *install.arguments]

    def _is_ready(self, stub: Any, identity: str) -> bool:
        try:
            server = stub.ServerMetadata(service_pb2.ServerMetadataRequest(), timeout=2)
            model = stub.ModelReady(service_pb2.ModelReadyRequest(name=MODEL_NAME), timeout=2)
        except grpc.RpcError:
            return False
        self._version = server.version
        return bool(server.name == identity and model.ready)

    def death(self) -> str | None:
        """Why the server is not running, or None while it is."""
        if self._process is None:
            return "Triton is not running"
        status = self._process.poll()
        if status is None:
            return None
        if status < 0:
            return f"Triton was killed by signal {-status}"
        return f"Triton exited with status {status}: {cause_in_log(self.read_log())}"

    def _ended_helpers(self) -> list[int]:
        try:
            return [helper.pid for helper in self.processes()[1:] if helper.status() == psutil.STATUS_ZOMBIE]
        except psutil.Error:
            return []

    def processes(self) -> list[psutil.Process]:
        """The server and its backend's helpers."""
        if self._process is None or self._process.poll() is not None:
            return []
        server = psutil.Process(self._process.pid)
        return [server, *server.children(recursive=True)]

    def stop(self) -> None:
        """Kill it: an orderly exit takes seconds and saves nothing that we need."""
        if self._process is None:
            return
        # The helpers of a server that has died are no longer its children, but they carry our token.
        helpers = [
            process
            for process in psutil.process_iter(["cmdline"])
            if any(word.startswith(f"{self._setup.token}-") for word in process.info["cmdline"] or ())
        ]
        self._process.kill()
        for helper in helpers:
            with contextlib.suppress(psutil.Error):
                helper.kill()
        self._process.wait()
        self._process = self._serves = None
        for region in SHARED_MEMORY.glob(f"{self._setup.token}-*"):
            region.unlink(missing_ok=True)
