"""A running pod of ours, as a host that runs commands."""

import io
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, BinaryIO

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import CommandResult, script
from vgpubench.hosts.tenants import AgentEnded, Unreachable
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes.api.cluster import GONE_WITHIN_S, Cluster
from vgpubench.platforms.kubernetes.api.objects import NODES, PODS, Json, condition, name_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.manifests import CONTAINER
from vgpubench.platforms.kubernetes.nodes import is_ready
from vgpubench.platforms.kubernetes.pod_states import Ending, ending_of

if TYPE_CHECKING:
    from vgpubench.platforms.kubernetes.api.streams import Stream

_LIMIT_INPUT = 'length=$1; shift; head -c "$length" | "$@"'
_AS_THE_POD_ENDS = (127, 137)
"""The exit status of a command that could not be started, and of one that was killed."""
_STATUS_LAG_S = 3
"""A pod's status tells of its end somewhat later than its commands do."""


class PodEnded(AgentEnded):
    """A pod no longer runs, and another may take its place."""


class Pod:
    """Its methods raise `PodEnded` once it has ended, and `Unreachable` if the cluster stays away."""

    def __init__(self, cluster: Cluster, found: Json) -> None:
        self.name = name_of(found)
        self.node: str = found["spec"]["nodeName"]
        self.address: str = found["status"]["podIP"]
        self._cluster = cluster
        self._found = found
        self._ending: Ending | None = None

    def run(
        self,
        command: Sequence[str],
        *,
        stdin: bytes | Iterable[bytes] = b"",
        into: BinaryIO | None = None,
        sudo: bool = False,
        limit_s: float = 120,
    ) -> CommandResult:
        """Run a command that is safe to repeat. `limit_s` bounds the time in which no data moves."""
        assert not sudo, "our pods have no privilege"
        data = stdin if isinstance(stdin, bytes) else b"".join(stdin)
        if not data:
            return self.feed(command, None, into, limit_s)
        return self.feed(script(_LIMIT_INPUT, str(len(data)), *command), lambda: [data], into, limit_s)

    def feed(
        self,
        command: Sequence[str],
        chunks: Callable[[], Iterable[bytes]] | None,
        into: BinaryIO | None = None,
        limit_s: float = 120,
    ) -> CommandResult:
        """As `run`, for a command that knows where its input ends. `chunks` is called anew for each attempt."""

        def attempt() -> CommandResult:
            output = io.BytesIO()
            if into is not None:
                into.seek(0)
                into.truncate()
            with closing(self.open(command, chunks is not None, limit_s)) as stream:
                _write_all(chunks() if chunks else (), stream)
                (into or output).writelines(iter(stream.read, b""))
            assert stream.status is not None, "its output has ended"
            return CommandResult(self.name, stream.status, output.getvalue(), stream.errors.decode(errors="replace"))

        def attempt_unless_ended() -> CommandResult:
            try:
                return attempt()
            except Unreachable:
                self.raise_if_ended()
                raise

        result = self._cluster.patiently(attempt_unless_ended)
        if result.status in _AS_THE_POD_ENDS:
            self._wait_for_pod_status()
        return result

    def open(self, command: Sequence[str], has_input: bool, limit_s: float) -> "Stream":
        """Start a command, with one attempt."""
        if self._ending is not None:
            self.raise_if_ended()
        try:
            return self._cluster.stream(self.name, CONTAINER, command, has_input, limit_s)
        except Refused:
            self.raise_if_ended()
            raise

    def ending(self) -> str | None:
        """How it has ended. None while it runs."""
        ending = self._cluster.patiently(self.read_ending)
        return ending.text if ending else None

    def read_ending(self) -> Ending | None:
        """The same with its cause, from one attempt."""
        if self._ending is None:
            now = self._cluster.get_at_once(PODS, self.name)
            self._ending = ending_of(now, self._found["metadata"]["uid"])
            is_in_doubt = now is not None and condition(now, "Ready").get("status") != "True"
            if self._ending is None and is_in_doubt and not is_ready(self._cluster.get_at_once(NODES, self.node)):
                self._ending = Ending(f"is lost, because {self.node} is not ready")
        return self._ending

    def raise_if_ended(self) -> None:
        ending = self.read_ending()
        if ending is not None:
            raise PodEnded(f"the pod {self.name} {ending.text}", ending.cause)

    def delete(self) -> None:
        """Delete it, and wait until its resources are free."""
        self._ending = self._ending or Ending("was deleted")
        delete_pods(self._cluster, [self._found])

    def _wait_for_pod_status(self) -> None:
        deadline = time.monotonic() + _STATUS_LAG_S
        while time.monotonic() < deadline:
            self._cluster.patiently(self.raise_if_ended)
            pause(0.3)


def _write_all(chunks: Iterable[bytes], stream: "Stream") -> None:
    """A command that fails closes the connection. Its status is then still to be read, and says more."""
    try:
        for chunk in chunks:
            stream.write(chunk)
    except Unreachable:
        while stream.read():
            pass
        if stream.status == 0:
            raise


def delete_pods(cluster: Cluster, pods: Sequence[Json]) -> None:
    """Delete these very pods, and wait until they are gone. One on a node that is lost stays until the node is back."""
    for pod in pods:
        cluster.delete(PODS, pod)
    deadline = time.monotonic() + GONE_WITHIN_S
    for pod in pods:
        while _holds_resources(cluster, pod):
            if time.monotonic() > deadline:
                raise VgpubenchError(f"The pod {name_of(pod)} does not end. `kubectl describe pod` may say why.")
            pause(0.2)


def _holds_resources(cluster: Cluster, pod: Json) -> bool:
    now = cluster.get(PODS, name_of(pod))
    if now is None or now["metadata"]["uid"] != pod["metadata"]["uid"] or "nodeName" not in now["spec"]:
        return False
    return is_ready(cluster.get(NODES, now["spec"]["nodeName"]))
