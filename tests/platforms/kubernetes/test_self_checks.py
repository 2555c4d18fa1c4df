"""The commands that check a cluster, in real pods."""

import json

import pytest

from tests.support.pods import names_in, write_lab
from tests.support.product import vgpubench

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.usefixtures("cluster", "brisk")]


def test_the_self_test_computes_in_a_pod_and_skips_what_the_node_lacks(namespace, only_parts):
    write_lab(nodes="node2")
    only_parts("nvml", "cpu fp32")

    tested = vgpubench("selftest", "--lab", "lab.yaml", "--json").stdout

    outcomes = {part["part"]: part["outcome"] for part in json.loads(tested)}
    assert outcomes == {"node2: nvml": "skip", "node2: cpu fp32": "pass"}
    assert names_in(namespace) == []
