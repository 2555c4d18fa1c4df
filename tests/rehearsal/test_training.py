"""Two ranks on two SSH guests, in real containers. The cached PyTorch stands in for NVIDIA's image."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import corpora
from tests.support.product import csv_rows, measurements, write_scenario
from tests.support.tiny import TRANSFORMER
from vgpubench.kinds.training.details import TrainingDetails


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the base image has Python 3.11")
def test_the_loss_falls_and_the_ranks_end_with_equal_weights(lab, pytorch, brisk):
    for guest in lab.guests[:2]:
        (guest.gpu / "packages").write_text(str(Path(pytorch.python).parents[1] / "lib/python3.11/site-packages"))
    lab.write_lab(training={"image": "stand-in/tritonserver", "tag": "embedded"})
    workload = TRANSFORMER | {"nodes": [1, 2], "scaling": "strong"}
    scenario = write_scenario("pair", platform="vsphere", tenants={"profile": "cpu", "count": 2}, workloads=workload)

    lab.vgpubench("run", scenario, "--ruleset", "quick")

    for guest in lab.guests[:2]:
        (guest.gpu / "packages").unlink()
    result = measurements()[-1]
    ranks = [json.loads(file.read_text()) for file in Path("results").glob(f"*/*/{result.id}/tenant*/rank*.json")]
    assert len({tenant.vm for tenant in result.tenants}) == len(ranks) == 2
    assert all(rank["last_loss"] < 0.8 * rank["first_loss"] for rank in ranks)
    assert ranks[0]["first_loss"] != ranks[1]["first_loss"]
    assert ranks[0]["weights"] == ranks[1]["weights"]
    assert TrainingDetails.model_validate(result.jobs[0].details).settings.batch_size == 2
    one, two = csv_rows()
    assert float(two["speedup_ratio"]) == pytest.approx(float(two["value"]) / float(one["value"]))
    assert (two["transport"], float(two["communication_share"]) > 0) == ("Gloo", True)
    assert not lab.docker.containers("--all")


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the base image has Python 3.11")
def test_two_guests_train_to_a_target(lab, pytorch):
    for guest in lab.guests[:2]:
        (guest.gpu / "packages").write_text(str(Path(pytorch.python).parents[1] / "lib/python3.11/site-packages"))
    lab.write_lab(training={"image": "stand-in/tritonserver", "tag": "embedded"})
    corpora.colours()
    corpora.numbers()
    images = corpora.COLOUR_CLASSIFIER | {"page_cache": "cold"}
    text = corpora.COUNTING_TRANSLATOR | {"checkpoint_minutes": 0}
    tenants = {"profile": "cpu", "count": 2}

    lab.vgpubench("run", write_scenario("quality", platform="vsphere", tenants=tenants, workloads=[images, text]))

    for guest in lab.guests[:2]:
        (guest.gpu / "packages").unlink()
    assert [(row["unit"], row["ranks"], row["valid"]) for row in csv_rows()] == [("min", "2", "true")] * 2
    assert not lab.docker.containers("--all")
