"""One Triton server's life."""

import contextlib
import os
import re
import shutil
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
from vgpubench.schema.control import AgentSetup, TritonInstall
from vgpubench.schema.jobs import OUT_OF_MEMORY, InferenceJob

MODEL_NAME = "model"
SHARED_MEMORY = Path("/dev/shm")

_START_LIMIT_S = {"cpu": 600, "cuda": 600, "tensorrt": 3600}  # TensorRT builds an engine first
_PORT_ATTEMPTS = 3
_REAPING_S = 3
_NO_MEMORY = re.compile(
    r"out ?of ?memory|bad_alloc|failed to allocate memory|ALLOC_FAILED|MemoryError|failed to increase the shared",
    re.IGNORECASE,
)


def open_channel(address: str) -> Any:
    options = {
        "grpc.enable_http_proxy": 0,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 200,
    }
    return grpc.insecure_channel(address, options=list(options.items()))


class Triton:
    def __init__(self, setup: AgentSetup, install: TritonInstall, folder: Path) -> None:
        self._setup = setup
        self.install = install
        self._repository = folder / "repository"
        self._process: subprocess.Popen[bytes] | None = None
        self._serves: tuple[str, str] | None = None
        self._arguments: list[str] | None = None
        self.log = folder / "triton.log"
        self.config = self._repository / MODEL_NAME / "config.pbtxt"
        self.address = ""
        self.version = ""

    def serves(self, job: InferenceJob) -> bool:
        return self.death() is None and self._serves == (job.model_folder, job.triton_config)

    def start(self, job: InferenceJob, tick: Callable[[], None]) -> None:
        """Replace the running server with one for this job. `tick` is called while it starts."""
        self.stop()
        shutil.rmtree(self._repository, ignore_errors=True)
        (self._repository / MODEL_NAME).mkdir(parents=True)
        (self._repository / MODEL_NAME / "1").symlink_to(job.model_folder)
        self.config.write_text(job.triton_config, encoding="utf-8")
        for attempts_left in reversed(range(_PORT_ATTEMPTS)):
            try:
                self._launch(_START_LIMIT_S[job.provider], tick)
                break
            except JobFailed:
                # Another program can take the port between our choosing it and Triton binding it.
                if not attempts_left or "already in use" not in self.log.read_text(errors="replace"):
                    raise
                self.stop()
        self._serves = job.model_folder, job.triton_config

    def _launch(self, limit_s: float, tick: Callable[[], None]) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{port}"
        identity = uuid.uuid4().hex
        environment = os.environ | self.install.environment
        command = [
            self.install.executable,
            *self._fixed_arguments(environment),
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
                    raise JobFailed(f"Triton's backend ended as it started: {self._cause()}")
                if now > deadline:
                    raise JobFailed(f"Triton was not ready after {limit_s:g} s")
                tick()

    def _fixed_arguments(self, environment: dict[str, str]) -> list[str]:
        if self._arguments is None:
            install = self.install
            usage = subprocess.run([install.executable, "--help"], capture_output=True, env=environment)
            # Newer servers refuse a client's shared memory unless told; older ones refuse the flag.
            opt_in = b"--allow-client-shm" in usage.stdout + usage.stderr
            self._arguments = [
                f"--model-repository={self._repository}",
                "--disable-auto-complete-config",
                "--grpc-address=127.0.0.1",
                "--allow-http=false",
                "--allow-metrics=false",
                f"--backend-config=python,shm-region-prefix-name={self._setup.token}-",
                *(["--allow-client-shm=true"] if opt_in else []),
                *install.arguments,
            ]
        return self._arguments

    def _is_ready(self, stub: Any, identity: str) -> bool:
        try:
            server = stub.ServerMetadata(service_pb2.ServerMetadataRequest(), timeout=2)
            model = stub.ModelReady(service_pb2.ModelReadyRequest(name=MODEL_NAME), timeout=2)
        except grpc.RpcError:
            return False
        self.version = server.version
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
        return f"Triton exited with status {status}: {self._cause()}"

    def _cause(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        causes = [line for line in lines if "failed to load" in line] or lines[-1:]
        return causes[0][:600].strip() if causes else "its log is empty"

    def _ended_helpers(self) -> list[int]:
        try:
            return [helper.pid for helper in self.processes()[1:] if helper.status() == psutil.STATUS_ZOMBIE]
        except psutil.Error:
            return []

    def explain(self, error: str) -> str:
        """Name a lack of memory in one way. TensorRT, CUDA and ONNX Runtime each have their own, often only logged."""
        logged = self.log.read_text(errors="replace").splitlines() if self.log.exists() else []
        errors = [error, *(line for line in logged if line.startswith("E") or "[E:" in line)]
        return (
            f"{OUT_OF_MEMORY}: {error}" if OUT_OF_MEMORY not in error and any(map(_NO_MEMORY.search, errors)) else error
        )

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
