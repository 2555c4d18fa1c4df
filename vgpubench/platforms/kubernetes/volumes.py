"""A volume for each node, which keeps models and engines from one run to the next."""

import time

from vgpubench.errors import VgpubenchError
from vgpubench.interrupts import pause
from vgpubench.platforms.kubernetes.anchor import Anchor
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import JOBS, VOLUME_CLAIMS
from vgpubench.platforms.kubernetes.manifests import volume_claim_manifest
from vgpubench.platforms.kubernetes.ownership import ROLE, Run
from vgpubench.schema.base import fingerprint

VOLUME_ROLE = "volume"

_DAY_S = 86_400
_GONE_WITHIN_S = 120


def claim_volume(cluster: Cluster, run: Run, node: str, image: str) -> str | None:
    """The name of this owner's volume claim for a node. None if the lab names no storage class.

    It has an anchor of its own, so it ends `keep_days` after its last run.
    """
    settings = cluster.settings
    if settings.storage_class is None:
        return None
    name = f"vgpubench-files-{fingerprint(run.owner, node, settings.storage_class, settings.storage_gb)}"
    labels = run.owner_labels | {ROLE: VOLUME_ROLE}
    lease_s = max(settings.keep_days * _DAY_S, 2 * settings.timeout_s)

    earlier = cluster.get(JOBS, name)
    anchor = None if earlier is None else Anchor.adopt(cluster, earlier, lease_s)
    if anchor is None or not anchor.renew():
        wait_until_gone(cluster, name)
        anchor = Anchor.make(cluster, name, labels, image, lease_s)
    run.keep(anchor)
    if cluster.get(VOLUME_CLAIMS, name) is None:  # a quota would refuse a second one before its name is looked at
        cluster.create(VOLUME_CLAIMS, volume_claim_manifest(name, labels, anchor.reference, settings))
    return name


def wait_until_gone(cluster: Cluster, name: str) -> None:
    """Wait until Kubernetes has removed a volume's anchor and its claim."""
    deadline = time.monotonic() + _GONE_WITHIN_S
    while cluster.get(JOBS, name) is not None or cluster.get(VOLUME_CLAIMS, name) is not None:
        if time.monotonic() > deadline:
            raise VgpubenchError(f"The volume claim {name} does not end. `kubectl describe pvc` may say why.")
        pause(0.3)
