"""What this owner has in the namespace, for `status` and `teardown`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from vgpubench.platforms.kubernetes.api.objects import JOBS, PODS, Json, labels_of, name_of
from vgpubench.platforms.kubernetes.owner_job import seconds_left
from vgpubench.platforms.kubernetes.ownership import ROLE, RUN
from vgpubench.platforms.kubernetes.pod import delete_pods
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.platforms.kubernetes.volumes import DAY_S, VOLUME_ROLE, wait_until_gone
from vgpubench.progress import duration
from vgpubench.wording import listed


@dataclass
class _OfRun:
    owner_jobs: list[Json] = field(default_factory=list)
    pods: list[Json] = field(default_factory=list)

    def __str__(self) -> str:
        nodes = sorted({pod["spec"]["nodeName"] for pod in self.pods if "nodeName" in pod["spec"]})
        pods = "1 pod" if len(self.pods) == 1 else f"{len(self.pods)} pods"
        return f"{pods} on {listed(nodes, 4)}" if nodes else pods

    @property
    def seconds_left(self) -> float:
        return max(map(seconds_left, self.owner_jobs), default=0)


class OwnedObjects:
    """One reading. Another owner's objects are never among them."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._place = f"Kubernetes, namespace {session.cluster.namespace}"
        self._volumes: list[Json] = []
        runs: dict[str, _OfRun] = defaultdict(_OfRun)
        for job in session.cluster.find(JOBS, session.run.owner_labels):
            if labels_of(job).get(ROLE) == VOLUME_ROLE:
                self._volumes.append(job)
            elif RUN in labels_of(job):
                runs[labels_of(job)[RUN]].owner_jobs.append(job)
        for pod in session.cluster.find(PODS, session.run.owner_labels):
            if RUN in labels_of(pod):
                runs[labels_of(pod)[RUN]].pods.append(pod)

        self._ended: list[_OfRun] = []
        self._going: list[_OfRun] = []
        for run_id, of_run in runs.items():
            if session.run.has_ended(run_id):
                self._ended.append(of_run)
            else:
                self._going.append(of_run)

    def status(self) -> Iterator[str]:
        for of_run in self._going:
            yield f"{self._place}: a run is going, with {of_run}."
        for of_run in self._ended:
            ending = f"Kubernetes removes it all in {duration(of_run.seconds_left)}, and `vgpubench teardown` at once"
            yield f"{self._place}: a run that has ended has left {of_run}. {ending}."
        for volume in self._volumes:
            days = seconds_left(volume) / DAY_S
            yield f"{self._place}: the volume claim {name_of(volume)} stays for {days:.1f} days."
        if not (self._going or self._ended or self._volumes):
            yield f"{self._place}: nothing of ours."

    def listing(self) -> list[str]:
        """What `remove` would remove."""
        lines = [f"{self._place}: what a run that has ended has left, with {of_run}" for of_run in self._ended]
        for volume in self._removable_volumes():
            lines.append(f"{self._place}: the volume claim {name_of(volume)}, with the models on it")
        return lines

    def out_of_reach(self) -> list[str]:
        lines = []
        for of_run in self._going:
            ending = f"If it is dead, that ends in {duration(of_run.seconds_left)}"
            lines.append(f"{self._place}: a run is still going, with {of_run}. {ending}.")
        return lines

    def remove(self) -> None:
        cluster = self._session.cluster
        for of_run in self._ended:
            for owner_job in of_run.owner_jobs:
                cluster.delete(JOBS, owner_job)
            delete_pods(cluster, of_run.pods)
        for volume in self._removable_volumes():
            cluster.delete(JOBS, volume)
        for volume in self._removable_volumes():
            wait_until_gone(cluster, name_of(volume))

    def _removable_volumes(self) -> list[Json]:
        return [] if self._going else self._volumes
