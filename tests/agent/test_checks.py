"""The agent's own checks can fail. Each test drives one real agent and Triton."""

import shutil
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.support.product import descendants, harnesses, wait_for
from tests.support.tenants import local_tenant, preparation_context, run_jobs, with_details
from vgpubench.agent.errors import JobFailed
from vgpubench.campaign.barrier import Barrier
from vgpubench.kinds.inference.models.small import small_workload
from vgpubench.kinds.inference.runner.job import TritonInstalls
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.schema.base import Cause
from vgpubench.spec.rulesets import RULESETS


@pytest.fixture
def tenant(triton):
    return local_tenant(TritonInstalls(onnx=triton))


@pytest.fixture
def job(tenant):
    """A single-stream run of a small BERT."""
    prepared = small_workload("bert", "cpu", "fp32", False, preparation_context())
    workload = TritonWorkload.untuned(tenant, prepared, RULESETS["quick"])
    return workload.job(workload.single_stream(), "test", restart=True)


@pytest.fixture
def run_job(tenant, job):
    """Call it with changes to the job's details. It returns the outcome."""
    with Barrier([tenant]) as barrier:
        yield lambda **changes: run_jobs(barrier, [tenant], [with_details(job, **changes)])[0]


def test_outputs_that_differ_from_onnx_runtimes_stop_the_job_before_timing(run_job, job, tmp_path):
    wrong = shutil.copytree(job.details.reference_folder, tmp_path / "wrong")
    np.save(wrong / "reference1.npy", np.load(wrong / "reference1.npy") * 1.01)

    outcome = run_job(reference_folder=str(wrong))

    assert "output end_logits differs from ONNX Runtime's" in outcome.error
    assert outcome.cause is Cause.WRONG_OUTPUT
    assert not (tmp_path / "tenant1/mlperf_log_summary.txt").exists()


def test_a_request_that_triton_refuses_fails_the_job(run_job, job):
    too_large = job.details.serving.model_copy(update={"batch_size": 64})
    offline = job.details.loadgen.model_copy(update={"mode": "offline"})

    outcome = run_job(serving=too_large, loadgen=offline)

    assert outcome.error.startswith("a request failed")
    assert "batch-size must be <= 4" in outcome.error


def test_a_model_that_triton_cannot_load_is_explained(run_job, tmp_path):
    (tmp_path / "model.onnx").write_text("not a model")

    assert "INVALID_PROTOBUF" in run_job(model_folder=str(tmp_path)).error
    assert (tmp_path / "tenant1/triton.log").exists()


def test_a_backend_that_cannot_start_is_named_and_not_waited_for(job, triton, tmp_path):
    backends = shutil.copytree(triton.arguments[0].partition("=")[2], tmp_path / "backends")
    (backends / "python/triton_python_backend_stub").write_text("#!/bin/sh\necho no standard library >&2; exit 1")
    install = TritonInstalls(onnx=triton.model_copy(update={"arguments": (f"--backend-directory={backends}",)}))
    server = Triton(install, tmp_path, token="vgpubench-test")

    with pytest.raises(JobFailed, match="backend ended as it started: no standard library"):
        server.start(job.details, lambda: time.sleep(0.1))
    server.stop()


def test_a_frozen_triton_fails_the_job_and_does_not_hang_it(run_job):
    def freeze():
        (harness,) = wait_for(lambda: harnesses(psutil.Process()))
        wait_for(lambda: any("mlperf_log" in file.path for file in harness.open_files()))
        descendants(psutil.Process(), "tritonserver")[0].suspend()

    threading.Thread(target=freeze, daemon=True).start()

    assert "Triton gave no reply" in run_job(stall_s=3).error


def test_a_killed_harness_fails_the_job_with_its_status(run_job):
    threading.Thread(target=lambda: wait_for(lambda: harnesses(psutil.Process()))[0].kill(), daemon=True).start()

    outcome = run_job()

    assert "the harness ended with status -9" in outcome.error
    assert outcome.cause is Cause.OUT_OF_MEMORY


def test_triton_listens_on_loopback_only_and_makes_its_temporary_folder_in_the_agents(run_job):
    assert run_job(restart=False).error is None

    (server,) = descendants(psutil.Process(), "tritonserver")
    addresses = {c.laddr.ip for c in server.net_connections() if c.status == psutil.CONN_LISTEN}
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}
    assert Path(server.cwd(), "setup.json").exists()
    assert list(Path(server.cwd()).glob("python_backend*"))
