"""The lab file's `kubernetes` section, and what it costs a lab that has none."""

import subprocess
import sys

import pytest

from tests.support.pods import write_cpu_scenario, write_lab
from tests.support.product import vgpubench
from vgpubench.errors import InputError
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.spec.files import load_lab


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"nodes": "a", "selector": {"pool": "gpu"}}, "set only one of nodes and selector"),
        ({"nodes": ["a", "a"]}, "a is listed twice"),
        ({"nodes": "../pods"}, "cannot be a name in Kubernetes"),
        ({"namespace": "My Space"}, "cannot be a name here"),
        ({"selector": {"pool": "a,b=c"}}, "cannot be a label's value"),
        ({"selector": {"a b": "c"}}, "must look like example.com/name"),
        ({"storage_gb": 10}, "this needs `storage_class`"),
        ({"tolerations": {"value": "x"}}, "give the taint's `key`"),
        ({"tolerations": {"key": "a", "operator": "Exists", "value": "x"}}, "takes no value"),
        ({"run_as_user": 0}, "run_as_user"),
        ({"namspace": "a"}, "Did you mean 'namespace'?"),
    ],
)
def test_a_wrong_key_is_named(keys, words):
    write_lab(**keys)

    with pytest.raises(InputError) as refusal:
        load_lab(None)

    assert words in str(refusal.value)


def test_an_empty_section_means_the_current_context():
    write_lab()

    lab = load_lab(None)

    assert lab.section(Kubernetes) == Kubernetes()
    assert not lab.is_this_computer


def test_a_scenario_for_a_cluster_says_what_the_lab_lacks():
    scenario = write_cpu_scenario()

    assert "the lab file has no `kubernetes` section" in vgpubench("run", scenario, status=1).stderr
    assert "the lab file has no `kubernetes` section" in vgpubench("provision", scenario, status=2).stderr


def test_the_client_library_is_not_loaded_for_a_lab_without_a_cluster():
    status = "from vgpubench.api import labs; from vgpubench.spec.lab import Lab; list(labs.status(Lab(), None))"
    loaded = "import sys; print([name for name in sys.modules if name.endswith(('kubernetes', 'websocket'))])"

    output = subprocess.check_output([sys.executable, "-c", f"{status}; {loaded}"], text=True)

    assert output.strip() == "['vgpubench.platforms.kubernetes']"
