"""An object that Kubernetes removes, with all that it owns, unless we keep extending its deadline.

It is a Job that may run no pod. Its deadline ends it, and the cluster's own controllers then collect it. So it needs no
node and no image, and works when this process, or the node, is gone.
"""

import math
import time
from datetime import datetime

from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import JOBS, Json, condition, is_being_deleted, name_of
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.manifests import owner_job_manifest


class OwnerJob:
    """One such Job. It lasts for `lease_s` after it was made or last renewed."""

    def __init__(self, cluster: Cluster, job: Json, lease_s: float, made_at: float) -> None:
        self.job = job
        self._cluster = cluster
        self._lease_s = lease_s
        self._made_at = made_at

    @classmethod
    def make(cls, cluster: Cluster, name: str, labels: dict[str, str], image: str, lease_s: float) -> "OwnerJob":
        made_at = time.time()
        job = cluster.create(JOBS, owner_job_manifest(name, labels, image, math.ceil(lease_s), cluster.settings))
        return cls(cluster, job, lease_s, made_at)

    @classmethod
    def adopt(cls, cluster: Cluster, job: Json, lease_s: float) -> "OwnerJob":
        """One that an earlier run has made. Its lease must be far longer than our clock can be off."""
        return cls(cluster, job, lease_s, _made_at(job))

    @property
    def reference(self) -> Json:
        """What an object lists among its `ownerReferences` to be removed with this one."""
        return {"apiVersion": "batch/v1", "kind": "Job", "name": name_of(self.job), "uid": self.job["metadata"]["uid"]}

    def renew(self) -> bool:
        """Start its lease anew. False if that is too late."""
        deadline_s = math.ceil(max(time.time() - self._made_at, 0) + self._lease_s)
        changes = {"metadata": {"uid": self.job["metadata"]["uid"]}, "spec": {"activeDeadlineSeconds": deadline_s}}
        try:
            self.job = self._cluster.patch(JOBS, name_of(self.job), changes)
        except Refused as refusal:
            is_gone_or_another = refusal.code in (404, 409, 422)
            if is_gone_or_another:
                return False
            raise
        return not has_lapsed(self.job)


def has_lapsed(job: Json) -> bool:
    is_failing = any(condition(job, name).get("status") == "True" for name in ("Failed", "FailureTarget"))
    return is_failing or is_being_deleted(job)


def seconds_left(job: Json) -> float:
    """How long it lasts unless it is renewed, by our clock."""
    left_s: float = _made_at(job) + job["spec"]["activeDeadlineSeconds"] - time.time()
    return max(left_s, 0)


def _made_at(job: Json) -> float:
    return datetime.fromisoformat(job["metadata"]["creationTimestamp"]).timestamp()
