"""The agent's end of the control and status files."""

import contextlib
import os
import time
from pathlib import Path

from pydantic import ValidationError

from vgpubench.agent.errors import JobFailed
from vgpubench.schema.control import CONTROL_FILE, STATUS_FILE, AgentSetup, AgentStatus, Control

_POLL_S = 0.05
_HEARTBEAT_S = 1.0


class Mailbox:
    """Reads what the controller orders, and writes how far the agent has come."""

    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        self._setup = setup
        self._folder = folder
        self._last_heard = time.monotonic()
        self._last_posted = time.monotonic()
        self._control_text = b""
        self.control = Control(beat=0)
        """The controller's latest orders."""
        self.status = AgentStatus()

    def tick(self) -> None:
        """Wait a moment, read the controller's orders and show that we are alive. Exit if the controller is gone."""
        time.sleep(_POLL_S)
        now = time.monotonic()
        self._read_control(now)
        parent_pid = self._setup.parent_pid
        if parent_pid is not None and parent_pid != os.getppid():
            raise SystemExit("the controller has ended")
        if now - self._last_heard > self._setup.lease_s:
            raise SystemExit(f"nothing was heard from the controller for {self._setup.lease_s:g} s")
        if now - self._last_posted > _HEARTBEAT_S:
            self.post()

    def tick_in_job(self) -> None:
        """Tick, and fail the running job if the controller has aborted it or gone on to another."""
        self.tick()
        if self.control.abort or self.control.number != self.status.number:
            raise JobFailed("stopped by the controller")

    def set_elapsed(self, elapsed_s: float) -> None:
        """Note how long the timed run has lasted. The next heartbeat carries it."""
        self.status = self.status.model_copy(update={"elapsed_s": elapsed_s})

    def post(self, **changes: object) -> None:
        """Change these fields of the status, and write it at once."""
        self.status = self.status.model_copy(update={**changes, "beat": self.status.beat + 1})
        self._last_posted = time.monotonic()
        draft = self._folder / f"{STATUS_FILE}.new"
        try:
            draft.write_text(self.status.model_dump_json(), encoding="utf-8")
            draft.replace(self._folder / STATUS_FILE)
        except OSError as error:
            raise SystemExit(f"cannot write to {self._folder}: {error.strerror}") from error

    def _read_control(self, now: float) -> None:
        with contextlib.suppress(OSError, ValidationError):  # the last orders stand until the lease ends
            text = (self._folder / CONTROL_FILE).read_bytes()
            if text != self._control_text:
                self.control = Control.model_validate_json(text)
                self._control_text = text
                self._last_heard = now
