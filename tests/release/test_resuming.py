"""A released campaign is resumed and added to, through real Triton."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from tests.support.product import csv_rows, measurements, vgpubench
from vgpubench.agent.devices import this_cpu
from vgpubench.hosts.this_computer import usable_cores
from vgpubench.platforms.cores import threads_of

HERE = Path(__file__).parent


def copy_as_if_measured_here(folder):
    """Another computer rightly begins another series, so the copy names this one. Its ids stay as they were."""
    copy = Path(shutil.copytree(folder, "released"))
    for file in copy.glob("measurements/*/record.json"):
        record = json.loads(file.read_text())
        for tenant in record["tenants"]:
            tenant["host"] = socket.gethostname()
            tenant["cores"] = len(threads_of(usable_cores()))
            tenant["device"]["name"] = this_cpu().name
        file.write_text(json.dumps(record))
    return copy


@pytest.mark.slow
@pytest.mark.usefixtures("triton")
def test_a_released_campaign_is_resumed_and_added_to_in_its_own_series():
    campaign = copy_as_if_measured_here(HERE / "campaign-v3")
    shutil.rmtree(campaign / "measurements/000004-local-cpu-whole-resnet50-offline-result")  # as if it was cut short
    stored = measurements(campaign)

    vgpubench("run", "--resume", "--results", campaign)
    vgpubench(
        "run", "local-cpu-whole", "--model", "resnet50", "--mode", "offline", "--repeats", 1, "--results", campaign
    )

    added = measurements(campaign)[len(stored) :]
    assert {(each.purpose, each.mode, each.series) for each in added} == {("result", "offline", stored[0].series)}
    assert {each.run for each in added} == {"000001", "000003"}
    (row,) = [row for row in csv_rows("--results", campaign) if row["mode"] == "offline"]
    assert (row["variant"], row["repeats"]) == ("", "3")
