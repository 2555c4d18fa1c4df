"""Starts, watches and stops a tenant's engine."""

import contextlib
import http.client
import json
import os
import time
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any

import psutil

from vgpubench.agent.errors import JobFailed, cause_of_exit
from vgpubench.agent.stages import Tick
from vgpubench.kinds.common.runner.ports import LOOPBACK, PORT_ATTEMPTS, free_port
from vgpubench.kinds.llm.runner.diagnosis import cause_in_log, lost_its_port
from vgpubench.kinds.llm.runner.job import PORT, EngineLaunch
from vgpubench.kinds.llm.runner.processes import ProcessTree

_START_LIMIT_S = 3600
"""vLLM reads its weights, compiles kernels and captures graphs before it serves."""
_SILENCE_LIMIT_S = 900
"""An engine that is starting writes to its log more often than this."""
_QUESTION_LIMIT_S = 2
_QUESTION_GAP_SHARE = 0.01
"""The pause between two questions to a starting engine, as a share of the time so far. It may log each."""


@dataclass(frozen=True)
class Endpoint:
    """What a harness must know of an engine that serves."""

    port: int
    model_name: str
    earlier_requests: int = 0
    """How many it has had from earlier jobs. Its cache may hold their prompts."""


class Engine:
    """A server of the OpenAI API. It is started anew for another launch."""

    def __init__(self, log_file: Path) -> None:
        self._log_file = log_file
        self._launch: EngineLaunch | None = None
        self._tree: ProcessTree | None = None
        self._earlier_jobs_log = range(0)
        """The bytes of the log that were written after the start and before this job."""
        self._version: str | None = None
        self.endpoint: Endpoint | None = None
        """Set while it serves."""

    def ensure(self, launch: EngineLaunch, tick: Tick, restart: bool = False) -> None:
        """Have it serve a new job. One that runs with the same launch is kept, unless `restart`."""
        is_serving = self.endpoint is not None and self._tree is not None and self._tree.exit_status() is None
        if is_serving and launch == self._launch and not restart:
            self._earlier_jobs_log = range(self._earlier_jobs_log.start, self._log_file.stat().st_size)
            return
        for attempt in range(1, PORT_ATTEMPTS + 1):
            try:
                self._start(launch, tick)
                return
            except JobFailed:
                if attempt == PORT_ATTEMPTS or not lost_its_port(self.read_log()):
                    raise

    def count_requests(self, count: int) -> None:
        """Note how many requests a job has sent."""
        assert self.endpoint is not None
        self.endpoint = replace(self.endpoint, earlier_requests=self.endpoint.earlier_requests + count)

    def stop(self) -> None:
        """Kill it, because an orderly exit takes seconds and saves nothing that we need."""
        if self._tree is not None:
            self._tree.kill()
        self._tree = None
        self.endpoint = None

    def raise_if_ended(self) -> None:
        """Fail the job if it is not running."""
        assert self._tree is not None and self._launch is not None, "asked only after a start"
        status = self._tree.exit_status()
        if status is None:
            return
        if status < 0:
            raise JobFailed(f"{self._launch.name} was killed by signal {-status}", cause_of_exit(status))
        raise JobFailed(f"{self._launch.name} exited with status {status}: {cause_in_log(self.read_log())}")

    def processes(self) -> list[psutil.Process]:
        """Its own process and its workers. Empty if it is not running."""
        return [] if self._tree is None else self._tree.members()

    def versions(self) -> dict[str, str]:
        """Those of the engine that last started. What it says of itself fills in for what its launch does not."""
        if self._launch is None:
            return {}
        own_word = {self._launch.name: self._version} if self._version else {}
        return own_word | self._launch.versions

    def read_log(self) -> str:
        """What the engine that last started wrote as it did so, and during this job."""
        earlier_jobs = self._earlier_jobs_log
        try:
            with self._log_file.open("rb") as log:
                of_the_start = log.read(earlier_jobs.start)
                log.seek(earlier_jobs.stop)
                return (of_the_start + log.read()).decode(errors="replace")
        except FileNotFoundError:
            return ""

    def _start(self, launch: EngineLaunch, tick: Tick) -> None:
        self.stop()
        self._launch = launch
        self._version = None
        self._earlier_jobs_log = range(0)
        port = free_port()
        command = [word.replace(PORT, str(port)) for word in launch.command]
        environment = os.environ | launch.environment
        try:
            self._tree = ProcessTree(command, environment, self._log_file)
        except OSError as error:
            raise JobFailed(f"{launch.name} could not be started: {command[0]}: {error.strerror}") from error

        model_name = self._wait_until_ready(launch.name, port, tick)
        self.processes()  # so that its workers are known if it dies
        self._version = _stated_version(port)
        log_size = self._log_file.stat().st_size
        self._earlier_jobs_log = range(log_size, log_size)
        self.endpoint = Endpoint(port, model_name)

    def _wait_until_ready(self, name: str, port: int, tick: Tick) -> str:
        """Returns the name under which it serves the model."""
        started = time.monotonic()
        next_question = started
        while True:
            self.raise_if_ended()
            now = time.monotonic()
            if now >= next_question:
                model_name = _served_model(port)
                if model_name is not None:
                    return model_name
                next_question = now + _QUESTION_GAP_SHARE * (now - started)
            silence_s = time.time() - self._log_file.stat().st_mtime
            if now - started > _START_LIMIT_S or silence_s > _SILENCE_LIMIT_S:
                raise JobFailed(
                    f"{name} did not serve /v1/models at {LOOPBACK}:{port} after {now - started:.0f} s: "
                    f"{cause_in_log(self.read_log())}"
                )
            tick()


def _served_model(port: int) -> str | None:
    """The name of the engine's first model, or None while it is not ready.

    Some engines list a model that is still loading, and say so only at /health. Others have no such path.
    """
    status, listing = _get(port, "/v1/models")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise JobFailed(f"the engine asks for an API key (status {status}). Start it without one")
    if status != HTTPStatus.OK:
        return None
    health, _ = _get(port, "/health")
    if health is None or health == HTTPStatus.SERVICE_UNAVAILABLE:
        return None
    with contextlib.suppress(LookupError, TypeError):
        return str(listing["data"][0]["id"])
    return None


def _stated_version(port: int) -> str | None:
    """vLLM, and several engines that imitate it, give their version at this path."""
    status, document = _get(port, "/version")
    if status == HTTPStatus.OK and isinstance(document, dict) and "version" in document:
        return str(document["version"])
    return None


def _get(port: int, path: str) -> tuple[int | None, Any]:
    """A reply's status and its JSON. Each is None if there is none. No proxy is used."""
    try:
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=_QUESTION_LIMIT_S)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            body = reply.read()
    except (OSError, http.client.HTTPException):
        return None, None
    try:
        return reply.status, json.loads(body)
    except ValueError:
        return reply.status, None
