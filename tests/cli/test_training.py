"""Real PyTorch on this computer's cores."""

import re
from pathlib import Path

import psutil
import pytest

from tests.support import graphs
from tests.support.product import (
    alive,
    csv_rows,
    measurements,
    reasons_against_results,
    running,
    vgpubench,
    wait_for,
    write_scenario,
)
from tests.support.tiny import TRANSFORMER
from vgpubench.agent.errors import JobFailed
from vgpubench.errors import InputError
from vgpubench.kinds.training.details import TrainingDetails
from vgpubench.kinds.training.runner.job import TrainingJob
from vgpubench.kinds.training.runner.torchrun import network_settings
from vgpubench.spec.files import load_scenario

PAIR = {"profile": "cpu", "count": 2}


@pytest.mark.usefixtures("pytorch", "brisk")
def test_independent_jobs_train_side_by_side_on_an_image_folder():
    images = graphs.coloured_images(Path("images"))
    workload = {"model": "resnet50", "modes": "training", "input_size": 32, "batch_size": 4, "dataset": images}

    vgpubench("run", write_scenario("pair", tenants=PAIR, workloads=workload | {"jobs": "independent"}))

    (result,), (row,) = measurements(), csv_rows()
    assert [check.outcome for job in result.jobs for check in job.checks if check.name == "neighbours"] == ["pass"] * 2
    trained = [TrainingDetails.model_validate(job.details).result for job in result.jobs]
    assert len({job.weights for job in trained}) == 2
    assert float(row["value"]) == pytest.approx(sum(4 * job.steps / job.seconds for job in trained))
    assert (row["mode"], row["unit"], row["ranks"]) == ("training", "images/s", "2")
    assert 0 < float(row["data_share"]) < 1


@pytest.mark.usefixtures("pytorch")
def test_a_rank_that_dies_ends_the_job_with_the_reason_and_no_process_left():
    def rank_one():
        try:
            return [one for one in run.children(recursive=True) if one.environ().get("RANK") == "1"]
        except psutil.Error:
            return None

    with running("run", write_scenario("dies", tenants=PAIR, workloads=TRANSFORMER)) as run:
        (victim,) = wait_for(rank_one)
        wait_for((Path(victim.cwd()) / "go").exists)
        started = run.children(recursive=True)
        victim.kill()
        assert run.wait(60) == 1

    assert "rank 1 was killed by signal 9" in reasons_against_results()[0]
    assert not alive(started)


def test_run_all_leaves_training_out_unless_asked():
    plain, asked = (vgpubench("run", "--all", "--dry-run", *flags) for flags in ([], ["--training"]))

    assert re.search(r"Skipped .*training-local.*: only with --training\.", plain.stderr)
    assert "training-local" not in plain.stdout
    assert "training-local: quick" in asked.stdout


@pytest.mark.parametrize(
    ("tenants", "keys", "reason"),
    [
        ({"profile": "1g", "count": 2}, {}, "NCCL cannot join the MIG slices of one GPU"),
        ({"profile": "1g", "gpus": 2}, {}, "only if they are whole"),
        ({"profile": "passthrough"}, {"ranks": 2}, "NCCL needs a GPU for each rank"),
        ({"profile": "passthrough"}, {"nodes": [1, 2]}, "the scenario has 1"),
        ({"profile": "passthrough", "count": 2}, {"rdma": "on"}, "RDMA needs bare metal, or VMs with"),
        ({"profile": "passthrough", "count": 3}, {"scaling": "strong"}, "3 ranks must share 64 equally"),
        ({"profile": "passthrough"}, {"precision": "int8"}, "training is in fp32, fp16 or bf16"),
        ({"profile": "passthrough", "gpus": 2}, {"modes": "offline"}, "one Triton serves on one GPU"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tenants, keys, reason):
    workload = {"model": "resnet50", "modes": "training"} | keys
    file = write_scenario("wrong", platform="vsphere", gpu="a100-80gb", tenants=tenants, workloads=workload)

    with pytest.raises(InputError, match=rf"wrong\.yaml:\d+: .*{reason}"):
        load_scenario(file)


def test_a_named_interface_is_the_only_one_that_nccl_may_use(tmp_path):
    (tmp_path / "fast/device/infiniband/mlx5_1").mkdir(parents=True)
    (tmp_path / "slow").mkdir()

    def settings(interface, rdma=None):
        return network_settings(TrainingJob.model_construct(interface=interface, rdma=rdma), tmp_path, tmp_path)

    assert settings("fast", True).items() >= {"NCCL_IB_HCA": "=mlx5_1", "NCCL_NET_GDR_LEVEL": "SYS"}.items()
    assert settings("slow").items() >= {"NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": "=slow"}.items()
    with pytest.raises(JobFailed, match="There are: fast, slow"):
        settings("100gbe")
