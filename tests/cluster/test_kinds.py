"""Each kind of work in real pods. llama.cpp stands in for vLLM, and a cached PyTorch for NVIDIA's."""

import json
import sys
from pathlib import Path

import pytest

from tests.cluster.images import TRITON_IMAGE
from tests.cluster.runs import left_behind, refused
from tests.support import own_models
from tests.support.pods import write_cpu_scenario, write_lab
from tests.support.product import counted, csv_rows, vgpubench
from tests.support.tiny import TRANSFORMER
from vgpubench.kinds.llm.details import details_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.usefixtures("cluster", "brisk")]


@pytest.mark.usefixtures("llama_cpp")
def test_each_pod_serves_the_language_model(namespace, tiny_llama):
    write_lab({"llm": {"cpu_image": TRITON_IMAGE}}, nodes="node1")
    workload = {"model": tiny_llama, "input_tokens": 16, "output_tokens": 8, "modes": "offline"}

    vgpubench("run", write_cpu_scenario(count=2, workloads=workload))

    (row,) = csv_rows()
    (result,) = counted("result")
    assert (row["platform"], row["unit"], row["provider"]) == ("kubernetes", "tokens/s", "llama.cpp")
    assert len(result.jobs) == 2
    assert float(row["value"]) == pytest.approx(sum(details_of(job).loadgen.tokens_per_s for job in result.jobs))
    assert left_behind(namespace) == refused(namespace) == []


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the stand-in image has Python 3.11")
def test_ranks_on_two_nodes_train_one_model(cluster, namespace, pytorch):
    packages = Path(pytorch.python).parents[1] / "lib/python3.11/site-packages"
    cluster.add_image("stand-in/pytorch:cpu", {"/usr/local/lib/python3.11/dist-packages": packages})
    write_lab({"training": {"image": "stand-in/pytorch", "tag": "cpu"}, "vm": {"vcpus": 1, "memory_gb": 2}})
    workload = TRANSFORMER | {"nodes": [1, 2], "scaling": "strong"}

    vgpubench("run", write_cpu_scenario(count=2, hosts=2, workloads=workload), "--ruleset", "quick")

    result = counted("result")[-1]
    ranks = [json.loads(file.read_text()) for file in Path("results").glob(f"*/*/{result.id}/tenant*/rank*.json")]
    assert [tenant.host for tenant in result.tenants] == ["node1", "node2"]
    assert all(rank["last_loss"] < rank["first_loss"] for rank in ranks)
    assert ranks[0]["first_loss"] != ranks[1]["first_loss"]
    assert ranks[0]["weights"] == ranks[1]["weights"]
    assert [(row["ranks"], row["valid"]) for row in csv_rows()] == [("1", "true"), ("2", "true")]
    assert left_behind(namespace) == refused(namespace) == []


def test_a_users_own_models_and_data_reach_the_pod(namespace, monkeypatch):
    monkeypatch.setattr("vgpubench.kinds.inference.models.model._MAX_INLINE_WEIGHT_BYTES", 0)  # as if it had 2 GB
    write_lab(nodes="node1")

    vgpubench("run", write_cpu_scenario(workloads=own_models.workloads_with_all_that_travels()))

    assert {row["model"]: row["valid"] for row in csv_rows()} == {"mini": "true", "search": "true", "boxes": "true"}
    assert left_behind(namespace) == refused(namespace) == []
