"""The test cluster itself: what other tests take for granted about it."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.cluster.images import TRITON_IMAGE
from tests.cluster.kubectl import Kubectl, new_object
from tests.cluster.namespace import Request
from tests.support.product import ROOT, alive, descendants, wait_for


@pytest.mark.usefixtures("control_plane")
def test_the_user_holds_only_the_role_and_the_audit_log_shows_what_they_ask(namespace):
    user = Kubectl(namespace.kubeconfig, namespace.name)
    unrestricted = new_object("Pod", "plain", spec={"containers": [{"name": "main", "image": TRITON_IMAGE}]})

    assert user.get("pods") == []
    assert "Forbidden" in user.kubectl("get", "secrets", check=False).stderr
    assert "Forbidden" in user.kubectl("get", "pods", "--namespace=default", check=False).stderr
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        namespace.apply(unrestricted)
    namespace.revoke_all()
    assert "Forbidden" in user.kubectl("get", "pods", check=False).stderr

    expected = {Request("list", "pods", None, 200), Request("list", "secrets", None, 403)}
    wait_for(lambda: expected <= set(namespace.requests()))


@pytest.mark.slow
@pytest.mark.usefixtures("control_plane")  # it skips where no cluster can run
def test_a_cluster_whose_parent_is_killed_leaves_nothing():
    start_a_pod = "kubectl --kubeconfig $ADMIN_KUBECONFIG run waiting --image stand-in/pause:1"
    script = f"until {start_a_pod}; do sleep 1; done; echo $ADMIN_KUBECONFIG; read line"
    command = [sys.executable, "-m", "tests.cluster", "--nodes=1", "sh", "-c", script]
    with psutil.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        assert parent.stdout.readline() == "pod/waiting created\n"
        folder = Path(parent.stdout.readline()).parent
        wait_for(lambda: len(descendants(parent, "/pause")) == 2)  # the sandbox and the container
        processes = parent.children(recursive=True)
        cgroups = list(Path("/sys/fs/cgroup").rglob(folder.name))
        parent.kill()

    assert cgroups
    wait_for(lambda: not alive(processes))
    assert [path for path in (folder, *cgroups) if path.exists()] == []
