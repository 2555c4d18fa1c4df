"""Labs, scenarios and tenants on the tests' Kubernetes cluster."""

import json
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.product import write_scenario
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.kubernetes.platform import KubernetesPlatform
from vgpubench.progress import Progress
from vgpubench.spec.files import load_lab, load_scenario

STAND_IN = {"triton_image": "stand-in/tritonserver", "triton_tag": "embedded"}
FIXED_SETTINGS = {"modes": "offline", "precision": "fp32", "batch_size": 4, "instances": 1, "in_flight": 2}


def write_lab(lab=None, **kubernetes):
    """`lab` has further keys of the lab file, and `kubernetes` those of its section."""
    keys = {"kubernetes": kubernetes, "container": STAND_IN, "vm": {"memory_gb": 2}} | (lab or {})
    Path("lab.yaml").write_text(json.dumps(keys, default=str))


def write_cpu_scenario(name="pods", count=1, weights=None, **keys):
    workload = {"model": "resnet50", **FIXED_SETTINGS} | ({"weights": weights} if weights else {})
    defaults = {"platform": "kubernetes", "tenants": {"profile": "cpu", "count": count}, "workloads": workload}
    return write_scenario(name, **defaults | keys)


@contextmanager
def opened_platform():
    """The platform of `lab.yaml`. It shows its progress, for `capsys`."""
    with closing(KubernetesPlatform(load_lab(None), Progress())) as platform:
        yield platform


def deploy(platform, file):
    scenario = load_scenario(file)
    software = open_kinds(platform.lab, platform.progress)[scenario.kind].software(scenario)
    return platform.deploy(scenario, software)


def names_in(namespace, kinds="pods,jobs,pvc"):
    return sorted(thing["metadata"]["name"] for thing in namespace.get(kinds))


def pod_of(namespace, role):
    (pod,) = namespace.get("pods", f"--selector=vgpubench/role={role}")
    return pod


def run_in(namespace, role, *command, check=True):
    """The output of a command in one of our pods."""
    return namespace.kubectl("exec", pod_of(namespace, role)["metadata"]["name"], "--", *command, check=check).stdout
