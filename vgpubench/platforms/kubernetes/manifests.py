"""The objects that we create. All pass the `restricted` Pod Security level. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vgpubench.hosts.containers import SHARED_MEMORY_GB
from vgpubench.hosts.image import AGENT_FOLDER
from vgpubench.hosts.software import ImageRecipe
from vgpubench.platforms.kubernetes.api.objects import Json
from vgpubench.platforms.kubernetes.keys import Kubernetes, Toleration
from vgpubench.platforms.kubernetes.placement import GpuRequest
from vgpubench.platforms.kubernetes.tools import STORE, WORK
from vgpubench.platforms.size import Size

CONTAINER = "vgpubench"
CORES_ANNOTATION = "vgpubench/cores"
"""The hardware threads to which a tenant's agent is pinned, so that another user's run takes others."""
DEFAULT_USER = 1000
HOLDER = "holder"
"""The role of a pod that only holds devices."""

_WAIT_UNTIL_TOLD_TO_END = ("sh", "-c", "trap 'exit 0' TERM; while true; do sleep 3600 & wait; done")
"""As the first process, the shell also collects the orphans."""
_SMALL = {"requests": {"cpu": "0", "memory": "64Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}}
"""A pod that only holds files or devices is idle while anything is measured, and must leave the tenants all CPUs."""
_SMALL_WITHIN_A_LIMIT_RANGE = {
    "requests": {"cpu": "500m", "memory": "512Mi"},
    "limits": {"cpu": "500m", "memory": "512Mi"},
}
_GPU_TOLERATION = Toleration(key="nvidia.com/gpu", effect="NoSchedule")
_CORDON_TOLERATION = Toleration(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_NO_SIDECAR = {"sidecar.istio.io/inject": "false"}
_LEAVE_ALONE = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "linkerd.io/inject": "disabled",
}
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_RESTRICTED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
_GRACE_S = 5


@dataclass(frozen=True)
class PodPlan:
    """What tells one of our pods from another."""

    role: str
    """Such as `tenant1` or `store`."""
    node: str
    image: ImageRecipe
    size: Size | None = None
    """None for a pod that only holds files or devices."""
    threads: Sequence[int] = ()
    gpus: GpuRequest = field(default_factory=GpuRequest)
    other_resources: Mapping[str, int] = field(default_factory=dict)
    volume_claim: str | None = None
    requests_its_limits: bool = False
    """For a pod without a size, where the namespace sets a minimum, or a ratio of limits to requests."""


def pod_manifest(
    plan: PodPlan, name: str, labels: Mapping[str, str], owner: Json | None, user: int | None, settings: Kubernetes
) -> Json:
    """`user` is None where the cluster chooses one, and `owner` only in a dry run."""
    annotations = _LEAVE_ALONE | settings.annotations
    if plan.threads:
        annotations[CORES_ANNOTATION] = ",".join(map(str, plan.threads))
    metadata = {
        "name": name,
        "labels": {**_NO_SIDECAR, **settings.labels, **labels},
        "annotations": annotations,
        "ownerReferences": [owner] if owner else [],
    }

    volumes = _volumes(plan)
    container = {
        "name": CONTAINER,
        "image": plan.image.base,
        "imagePullPolicy": "IfNotPresent",
        "args" if plan.image.keeps_entrypoint else "command": _WAIT_UNTIL_TOLD_TO_END,
        "workingDir": WORK,
        "env": [{"name": key, "value": value} for key, value in _environment(plan).items()],
        "resources": _resources(plan),
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
        "securityContext": _UNPRIVILEGED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    # With `nodeName` a pod would pass the scheduler by, which knows what others have been promised.
    on_its_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [plan.node]}]}
    spec = {
        "containers": [container],
        "volumes": list(volumes.values()),
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_its_node]}}
        },
        "tolerations": tolerations(settings),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": _GRACE_S,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": _security_context(user),
    }
    if settings.runtime_class and plan.gpus.resources:
        spec["runtimeClassName"] = settings.runtime_class
    if settings.priority_class:
        spec["priorityClassName"] = settings.priority_class
    if settings.pull_secret:
        spec["imagePullSecrets"] = [{"name": settings.pull_secret}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def tolerations(settings: Kubernetes) -> list[Json]:
    """The lab's, and that of the taint which keeps other work off GPU nodes. A node that we reconfigure is cordoned."""
    own = [_GPU_TOLERATION, _CORDON_TOLERATION] if settings.reconfigure else [_GPU_TOLERATION]
    written = []
    for toleration in (*own, *settings.tolerations):
        operator = "Exists" if toleration.value is None else "Equal"
        written.append({"operator": operator} | toleration.model_dump(exclude_none=True))
    return written


def owner_job_manifest(name: str, labels: Mapping[str, str], image: str, lease_s: int, settings: Kubernetes) -> Json:
    """A Job that never starts its pod. The template is only there to satisfy the cluster's policies."""
    container = {"name": CONTAINER, "image": image, "resources": _SMALL, "securityContext": _UNPRIVILEGED}
    template = {
        "metadata": {"labels": settings.labels},
        "spec": {"containers": [container], "restartPolicy": "Never", "securityContext": _RESTRICTED},
    }
    spec = {
        "parallelism": 0,
        "completions": 1,
        "activeDeadlineSeconds": lease_s,
        "ttlSecondsAfterFinished": 0,
        "template": template,
    }
    metadata = {"name": name, "labels": {**settings.labels, **labels}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def volume_claim_manifest(name: str, labels: Mapping[str, str], owner: Json, settings: Kubernetes) -> Json:
    """`ReadWriteOnce` lets all pods of one node mount it."""
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": settings.storage_class,
        "resources": {"requests": {"storage": f"{settings.storage_gb}Gi"}},
    }
    metadata = {"name": name, "labels": {**settings.labels, **labels}, "ownerReferences": [owner]}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def _security_context(user: int | None) -> Json:
    if user is None:
        return _RESTRICTED
    return _RESTRICTED | {
        "runAsUser": user,
        "runAsGroup": user,
        "fsGroup": user,
        "fsGroupChangePolicy": "OnRootMismatch",
    }


def _environment(plan: PodPlan) -> dict[str, str]:
    variables = {
        "HOME": WORK,
        "USER": "vgpubench",  # the image has no name for our user, and PyTorch asks for one
        "PYTHONPATH": AGENT_FOLDER,
        "OPENBLAS_NUM_THREADS": "1",
    }
    if not plan.gpus.resources:
        variables["NVIDIA_VISIBLE_DEVICES"] = "void"  # NVIDIA's images say `all`
    return variables | dict(plan.gpus.environment)


def _resources(plan: PodPlan) -> Json:
    """Equal requests and limits make a tenant `Guaranteed`. With whole CPUs, a static CPU manager gives it its own."""
    devices = {name: str(count) for name, count in {**plan.gpus.resources, **plan.other_resources}.items()}
    if plan.size is None:
        small = _SMALL_WITHIN_A_LIMIT_RANGE if plan.requests_its_limits else _SMALL
        return {"requests": small["requests"] | devices, "limits": small["limits"] | devices}
    amounts = {"cpu": str(plan.size.vcpus), "memory": f"{plan.size.memory_gb}Gi"} | devices
    return {"requests": amounts, "limits": amounts}


def _volumes(plan: PodPlan) -> dict[str, Json]:
    """By where each is mounted."""
    volumes: dict[str, Json] = {
        WORK: {"name": "work", "emptyDir": {}},
        STORE: {"name": "store", "emptyDir": {}},
        AGENT_FOLDER: {"name": "agent", "emptyDir": {}},
    }
    if plan.volume_claim is not None:
        volumes[STORE] = {"name": "store", "persistentVolumeClaim": {"claimName": plan.volume_claim}}
    if plan.image.extra_packages is not None:
        volumes[plan.image.extra_packages.folder] = {"name": "extra-packages", "emptyDir": {}}
    if plan.size is not None and not plan.gpus.brings_shared_memory:
        limit = f"{min(SHARED_MEMORY_GB, plan.size.memory_gb)}Gi"
        volumes["/dev/shm"] = {"name": "shared-memory", "emptyDir": {"medium": "Memory", "sizeLimit": limit}}
    return volumes
