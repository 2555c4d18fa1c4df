"""Gives a node another MIG layout for a while, and restores the earlier one, also after a crash."""

import contextlib
import time
from collections.abc import Callable, Iterator

from vgpubench.errors import VgpubenchError
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import NODES, Json, is_being_deleted, labels_of, name_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.gpus import mig_manager, names
from vgpubench.platforms.kubernetes.gpus.assignments import CannotHost
from vgpubench.platforms.kubernetes.gpus.changes import (
    ANNOTATION,
    Change,
    ConfigLocation,
    change_of,
    gpus_before,
    gpus_now,
    new_change,
)
from vgpubench.platforms.kubernetes.gpus.layouts import Layout, is_laid_out
from vgpubench.platforms.kubernetes.gpus.mig_config import with_entry, without_entry
from vgpubench.platforms.kubernetes.gpus.mig_manager import (
    CONFLICT,
    NO_SUCH_ENTRY,
    MigManager,
    NoAnswer,
    naming_the_role,
)
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus
from vgpubench.platforms.kubernetes.gpus.others_pods import gpu_users
from vgpubench.platforms.kubernetes.ownership import RUN
from vgpubench.progress import Progress
from vgpubench.wording import listed

_OFFER_LIMIT_S = 600.0
"""After a change, the device plugin and the feature discovery start anew."""
_ENDING_LIMIT_S = 120.0


def why_unchangeable(labels: dict[str, str]) -> str | None:
    """Why a node with these labels could not be given its layout back."""
    entry = labels.get(names.MIG_CONFIG_LABEL)
    state = labels.get(names.MIG_STATE_LABEL)
    if not entry:
        return f"it has no label {names.MIG_CONFIG_LABEL}, so its present layout could not be restored"
    if state != names.SUCCESS:
        return f"its {names.MIG_STATE_LABEL} is {state or 'not set'}, so its present layout could not be restored"
    return None


class _UnexpectedOffers(VgpubenchError):
    """The node does not offer what the entry that was applied should give."""


class Reconfigurer:
    """Changes and restores the layout of one node."""

    def __init__(self, cluster: Cluster, node_name: str, progress: Progress) -> None:
        self._cluster = cluster
        self._name = node_name
        self._progress = progress
        self._manager = MigManager(cluster, node_name)

    @contextlib.contextmanager
    def laid_out(self, layout: Layout, location: ConfigLocation, run_id: str) -> Iterator[NodeGpus]:
        """Give all the node's GPUs this layout until the block ends. Raises `CannotHost` if any is in use.

        The node is cordoned meanwhile. Under `single`, a pod that wants a whole GPU would be given one of our slices.
        """
        self._await_no_users(run_id, "its layout is not changed")
        with naming_the_role():
            change = self._note_change(layout, location if layout.is_ours else None, run_id)
        try:
            with self._progress.task(f"Giving the GPUs of {self._name} the layout {layout}"):
                pause(mig_manager.POLL_S)  # the scheduler may have been placing a pod as the node was cordoned
                self._await_no_users(run_id, "its layout is not changed")
                if layout.is_ours:
                    self._manager.edit_config(location, lambda text: _with_layout(text, layout, location))
                self._manager.apply(layout.entry, is_new=layout.is_ours)
                gpus = self._await_offers(lambda now: is_laid_out(now, layout.slices), str(layout))
            yield gpus
        finally:
            try:
                self.restore(change)
            except VgpubenchError as error:
                cause = str(error).removesuffix(".")
                self._progress.warn(f"{cause}. {self._name} stays cordoned until `vgpubench teardown` restores it.")

    @naming_the_role()
    def restore(self, change: Change) -> None:
        """Undo a change, however far it got. Can be repeated. A layout that somebody has chosen since then stays."""
        entry = labels_of(self._manager.node()).get(names.MIG_CONFIG_LABEL)
        if entry in (change.entry, change.earlier_entry, NO_SUCH_ENTRY):
            with self._progress.task(f"Giving {self._name} its MIG layout {change.earlier_entry} back"):
                self._apply_earlier(change, is_asked_for=entry == change.earlier_entry)
        else:
            self._progress.warn(f"somebody has asked for the MIG layout {entry} on {self._name}, so that one stays.")
        if change.added_to is not None:
            self._manager.edit_config(change.added_to, lambda text: without_entry(text, change.entry))
        self._cluster.patch(
            NODES, self._name, {"metadata": {"annotations": {ANNOTATION: None}}, "spec": {"unschedulable": None}}
        )

    def _apply_earlier(self, change: Change, is_asked_for: bool) -> None:
        last_state = None
        with contextlib.suppress(NoAnswer):  # then it must at least find the right label when it comes back
            last_state = self._manager.await_idle()[-1]
        if not is_asked_for or last_state == names.FAILED:
            self._await_no_users(change.run, "its earlier layout cannot be restored")
            self._manager.apply(change.earlier_entry)
        elif last_state is None:
            self._manager.await_idle()
        earlier = gpus_before(self._name, change)
        try:
            self._await_offers(lambda now: set(now.offers) >= set(earlier.offers), earlier.offered)
        except _UnexpectedOffers as difference:  # a GPU may have failed since, and asking again would not mend that
            self._progress.warn(str(difference))

    def _note_change(self, layout: Layout, added_to: ConfigLocation | None, run_id: str) -> Change:
        """Write the note, which also keeps other runs off the node, and cordon the node in the same request."""
        change = None
        while True:
            node = self._manager.node()
            noted = change_of(node)
            if noted is not None and noted == change:
                return noted
            reason = "another run has just done so" if noted else why_unchangeable(labels_of(node))
            if reason is None and node["spec"].get("unschedulable"):
                reason = "somebody has cordoned it"
            if reason is not None:
                raise CannotHost(f"the layout of {self._name} is not changed, because {reason}")
            change = new_change(node, self._cluster.namespace, run_id, layout.entry, added_to)
            metadata = {
                "resourceVersion": node["metadata"]["resourceVersion"],
                "annotations": {ANNOTATION: change.model_dump_json()},
            }
            try:
                self._cluster.patch(NODES, self._name, {"metadata": metadata, "spec": {"unschedulable": True}})
            except Refused as refusal:
                if refusal.code != CONFLICT:
                    raise
            else:
                return change

    def _await_no_users(self, run_id: str, consequence: str) -> None:
        """Wait for pods that are ending, as the run's own are. Raise `CannotHost` if any other has a GPU."""
        deadline = time.monotonic() + _ENDING_LIMIT_S
        while True:
            users = gpu_users(self._manager.pods())
            if not users:
                return
            are_ending = all(is_being_deleted(pod) or labels_of(pod).get(RUN) == run_id for pod in users)
            if not are_ending or time.monotonic() > deadline:
                pods = listed(map(_full_name, users), 3)
                raise CannotHost(f"the GPUs of {self._name} are used by {pods}, so {consequence}")
            pause(mig_manager.POLL_S)

    def _await_offers(self, are_right: Callable[[NodeGpus], bool], wanted: str) -> NodeGpus:
        deadline = time.monotonic() + _OFFER_LIMIT_S
        while True:
            now = gpus_now(self._manager.node())
            if are_right(now):
                return now
            if time.monotonic() > deadline:
                cause = f", because {now.problem}" if now.problem else ""
                offers = f"{self._name} offers {now.offered}{cause}"
                raise _UnexpectedOffers(f"The MIG manager has succeeded, but in place of {wanted}, {offers}.")
            pause(mig_manager.POLL_S)


def _with_layout(text: str, layout: Layout, location: ConfigLocation) -> str:
    if layout.entry in text:
        return text
    extended = with_entry(text, layout.entry, layout.slices)
    if extended is None:
        raise VgpubenchError(f"Cannot add an entry to {location}: its `mig-configs` is not a block of YAML.")
    return extended


def _full_name(pod: Json) -> str:
    return f"{pod['metadata']['namespace']}/{name_of(pod)}"
