"""An agent that runs detached in a tenant's pod."""

import contextlib
import json
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from vgpubench.agent.errors import cause_of_exit
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import AgentEnded, ClockOffset, PollReply, Unreachable
from vgpubench.platforms.kubernetes import bundles
from vgpubench.platforms.kubernetes.agent_pod import AgentPod
from vgpubench.platforms.kubernetes.api.objects import Json
from vgpubench.platforms.kubernetes.bundles import Bundle
from vgpubench.platforms.kubernetes.in_pod.archive import BrokenArchive, unpack
from vgpubench.platforms.kubernetes.pod import PodEnded
from vgpubench.platforms.kubernetes.throttling import Reading, ThrottlingWatch
from vgpubench.platforms.kubernetes.tools import STORE, WORK, tool
from vgpubench.schema.control import (
    AGENT_MODULE,
    CONTROL_FILE,
    SETUP_FILE,
    STATUS_FILE,
    AgentSetup,
    AgentStatus,
    Control,
    job_folder,
)

if TYPE_CHECKING:
    from vgpubench.platforms.kubernetes.api.streams import Stream

_FOLDER = f"{WORK}/agent"
_EXCHANGE_LIMIT_S = 30
_STOP_LIMIT_S = 15
_PODS_TO_TRY = 3


class PodAgent:
    """An `AgentLink` through the API server. One connection carries all polls, and is opened anew if it drops."""

    poll_s = 0.25

    def __init__(
        self,
        current_pod: Callable[[], AgentPod],
        running_pod: Callable[[], AgentPod],
        setup_for: Callable[[AgentPod], AgentSetup],
        patience_s: float,
    ) -> None:
        """`current_pod` gives the tenant's pod as it is, and `running_pod` first replaces one that has ended."""
        self.patience_s = patience_s
        self.throttling = ThrottlingWatch()
        self._current_pod = current_pod
        self._running_pod = running_pod
        self._setup_for = setup_for
        self._uploaded: dict[str, Bundle] = {}
        self._pod: AgentPod | None = None
        """The one in which the agent was started."""
        self._cores: tuple[int, ...] = ()
        self._relay: Stream | None = None

    def upload(self, folder: Path) -> str:
        bundle = bundles.uploaded(folder)
        self._uploaded[bundle.name] = bundle
        with contextlib.suppress(PodEnded):  # the next pod gets it with its agent
            self._current_pod().bring(bundle)
        return f"{STORE}/{bundle.name}"

    def start(self) -> None:
        self._close_relay()
        for _ in range(_PODS_TO_TRY - 1):
            with contextlib.suppress(PodEnded):
                return self._start_in(self._running_pod())
        return self._start_in(self._running_pod())

    def exchange(self, control: Control) -> PollReply:
        pod = self._pod
        assert pod is not None, "the agent has been started"
        try:
            relay = self._relay or self._open_relay(pod)
            sent_at = time.time()
            answer = _ask(relay, control)
            received_at = time.time()
        except Unreachable:
            self._close_relay()
            pod.raise_if_ended()
            raise

        exit_status = answer["exit_status"]
        if exit_status is not None:
            message = f"the agent ended with status {exit_status}: {answer['last_words']}"
            raise AgentEnded(message.removesuffix(": "), cause_of_exit(exit_status))
        status = AgentStatus.model_validate_json(answer["status"]) if answer["status"] else None
        self.throttling.note(control, status, Reading(answer["clock"], answer["throttled_s"]))
        return PollReply(status, ClockOffset.from_round_trip(answer["clock"], sent_at, received_at))

    def collect(self, number: int, destination: Path) -> None:
        assert self._pod is not None, "the agent has been started"
        folder = f"{_FOLDER}/{job_folder(number)}"
        with tempfile.TemporaryFile() as archive:
            self._pod.run(tool("files", "send", folder), into=archive).check("fetch the logs")
            archive.seek(0)
            try:
                unpack(archive, destination)
            except BrokenArchive as error:
                raise VgpubenchError(f"Cannot fetch the logs from {self._pod.name}: {error}") from error
        with contextlib.suppress(PodEnded):
            self._pod.run(["rm", "-rf", folder])

    def stop(self) -> None:
        self._close_relay()
        pod = self._pod
        if pod is None:
            return
        self._pod = None
        command = tool("agent_process", "stop", _FOLDER, pod.name)
        # One attempt is enough: the pod is deleted next, and out of reach the agent ends when its lease does.
        with contextlib.suppress(VgpubenchError), closing(pod.open(command, False, _STOP_LIMIT_S)) as stream:
            stream.read()

    def _start_in(self, pod: AgentPod) -> None:
        pod.install_software()
        for bundle in self._uploaded.values():
            pod.bring(bundle)
        setup = self._setup_for(pod)
        command = tool("agent_process", "start", _FOLDER, pod.name, AGENT_MODULE, SETUP_FILE)
        pod.feed(command, lambda: [setup.model_dump_json().encode() + b"\n"]).check("start the agent")
        self._pod = pod
        self._cores = setup.cores or ()

    def _open_relay(self, pod: AgentPod) -> "Stream":
        lease_s = str(math.ceil(self.patience_s))
        command = tool("relay", _FOLDER, CONTROL_FILE, STATUS_FILE, lease_s, *map(str, self._cores))
        self._relay = pod.open(command, has_input=True, limit_s=min(self.patience_s / 3, _EXCHANGE_LIMIT_S))
        return self._relay

    def _close_relay(self) -> None:
        if self._relay is not None:
            self._relay.close()
            self._relay = None


def _ask(relay: "Stream", control: Control) -> Json:
    relay.write(control.model_dump_json().encode() + b"\n")
    line = b""
    while not line.endswith(b"\n"):
        more = relay.read()
        if not more:
            cause = relay.errors.decode(errors="replace").strip() or f"status {relay.status}"
            raise Unreachable(f"the command that reaches the agent has ended: {cause}")
        line += more
    answer: Json = json.loads(line)
    return answer
