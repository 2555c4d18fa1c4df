"""The agent's end of the control and status files."""

import contextlib
import os
import time
from pathlib import Path

from pydantic import ValidationError

from vgpubench.agent.errors import JobFailed
from vgpubench.schema.control import CONTROL_FILE, STATUS_FILE, AgentSetup, AgentStatus, Control

_POLL_S = 0.05
_BEAT_S = 1.0


class Mailbox:
    def __init__(self, setup: AgentSetup, folder: Path) -> None:
        self._setup = setup
        self._folder = folder
        self._heard = self._beaten = time.monotonic()
        self._text = b""
        self.control = Control(beat=0)
        self.status = AgentStatus()

    def tick(self) -> None:
        """Wait a moment, read the controller's orders and show that we are alive."""
        time.sleep(_POLL_S)
        now = time.monotonic()
        with contextlib.suppress(OSError, ValidationError):
            text = (self._folder / CONTROL_FILE).read_bytes()
            if text != self._text:
                self.control = Control.model_validate_json(text)
                self._text, self._heard = text, now
        if self._setup.parent_pid not in (None, os.getppid()):
            raise SystemExit("the controller has ended")
        if now - self._heard > self._setup.lease_s:
            raise SystemExit(f"nothing was heard from the controller for {self._setup.lease_s:g} s")
        if now - self._beaten > _BEAT_S:
            self.post()

    def tick_in_job(self) -> None:
        self.tick()
        if self.control.abort or self.control.number != self.status.number:
            raise JobFailed("stopped by the controller")

    def post(self, **changes: object) -> None:
        self.status = self.status.model_copy(update={**changes, "beat": self.status.beat + 1})
        self._beaten = time.monotonic()
        draft = self._folder / f"{STATUS_FILE}.new"
        try:
            draft.write_text(self.status.model_dump_json(), encoding="utf-8")
            draft.replace(self._folder / STATUS_FILE)
        except OSError as error:
            raise SystemExit(f"cannot write to {self._folder}: {error.strerror}") from error
