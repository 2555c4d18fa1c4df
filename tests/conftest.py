import os
import subprocess

import pytest
from hypothesis import settings

from tests.cluster.cluster import Cluster
from tests.cluster.programs import Unavailable
from tests.support import tiny
from tests.support.simulator import LABSIM, PASSWORD, Simulator
from vgpubench.kinds.common.pytorch import own_pytorch
from vgpubench.kinds.inference.install.embedded import embedded_triton, embedded_triton_with, why_unavailable
from vgpubench.kinds.llm.install import llama_cpp as llama_cpp_install
from vgpubench.progress import Progress
from vgpubench.spec.disturbance import LIMIT_VARIABLE
from vgpubench.spec.rulesets import RULESETS

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process that a test starts compiles its libraries anew
os.environ[LIMIT_VARIABLE] = "off"  # tests that run side by side disturb each other

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share a costly fixture on one xdist worker, and leave the short tests for the end."""
    for item in items:
        if "rehearsal" in item.fixturenames:
            # Training needs an image of its own anyway, so a lab of its own costs little.
            item.add_marker(pytest.mark.xdist_group("training lab" if "pytorch" in item.fixturenames else "lab"))
        elif "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("cluster"))
        elif "control_plane" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("control plane"))
        elif "pytorch" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("pytorch"))
        elif "llama_cpp" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("llama.cpp"))
    items.sort(key=_turn)


def _turn(item):
    """When a test starts. If the longest came last, the other workers would be idle until it ended."""
    if item.get_closest_marker("first"):
        return 0
    if {"rehearsal", "cluster"} & set(item.fixturenames):
        return 1
    if {"control_plane", "triton", "pytorch", "llama_cpp"} & set(item.fixturenames):
        return 2
    return 3


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Every session proves the first use, and none touches the user's cache.

    Each xdist worker has its own, because runs that share a cache take turns at this computer's cores.
    """
    os.environ["VGPUBENCH_CACHE"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def brisk(monkeypatch):
    """Shortens the quick ruleset for the runs in this process. Tiny models need no seconds to be timed.

    It also loosens the tightest Server bound, which no rate keeps while other tests hold the cores.
    """
    monkeypatch.setattr("vgpubench.kinds.common.serving.server_terms._TIGHTEST_BOUND_MS", 300)
    quick = RULESETS["quick"]
    shorter = {"min_duration_s": 0.4, "calibration_s": 0.3, "probe_min_s": 0.4, "warmup_s": 0.1, "offline_margin": 2}
    training = quick.training.model_copy(update={"min_duration_s": 1})
    monkeypatch.setitem(RULESETS, "quick", quick.model_copy(update=shorter | {"training": training}))
    return RULESETS["quick"]


@pytest.fixture(scope="session")
def quiet():
    return Progress(quiet=True)


@pytest.fixture(scope="session")
def triton(quiet):
    if reason := why_unavailable():
        pytest.skip(reason)
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("two tenants need two cores")
    return embedded_triton(gpu=False, progress=quiet)


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return tiny.distilbert(tmp_path_factory.mktemp("tiny bert é"))


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    return tiny.resnet(tmp_path_factory.mktemp("tiny-resnet"))


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    return tiny.llama(tmp_path_factory.mktemp("models é") / "tiny-llama")


@pytest.fixture(scope="session")
def llama_cpp(quiet):
    """The cache entry with llama.cpp's server."""
    if reason := llama_cpp_install.why_unavailable():
        pytest.skip(reason)
    return llama_cpp_install.installed_llama_cpp(quiet)


@pytest.fixture
def simulator(monkeypatch):
    """Call it with the simulator's flags. It also writes a `lab.yaml` for it."""
    if not LABSIM.exists():
        pytest.skip("the vCenter simulator is not built; `make test` builds it")
    monkeypatch.setenv("VGPUBENCH_VSPHERE_PASSWORD", PASSWORD)
    started = []

    def start(*flags):
        started.append(Simulator(*flags))
        started[-1].write_lab()
        return started[-1]

    yield start
    for one in started:
        one.close()


def _cluster_with(nodes):
    try:
        return Cluster(nodes)
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def cluster():
    """A Kubernetes cluster with two real nodes."""
    with _cluster_with(nodes=2) as started:
        yield started


@pytest.fixture(scope="session")
def _cluster_without_nodes():
    with _cluster_with(nodes=0) as started:
        yield started


@pytest.fixture
def control_plane(_cluster_without_nodes):
    """A Kubernetes cluster with only the nodes that the test makes up."""
    yield _cluster_without_nodes
    _cluster_without_nodes.delete_made_up_nodes()


@pytest.fixture
def namespace(request, monkeypatch):
    """A new namespace in the `cluster` or `control_plane` that the test also asks for. `KUBECONFIG` names its user."""
    (name,) = {"cluster", "control_plane"} & set(request.fixturenames)
    made = request.getfixturevalue(name).new_namespace()
    monkeypatch.setenv("KUBECONFIG", str(made.kubeconfig))
    yield made
    made.delete()


@pytest.fixture(scope="session")
def pytorch(quiet):
    """With its bytecode written, which a container that mounts it read-only would compile for every rank."""
    install = own_pytorch("training", None, quiet).as_install()
    imports = "import PIL.Image, pydantic.main, torch._dynamo, torch.distributed.run"
    subprocess.run([install.python, "-E", "-c", imports], check=True)
    return install


@pytest.fixture(scope="session")
def triton_with_pytorch(triton, pytorch, quiet):
    return embedded_triton_with(own_pytorch("serving", None, quiet), quiet)


@pytest.fixture
def only_parts(monkeypatch):
    """Call it with the self-test's parts to run. All of them take a minute, and `make selftest` runs those."""
    from vgpubench.api.selftest import running  # it imports nearly all of vgpubench, which most tests do not need

    every_part = running.parts_for

    def keep(*names):
        monkeypatch.setattr(running, "parts_for", lambda *given: [p for p in every_part(*given) if p.name in names])

    return keep
