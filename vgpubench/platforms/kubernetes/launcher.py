"""Creates a run's pods and waits until they run, or says at once why they will not."""

import contextlib
import itertools
import time
from dataclasses import replace
from functools import cached_property, partial

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import script
from vgpubench.hosts.tenants import Unreachable
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes import pod_states
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import EVENTS, NODES, PODS, Json, name_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.manifests import CONTAINER, DEFAULT_USER, HOLDER, PodPlan, pod_manifest
from vgpubench.platforms.kubernetes.nodes import GB, is_ready, quantity, why_closed
from vgpubench.platforms.kubernetes.ownership import ROLE, Run
from vgpubench.platforms.kubernetes.placement import Unschedulable
from vgpubench.platforms.kubernetes.pod import Pod, PodEnded, delete_pods
from vgpubench.platforms.kubernetes.priority import GpuPriority
from vgpubench.platforms.kubernetes.tools import TOOLS, tools_zip
from vgpubench.progress import Progress

_LAG_S = 4
"""The scheduler and the quota learn a little late that a pod of ours has gone."""
_LOOK_AT_EVENTS_S = 3
_WARNINGS_MAY_PASS_S = 90
"""A volume or a network that is not ready at first often is soon after."""
_START_LIMIT_S = 900
_PULL_LIMIT_S = 7200
_VOLUME_IS_COMING = "unbound immediate PersistentVolumeClaims"


class Launcher:
    """Starts the pods of one run. Several threads may use it at once."""

    def __init__(self, cluster: Cluster, run: Run, progress: Progress) -> None:
        self._cluster = cluster
        self._run = run
        self._progress = progress
        self._numbers = itertools.count(1)
        self._gpu_priority = GpuPriority(cluster.settings.priority_class, partial(self._create, dry_run=True), progress)

    def start(self, plan: PodPlan) -> Json:
        """A running pod that has our tools. If it does not come to that, the pod is deleted."""
        created = self._create_within_limits(plan, self._run.owner_job(plan.image.base).reference)
        try:
            running = _Wait(self._cluster, plan, created, self._progress).until_running()
            _refuse_changed_resources(running, plan)
            Pod(self._cluster, running).run(script('cat >"$1"', TOOLS), stdin=tools_zip()).check("write our tools")
        except BaseException:
            with contextlib.suppress(VgpubenchError):
                delete_pods(self._cluster, [created])
            raise
        return running

    def try_out(self, plan: PodPlan) -> None:
        """Raise `Refused` if the cluster's policies or quota would refuse the pod. Nothing is made."""
        self._create_within_limits(plan, owner=None, dry_run=True)

    def _create_within_limits(self, plan: PodPlan, owner: Json | None, dry_run: bool = False) -> Json:
        """A small pod asks for more if the namespace's LimitRange forbids asking for next to nothing."""
        try:
            return self._create(self._manifest(plan, owner), dry_run)
        except Refused as refusal:
            if plan.size is not None or not refusal.is_from_a_limit_range:
                raise
        return self._create(self._manifest(replace(plan, requests_its_limits=True), owner), dry_run)

    def _manifest(self, plan: PodPlan, owner: Json | None) -> Json:
        name = f"vgpubench-{self._run.id}-{next(self._numbers)}-{plan.role}"
        labels = self._run.labels | {ROLE: plan.role}
        manifest = pod_manifest(plan, name, labels, owner, self._user, self._cluster.settings)
        has_labs_class = plan.role != HOLDER and self._cluster.settings.priority_class is not None
        if plan.gpus.resources and not has_labs_class:
            return self._gpu_priority.harmless(manifest)
        return manifest

    @cached_property
    def _user(self) -> int | None:
        """OpenShift gives each namespace its own user ids, and refuses any other."""
        named = self._cluster.settings.run_as_user
        if named is not None:
            return named
        return None if self._cluster.has_api_group("security.openshift.io") else DEFAULT_USER

    def _create(self, manifest: Json, dry_run: bool = False) -> Json:
        deadline = time.monotonic() + _LAG_S
        while True:
            try:
                return self._cluster.create(PODS, manifest, dry_run)
            except Refused as refusal:
                may_pass = refusal.code == 409 or "quota" in refusal.cause or "serviceaccount" in refusal.cause
                if not may_pass or time.monotonic() > deadline:
                    raise
            pause(0.5)


def _refuse_changed_resources(pod: Json, plan: PodPlan) -> None:
    """The records would state a size that the tenant does not have."""
    if plan.size is None:
        return
    containers = {each["name"]: each for each in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]}
    limits = containers[CONTAINER]["resources"].get("limits", {})
    cpus = quantity(limits.get("cpu", "0"))
    memory = quantity(limits.get("memory", "0"))
    if pod["status"].get("qosClass") != "Guaranteed" or cpus != plan.size.vcpus or memory != plan.size.memory_gb * GB:
        raise VgpubenchError(
            f"The cluster has changed the pod {name_of(pod)}, so that it is not guaranteed {plan.size}. It has the "
            f"containers {', '.join(containers)}. Use `kubernetes.labels` or `annotations` to keep such a webhook away."
        )


class _Wait:
    """The wait for one pod."""

    def __init__(self, cluster: Cluster, plan: PodPlan, created: Json, progress: Progress) -> None:
        self._cluster = cluster
        self._plan = plan
        self._created = created
        self._progress = progress
        self._title = f"The pod {name_of(created)} on {plan.node}"
        self._first_seen: dict[str, float] = {}
        self._is_pulling = False

    def until_running(self) -> Json:
        next_look = time.monotonic() + _LOOK_AT_EVENTS_S
        while True:
            pod = self._cluster.get(PODS, name_of(self._created))
            ending = pod_states.ending_of(pod, self._created["metadata"]["uid"])
            if ending is not None:
                raise PodEnded(f"{self._title} {ending.text}.", ending.cause)
            assert pod is not None, "or it would have ended"
            if pod_states.is_running(pod):
                return pod
            self._raise_if_it_cannot_start(pod)
            if time.monotonic() > next_look:
                self._check_events(pod)
                next_look = time.monotonic() + _LOOK_AT_EVENTS_S
            pause(1 if self._is_pulling else 0.2)

    def _has_lasted(self, state: str, limit_s: float) -> bool:
        return time.monotonic() - self._first_seen.setdefault(state, time.monotonic()) >= limit_s

    def _raise_if_it_cannot_start(self, pod: Json) -> None:
        failure = pod_states.start_failure(pod)
        if failure is not None:
            raise VgpubenchError(f"{self._title} {failure}.")
        failure = pod_states.scheduling_failure(pod)
        if failure is None or not self._has_lasted("unschedulable", _LAG_S):
            return
        self._raise_if_the_node_has_closed()
        if _VOLUME_IS_COMING in failure and not self._has_lasted("unschedulable", _START_LIMIT_S):
            return
        message = f"{self._title} stays pending: {failure}. {pod_states.scheduling_mend(failure)}"
        raise Unschedulable(message.strip(), pod_states.lacking_resources(failure))

    def _raise_if_the_node_has_closed(self) -> None:
        """For a pod that is not on it yet, a node that has been drained or tainted is as lost as one that is down."""
        node = self._cluster.get(NODES, self._plan.node)
        reason = f"{self._plan.node} is gone" if node is None else why_closed(node, self._cluster.settings)
        if reason is not None:
            raise Unreachable(f"The node {reason}.")

    def _raise_if_the_node_is_lost(self) -> None:
        if not is_ready(self._cluster.get(NODES, self._plan.node)):
            raise Unreachable(f"The node {self._plan.node} is not ready.")

    def _check_events(self, pod: Json) -> None:
        """Tell the user what the events say, and give up if nothing more will happen."""
        self._raise_if_the_node_is_lost()
        events = self._cluster.find(EVENTS, fields={"involvedObject.uid": pod["metadata"]["uid"]})
        reasons = {event.get("reason") for event in events}
        if "Pulling" in reasons and not self._is_pulling:
            self._is_pulling = True
            self._progress.note(f"{self._plan.node} is pulling {self._plan.image.base} ...")
        if self._plan.volume_claim is not None and "nodeName" not in pod["spec"]:
            self._raise_if_no_volume_comes(self._plan.volume_claim)

        has_got_past_them = bool(reasons & {"Pulling", "Pulled"})
        for event in events:
            is_from_the_node = event.get("reason") != "FailedScheduling"
            if event.get("type") == "Warning" and is_from_the_node and not has_got_past_them:
                self._report_warning(event)
        gates = pod_states.scheduling_gates(pod)
        if gates and "gated" not in self._first_seen:
            self._first_seen["gated"] = time.monotonic()
            self._progress.note(f"{self._title} waits to be admitted by {gates} ...")
        if self._has_lasted("waiting", _PULL_LIMIT_S if self._is_pulling else _START_LIMIT_S):
            cause = (
                f"{gates} has not admitted it. Check `kubernetes.labels`" if gates else "the cluster gives no reason"
            )
            raise VgpubenchError(f"{self._title} does not start: {cause}.")

    def _report_warning(self, warning: Json) -> None:
        reason = warning["reason"]
        cause = f"{reason}: {warning.get('message', '').rstrip('.')}"
        if reason not in self._first_seen:
            self._progress.warn(f"the pod {name_of(self._created)} is held up by {cause}.")
        if self._has_lasted(reason, _WARNINGS_MAY_PASS_S):
            raise VgpubenchError(f"{self._title} does not start: {cause}. Tell the cluster's administrator.")

    def _raise_if_no_volume_comes(self, volume_claim: str) -> None:
        fields = {"involvedObject.name": volume_claim, "involvedObject.kind": "PersistentVolumeClaim"}
        for event in self._cluster.find(EVENTS, fields=fields):
            is_newer_than_the_pod = (event.get("lastTimestamp") or "") >= self._created["metadata"]["creationTimestamp"]
            if event.get("reason") == "ProvisioningFailed" and is_newer_than_the_pod:
                cause = event.get("message", "").rstrip(".")
                raise VgpubenchError(f"{self._title} gets no volume: {cause}. Check `kubernetes.storage_class`.")
