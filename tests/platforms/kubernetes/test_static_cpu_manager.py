"""A node whose kubelet gives each guaranteed pod cores of its own."""

import os

import pytest

from tests.cluster.cluster import Cluster
from tests.cluster.programs import Unavailable
from tests.support.pods import deploy, opened_platform, run_in, write_cpu_scenario, write_lab


@pytest.mark.slow
def test_the_agent_is_told_the_cores_that_the_kubelet_chose(monkeypatch):
    reserved = min(os.sched_getaffinity(0))  # the first that we would choose
    try:
        cluster = Cluster(nodes=1, kubelet={"cpuManagerPolicy": "static", "reservedSystemCPUs": str(reserved)})
    except Unavailable as error:
        pytest.skip(str(error))

    with cluster:
        namespace = cluster.new_namespace()
        monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))
        write_lab({"vm": {"vcpus": 1, "memory_gb": 1}})
        with opened_platform() as platform, deploy(platform, write_cpu_scenario()) as deployment:
            deployment.tenants[0].link.start()
            own_core = run_in(namespace, "tenant1", "grep", "Cpus_allowed_list", "/proc/1/status").split()[-1]
            setup = run_in(namespace, "tenant1", "cat", "/work/agent/setup.json")

    assert int(own_core) != reserved
    assert f'"cores":[{own_core}]' in setup
