"""Talks to one node's MIG manager: through its labels, and the ConfigMap that it reads."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vgpubench.errors import VgpubenchError
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes.api.cluster import ALL_NAMESPACES, Cluster
from vgpubench.platforms.kubernetes.api.objects import CONFIG_MAPS, NODES, PODS, Json, labels_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.gpus import names
from vgpubench.platforms.kubernetes.gpus.assignments import CannotHost
from vgpubench.platforms.kubernetes.gpus.changes import ConfigLocation
from vgpubench.platforms.kubernetes.gpus.layouts import ManagerConfig
from vgpubench.platforms.kubernetes.gpus.mig_config import with_entry
from vgpubench.platforms.kubernetes.gpus.offers import OUR_ENTRY_PREFIX
from vgpubench.platforms.kubernetes.gpus.others_pods import managers_file

NO_SUCH_ENTRY = f"{OUR_ENTRY_PREFIX}none"
"""The manager acts only when its label changes. To make it try an entry again, it is first asked for this one, which
it refuses before it touches anything. Without any label, the operator would ask it to turn MIG off."""
CONFLICT = 409
RIGHTS_MEND = "Ask the cluster's administrator for the rights in kubernetes-reconfigure-role.yaml"
_OWN_CONFIG_MEND = "Copy it to a ConfigMap of the cluster's own, and name that in `migManager.config.name`"

POLL_S = 2.0
_ANSWER_LIMIT_S = 120.0
_CHANGE_LIMIT_S = 1800.0
"""On some clouds a change reboots the node."""
_NEW_ENTRY_LIMIT_S = 180.0
"""The kubelet takes up to about two minutes to show a changed ConfigMap to a pod."""
_RETRY_S = 10.0


class NoAnswer(VgpubenchError):
    """The MIG manager has not taken up a request."""


@contextmanager
def naming_the_role() -> Iterator[None]:
    """Give a denied verb the right mend: it is not in the Role that suffices without `reconfigure`."""
    try:
        yield
    except Refused as refusal:
        if not refusal.is_denied_verb:
            raise
        raise VgpubenchError(f"Cannot change a MIG layout: {refusal.cause}. {RIGHTS_MEND}.") from refusal


class MigManager:
    """The MIG manager of one node."""

    def __init__(self, cluster: Cluster, node_name: str) -> None:
        self._cluster = cluster
        self._node_name = node_name
        self._log_mend = f"See the log of the pod {names.MIG_MANAGER_APP} on {node_name}"

    def node(self) -> Json:
        """As it is now."""
        node = self._cluster.get(NODES, self._node_name)
        if node is None:
            raise VgpubenchError(f"The node {self._node_name} has left the cluster.")
        return node

    def pods(self) -> list[Json]:
        """Those of all namespaces on its node."""
        with naming_the_role():
            return self._cluster.find(PODS, fields={"spec.nodeName": self._node_name}, namespace=ALL_NAMESPACES)

    def config(self) -> ManagerConfig:
        """Raises `CannotHost` if there is no manager, or none whose entries can be read."""
        file = managers_file(self.pods(), self._node_name)
        if file is None:
            raise CannotHost("no MIG manager runs there that reads a ConfigMap")
        location = file.location
        with naming_the_role():
            config_map = self._cluster.get(CONFIG_MAPS, location.config_map, location.namespace) or {}
        text = config_map.get("data", {}).get(location.key)
        if text is None:
            raise CannotHost(f"{location} lacks the MIG manager's {location.key}")

        why_read_only = None
        is_operators = location.config_map == names.DEFAULT_CONFIG_MAP or config_map["metadata"].get("ownerReferences")
        if is_operators or config_map.get("immutable") or not file.follows_config_map:
            why_read_only = f"an added entry would be overwritten, or never be read. {_OWN_CONFIG_MEND}"
        elif with_entry(text, NO_SUCH_ENTRY, Counter()) is None:
            why_read_only = "no entry can be added. Write its `mig-configs` in YAML's block style"
        elif not self._cluster.may("patch", CONFIG_MAPS, namespace=location.namespace, name=location.config_map):
            why_read_only = f"you may not add an entry. {RIGHTS_MEND}"
        return ManagerConfig(location, text, why_read_only)

    def edit_config(self, location: ConfigLocation, edit: Callable[[str], str]) -> None:
        """Change the file, without losing what anybody else writes meanwhile."""
        while True:
            config_map = self._cluster.get(CONFIG_MAPS, location.config_map, location.namespace) or {}
            text = config_map.get("data", {}).get(location.key, "")
            edited = edit(text)
            if edited == text:
                return
            unless_changed = {"resourceVersion": config_map["metadata"]["resourceVersion"]}
            changes = {"metadata": unless_changed, "data": {location.key: edited}}
            try:
                self._cluster.patch(CONFIG_MAPS, location.config_map, changes, location.namespace)
            except Refused as refusal:
                if refusal.code != CONFLICT:
                    raise

    def apply(self, entry: str, is_new: bool = False) -> None:
        """Have it apply an entry, and wait for its success. It must be idle. A new entry may not have reached it."""
        deadline = time.monotonic() + (_NEW_ENTRY_LIMIT_S if is_new else 0)
        while True:
            if labels_of(self.node()).get(names.MIG_CONFIG_LABEL) == entry:
                self._ask_for(NO_SUCH_ENTRY)
            states = self._ask_for(entry)
            if states[-1] == names.SUCCESS:
                return
            has_begun = any(state in names.UNDER_WAY for state in states)
            if has_begun or time.monotonic() > deadline:
                raise VgpubenchError(f"The MIG manager failed to apply {entry}. {self._log_mend}.")
            pause(_RETRY_S)

    def await_idle(self) -> list[str]:
        """Wait until it has ended what it was last asked. Returns the states that it showed, the last one last."""
        started = time.monotonic()
        states = []
        while True:
            state = labels_of(self.node()).get(names.MIG_STATE_LABEL)
            if state is not None:
                states.append(state)
            if state in (names.SUCCESS, names.FAILED):
                return states
            waited_s = time.monotonic() - started
            if state is None and waited_s > _ANSWER_LIMIT_S:
                raise NoAnswer(f"The MIG manager did not answer in {waited_s:.0f} s. {self._log_mend}.")
            if waited_s > _CHANGE_LIMIT_S:
                raise VgpubenchError(f"The MIG manager's state is {state} after {waited_s:.0f} s. {self._log_mend}.")
            pause(POLL_S)

    def _ask_for(self, entry: str) -> list[str]:
        """Set its label, remove its old state in the same request, and wait for the new one.

        The manager would leave an old `success` there for a while, and shows no `pending` if it has nothing to do.
        """
        labels = {names.MIG_CONFIG_LABEL: entry, names.MIG_STATE_LABEL: None}
        self._cluster.patch(NODES, self._node_name, {"metadata": {"labels": labels}})
        states = self.await_idle()
        asked_for = labels_of(self.node()).get(names.MIG_CONFIG_LABEL)
        if asked_for != entry:
            raise VgpubenchError(
                f"Something else has set {names.MIG_CONFIG_LABEL} of {self._node_name} to {asked_for}."
            )
        return states
