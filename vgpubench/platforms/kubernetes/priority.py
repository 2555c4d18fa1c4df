"""Chooses the priority class of pods with GPUs, so that the scheduler evicts nobody for them."""

import threading
from collections.abc import Callable

from vgpubench.errors import VgpubenchError
from vgpubench.platforms.kubernetes.api.objects import Json
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.progress import Progress

SHIPPED_CLASS = "vgpubench"
"""That of kubernetes-role.yaml, which never preempts."""

_MEND = f"Have the PriorityClass {SHIPPED_CLASS} of kubernetes-role.yaml applied."


class GpuPriority:
    """Holders ask for the devices that other pods have, so a class that preempts would evict those pods.

    `dry_run` returns a pod as the cluster would admit it.
    """

    def __init__(self, labs_class: str | None, dry_run: Callable[[Json], Json], progress: Progress) -> None:
        self._candidates = [SHIPPED_CLASS] if labs_class is None else [labs_class, SHIPPED_CLASS]
        self._dry_run = dry_run
        self._progress = progress
        self._lock = threading.Lock()
        self._is_chosen = False
        self._chosen: str | None = None

    def harmless(self, manifest: Json) -> Json:
        """The pod with a class that does not preempt, or else with none. Raises if that would evict ordinary pods."""
        with self._lock:
            if not self._is_chosen:
                self._chosen = self._choose(manifest)
                self._is_chosen = True
        return _with_class(manifest, self._chosen)

    def _choose(self, manifest: Json) -> str | None:
        for name in self._candidates:
            try:
                admitted = self._dry_run(_with_class(manifest, name))["spec"]
            except Refused as refusal:
                if "PriorityClass" not in refusal.cause:
                    raise
            else:
                if admitted.get("preemptionPolicy") == "Never":
                    return name

        admitted = self._dry_run(_with_class(manifest, None))["spec"]
        if admitted.get("preemptionPolicy") == "Never":
            return None
        if admitted.get("priority", 0) > 0:
            raise VgpubenchError(
                f"The cluster's default priority class would evict other pods from their GPUs. {_MEND}"
            )
        self._progress.warn(f"pods with a negative priority may be evicted from their GPUs for ours. {_MEND}")
        return None


def _with_class(manifest: Json, name: str | None) -> Json:
    spec = {key: value for key, value in manifest["spec"].items() if key != "priorityClassName"}
    if name is not None:
        spec["priorityClassName"] = name
    return manifest | {"spec": spec}
