"""Reads from a pod's status how it has ended, or why it does not start. Pure."""

import re
from dataclasses import dataclass

from vgpubench.platforms.kubernetes.api.objects import Json, condition, is_being_deleted
from vgpubench.platforms.kubernetes.manifests import CONTAINER
from vgpubench.schema.base import Cause

_PULL_MEND = (
    "Check the image's name in the lab file, and that the node can reach its registry. "
    "A private registry needs `kubernetes.pull_secret`"
)
_DISK_MEND = "With `kubernetes.storage_class`, models do not lie on the node's own disk"
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
_START_FAILURES = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_SMALLER = "Make the tenants smaller with `vm` in the lab file, or wait until the node's other pods have ended."
_SCHEDULING_MENDS = {
    "Insufficient cpu": _SMALLER,
    "Insufficient memory": _SMALLER,
    "Insufficient ": "Wait until the pods that hold it have ended, or name another node.",
    "Too many pods": "Wait until some of the node's pods have ended, or name another node.",
    "olume": "Check `kubernetes.storage_class`. It must be able to make a volume of `storage_gb` on this node.",
    "untolerated taint": "Add the taint to `kubernetes.tolerations`.",
}
"""By a part of the scheduler's message, which also has the reasons of the nodes that we did not ask for."""


@dataclass(frozen=True)
class Ending:
    """How a pod has ended."""

    text: str
    """It follows the pod's name, as in `was evicted: ...`."""
    cause: Cause | None = None


def ending_of(pod: Json | None, uid: str) -> Ending | None:
    """None while the pod with this id is starting or running. What others do to it counts as a disturbance."""
    if pod is None or pod["metadata"]["uid"] != uid:
        return Ending("was deleted", Cause.DISTURBANCE)
    status = pod.get("status", {})
    container = container_status(pod)
    ended = container.get("state", {}).get("terminated") or container.get("lastState", {}).get("terminated") or {}
    disruption = condition(pod, "DisruptionTarget")

    if ended.get("reason") == "OOMKilled":
        return Ending("ran out of memory. Give it more with `vm.memory_gb`", Cause.OUT_OF_MEMORY)
    if status.get("reason") == "Evicted" and "ephemeral" in status.get("message", "").lower():
        return Ending(f"was evicted: {_one_line(status['message'])}. {_DISK_MEND}")
    if status.get("reason") == "SMTAlignmentError":
        return Ending("was refused by its node, which gives only whole physical cores. Set an even `vm.vcpus`")
    if status.get("reason") == "Evicted":
        return Ending(f"was evicted: {_one_line(status.get('message'))}", Cause.DISTURBANCE)
    if is_being_deleted(pod) and disruption.get("status") == "True":
        return Ending(f"was evicted: {_one_line(disruption.get('message'))}", Cause.DISTURBANCE)
    if is_being_deleted(pod):
        return Ending("was deleted", Cause.DISTURBANCE)
    if container.get("restartCount"):
        return Ending("was restarted")
    if status.get("phase") == "Failed" and status.get("reason"):
        return Ending(f"was ended by its node, with {status['reason']}: {_one_line(status.get('message'))}")
    if ended:
        last_words = _one_line(ended.get("message") or ended.get("reason"))
        return Ending(f"ended with status {ended.get('exitCode')}: {last_words}")
    if status.get("phase") in ("Failed", "Succeeded"):
        return Ending("has ended")
    return None


def container_status(pod: Json) -> Json:
    """Empty until the node has taken the pod."""
    statuses = pod.get("status", {}).get("containerStatuses") or []
    return next((each for each in statuses if each["name"] == CONTAINER), {})


def is_running(pod: Json) -> bool:
    return "running" in container_status(pod).get("state", {}) and bool(pod["status"].get("podIP"))


def start_failure(pod: Json) -> str | None:
    """Why the node has given up starting the pod, with the mend."""
    waiting = container_status(pod).get("state", {}).get("waiting", {})
    cause = _one_line(waiting.get("message") or waiting.get("reason"))
    if waiting.get("reason") in _PULL_FAILURES:
        return f"cannot pull {pod['spec']['containers'][0]['image']}: {cause}. {_PULL_MEND}"
    if waiting.get("reason") in _START_FAILURES:
        return f"cannot start: {cause}"
    return None


def scheduling_failure(pod: Json) -> str | None:
    """What the scheduler says if it has found no room for the pod."""
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") != "False" or scheduled.get("reason") != "Unschedulable":
        return None
    return _one_line(re.split(r"(no new claims to deallocate, )?preemption:", scheduled.get("message", ""))[0])


def scheduling_gates(pod: Json) -> str:
    """The names of what keeps the pod from the scheduler, such as a queue. Empty if nothing does."""
    return ", ".join(gate["name"] for gate in pod["spec"].get("schedulingGates") or [])


def scheduling_mend(failure: str) -> str:
    return next((mend for part, mend in _SCHEDULING_MENDS.items() if part in failure), "")


def lacking_resources(failure: str) -> list[str]:
    return re.findall(r"Insufficient ([^\s,]*[^\s,.])", failure)


def _one_line(text: str | None) -> str:
    return " ".join((text or "no reason is given").split()).rstrip(".")
