"""A volume for each node, which keeps models and engines from one run to the next."""

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import JOBS, VOLUME_CLAIMS
from vgpubench.platforms.kubernetes.manifests import volume_claim_manifest
from vgpubench.platforms.kubernetes.owner_job import OwnerJob
from vgpubench.platforms.kubernetes.ownership import ROLE, Run
from vgpubench.schema.base import fingerprint

VOLUME_ROLE = "volume"
DAY_S = 86_400


def claim_volume(cluster: Cluster, run: Run, node: str, image: str) -> str | None:
    """The name of this owner's volume claim for a node. None if the lab names no storage class.

    It has an owner Job of its own, so it ends `keep_days` after its last run.
    """
    settings = cluster.settings
    if settings.storage_class is None:
        return None
    name = f"vgpubench-files-{fingerprint(run.owner, node, settings.storage_class, settings.storage_gb)}"
    labels = run.owner_labels | {ROLE: VOLUME_ROLE}
    lease_s = max(settings.keep_days * DAY_S, 2 * settings.timeout_s)

    earlier = cluster.get(JOBS, name)
    owner_job = None if earlier is None else OwnerJob.adopt(cluster, earlier, lease_s)
    if owner_job is None or not owner_job.renew():
        wait_until_gone(cluster, name)
        owner_job = OwnerJob.make(cluster, name, labels, image, lease_s)
    run.keep(owner_job)
    if cluster.get(VOLUME_CLAIMS, name) is None:  # a quota would refuse a second one before its name is looked at
        cluster.create(VOLUME_CLAIMS, volume_claim_manifest(name, labels, owner_job.reference, settings))
    return name


def wait_until_gone(cluster: Cluster, name: str) -> None:
    """Wait until Kubernetes has removed a volume's owner Job and its claim."""
    if not (cluster.wait_until_gone(JOBS, name) and cluster.wait_until_gone(VOLUME_CLAIMS, name)):
        raise VgpubenchError(f"The volume claim {name} does not end. `kubectl describe pvc` may say why.")
