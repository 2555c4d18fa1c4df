"""Says what is ours in a namespace, and sees to it that none of it outlives its run."""

import contextlib
import secrets
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

from vgpubench.cache import cache_root, cached
from vgpubench.errors import VgpubenchError
from vgpubench.platforms.claims import claim, is_claimed
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import JOBS, Json, labels_of
from vgpubench.platforms.kubernetes.owner_job import OwnerJob, has_lapsed
from vgpubench.progress import Progress
from vgpubench.schema.base import fingerprint

OURS = {"app.kubernetes.io/managed-by": "vgpubench"}
OWNER = "vgpubench/owner"
RUN = "vgpubench/run"
ROLE = "vgpubench/role"

_RENEWALS_IN_A_LEASE = 10
_LONGEST_BETWEEN_RENEWALS_S = 30


class Run:
    """This process, as the cluster knows it. It makes nothing there until a pod needs an owner."""

    def __init__(self, cluster: Cluster, progress: Progress) -> None:
        self._cluster = cluster
        self._progress = progress
        self._controller = _this_controller()
        self.id = f"{self._controller}-{secrets.token_hex(3)}"
        self.owner = cluster.settings.owner or self._controller
        self.owner_labels = OURS | {OWNER: self.owner}
        """What all that belongs to this user has, whichever run has made it."""
        self.labels = self.owner_labels | {RUN: self.id}

        lease_s = cluster.settings.timeout_s
        self._renew_after_s = min(lease_s / _RENEWALS_IN_A_LEASE, _LONGEST_BETWEEN_RENEWALS_S)
        self._lease_s = lease_s + 2 * self._renew_after_s  # an outage may begin just before a renewal
        self._lock = threading.Lock()
        self._owner_job: OwnerJob | None = None
        self._owner_jobs_made = 0
        self._renewed: list[OwnerJob] = []
        self._held = ExitStack()
        self._has_begun = False
        self._closing = threading.Event()

    def is_dead(self, run_id: str) -> bool:
        """Whether it is a run of this controller that has ended. Of another controller's nothing is known."""
        return run_id.startswith(f"{self._controller}-") and run_id != self.id and not is_claimed(_claim_of(run_id))

    def has_ended(self, run_id: str) -> bool:
        """Whether a run in our namespace is over. Another controller's crash shows only when its lease has lapsed."""
        return self.is_dead(run_id) or all(map(has_lapsed, self._cluster.find(JOBS, OURS | {RUN: run_id})))

    def owner_job(self, image: str) -> OwnerJob:
        """The owner of this run's pods. A new one is made if its lease has lapsed, as after a suspend."""
        with self._lock:
            if not self._has_begun:
                self._held.enter_context(claim(_claim_of(self.id)))
                threading.Thread(target=self._keep_renewing, daemon=True).start()
                self._has_begun = True
            if self._owner_job is None or not self._owner_job.renew():
                self._owner_jobs_made += 1
                name = f"vgpubench-{self.id}-{self._owner_jobs_made}"
                self._owner_job = OwnerJob.make(
                    self._cluster, name, self.labels | {ROLE: "owner"}, image, self._lease_s
                )
                self.keep(self._owner_job)
            return self._owner_job

    def keep(self, owner_job: OwnerJob) -> None:
        """Renew it until this run ends."""
        self._renewed.append(owner_job)

    def dead_owner_jobs(self) -> list[Json]:
        """Those of this controller's runs that were killed."""
        jobs = self._cluster.find(JOBS, OURS | {ROLE: "owner"})
        return [job for job in jobs if self.is_dead(labels_of(job).get(RUN, ""))]

    def close(self) -> None:
        """Delete the owner Job, and with it any pod that is left."""
        self._closing.set()
        with self._held:
            if self._owner_job is not None:
                self._cluster.delete(JOBS, self._owner_job.job)

    def _keep_renewing(self) -> None:
        has_warned = False
        while not self._closing.wait(self._renew_after_s):
            for owner_job in list(self._renewed):
                with contextlib.suppress(VgpubenchError):  # the work itself meets the same error, and names it
                    if not owner_job.renew():
                        self._renewed.remove(owner_job)
            if not has_warned and self._owner_job is not None and self._owner_job.job["spec"].get("suspend"):
                has_warned = True
                self._progress.warn(
                    "the cluster has suspended the Job that owns our pods, so they would stay after a crash. "
                    "`vgpubench teardown` would then remove them."
                )


def _claim_of(run_id: str) -> str:
    return f"the run {run_id} in a cluster"


def _this_controller() -> str:
    """A name for the processes that share this cache, and so its locks.

    Two computers may have the same name and paths, and a cache may be copied, so it is made from all three.
    """

    def write_token(folder: Path) -> None:
        (folder / "token").write_text(secrets.token_hex(16), encoding="utf-8")

    token = (cached("kubernetes", "controller", write_token) / "token").read_text(encoding="utf-8")
    return fingerprint(socket.gethostname(), cache_root(), token)[:10]
