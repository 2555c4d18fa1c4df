"""The endings of a pod that the tests' cluster cannot bring about. The statuses are in the kubelet's words."""

import pytest

from vgpubench.platforms.kubernetes.pod_states import ending_of, lacking_resources
from vgpubench.schema.base import Cause


def pod(container=None, deleted=False, **status):
    metadata = {"uid": "1"} | ({"deletionTimestamp": "2026-01-01T00:00:00Z"} if deleted else {})
    statuses = [
        {"name": "sidecar", "restartCount": 5},
        {"name": "vgpubench", "state": {"running": {}}} | (container or {}),
    ]
    return {"metadata": metadata, "status": {"phase": "Running", "containerStatuses": statuses} | status}


PREEMPTED = {"type": "DisruptionTarget", "status": "True", "message": "default-scheduler: preempting"}


@pytest.mark.parametrize(
    ("found", "words", "cause"),
    [
        (pod({"state": {"terminated": {"reason": "OOMKilled"}}}), "ran out of memory", Cause.OUT_OF_MEMORY),
        (
            pod(phase="Failed", reason="Evicted", message="The node was low on resource: memory. "),
            "was evicted: The node was low on resource: memory",
            Cause.DISTURBANCE,
        ),
        (
            pod(phase="Failed", reason="Evicted", message="The node was low on resource: ephemeral-storage. "),
            "was evicted: The node was low on resource: ephemeral-storage. With `kubernetes.storage_class`",
            None,
        ),
        (pod(deleted=True, conditions=[PREEMPTED]), "was evicted: default-scheduler: preempting", Cause.DISTURBANCE),
        (pod({"restartCount": 1}), "was restarted", None),
        (
            pod(phase="Failed", reason="UnexpectedAdmissionError", message="Allocate failed"),
            "was ended by its node, with UnexpectedAdmissionError: Allocate failed",
            None,
        ),
        (pod({"state": {"terminated": {"exitCode": 1, "message": "no\nsh"}}}), "ended with status 1: no sh", None),
    ],
)
def test_an_ending_is_named_with_its_cause(found, words, cause):
    ending = ending_of(found, "1")

    assert ending.text.startswith(words)
    assert ending.cause == cause


def test_a_pod_runs_whatever_its_sidecar_does_and_a_namesake_is_not_it():
    assert ending_of(pod(), "1") is None
    assert ending_of(pod(), "2").text == "was deleted"


def test_what_a_node_lacks_is_read_from_the_schedulers_message():
    message = "0/2 nodes are available: 1 Insufficient cpu, 1 Insufficient nvidia.com/mig-1g.10gb."

    assert lacking_resources(message) == ["cpu", "nvidia.com/mig-1g.10gb"]
