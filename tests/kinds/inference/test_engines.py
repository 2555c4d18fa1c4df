"""TensorRT's engines. TensorRT needs a GPU, so a script stands in for trtexec, and ONNX Runtime serves its "plan"."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.tenants import local_tenant, preparation_context, run_jobs, with_details
from vgpubench.agent.errors import JobFailed
from vgpubench.campaign.barrier import Barrier
from vgpubench.kinds.inference.models.small import small_workload
from vgpubench.kinds.inference.runner import engines
from vgpubench.kinds.inference.runner.job import Engine, TritonInstalls
from vgpubench.kinds.inference.steps.tenant_workload import TenantWorkload, Traffic
from vgpubench.spec.rulesets import RULESETS

TRTEXEC = """#!/bin/sh
if [ "$1" = --help ]; then echo "{help}"; exit; fi
echo "$@" >>"{calls}"
{work}
"""
COPY = 'plan=${2#*=}; cp "${1#*=}" "$plan"; ln -s model.plan "${plan%/*}/model.onnx"'


@pytest.fixture
def trtexec(tmp_path, monkeypatch):
    """Call it to put a trtexec on the PATH. It returns the file that lists its calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(work=COPY, help="  --fp16   Enable fp16 precision"):
        (tmp_path / "trtexec").write_text(TRTEXEC.format(help=help, calls=tmp_path / "calls", work=work))
        (tmp_path / "trtexec").chmod(0o755)
        return tmp_path / "calls"

    return install


def tick():
    time.sleep(0.01)


def test_tenants_that_share_an_engine_build_it_once_and_again_when_it_is_damaged(tmp_path):
    folder, builds = tmp_path / "engine", []

    def build():
        builds.append(list(folder.iterdir()))
        (folder / "model.engine").write_text("half")
        time.sleep(0.2)
        (folder / "model.engine").write_text("whole")

    def served(_=None):
        engines.ensure_engine(folder, build, tick)
        return (folder / "model.engine").read_text()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(served, range(3))) == ["whole"] * 3
    assert (builds, engines.engine_check(folder).outcome) == ([[]], "pass")

    (folder / "model.engine").write_text("whale")

    assert engines.engine_check(folder).outcome == "fail"
    assert (served(), builds) == ("whole", [[], []])


def test_an_interrupted_build_leaves_no_engine_to_serve(tmp_path):
    def interrupted():
        (tmp_path / "engine/model.engine").write_text("half")
        raise JobFailed("stopped by the controller")

    with pytest.raises(JobFailed):
        engines.ensure_engine(tmp_path / "engine", interrupted, tick)

    assert not engines.is_intact(tmp_path / "engine")


def test_trtexecs_own_error_is_given(trtexec, tmp_path):
    trtexec('echo "[I] Parsing"; echo "[12/26-09:00] [E] [TRT] No importer registered for op: Odd"; exit 1')

    with pytest.raises(JobFailed, match=r"could not build a plan: \[TRT\] No importer registered for op: Odd$"):
        engines.build_plan(Engine(folder=str(tmp_path)), tmp_path, tmp_path / "log", tick)


def test_tensorrt_11_gets_no_precision_flags_and_its_int8_is_stated(trtexec, tmp_path):
    engine = Engine(folder=str(tmp_path), precision_flags=("--int8", "--fp16"))
    trtexec()
    assert engines.plan_precision_checks(engine) == []
    calls = trtexec(work="", help="  --stronglyTyped  Replaces --fp16")

    engines.build_plan(engine, tmp_path, tmp_path / "log", tick)

    assert calls.read_text().split()[-1] == "--skipInference"
    assert [check.outcome for check in engines.plan_precision_checks(engine)] == ["warn"]


def run_on_the_cpu(provider, triton, names):
    installs = TritonInstalls(onnx=triton)
    tenants = [local_tenant(installs, name) for name in names]
    workload = replace(small_workload("bert", provider, "fp16", True, preparation_context()), on_gpu=False)
    jobs = []
    for tenant in tenants:
        job = TenantWorkload.untuned(tenant, workload, RULESETS["quick"]).job(
            Traffic("offline", 0, 8), "test", restart=True
        )
        config = job.details.triton_config.replace('backend: "tensorrt"', 'backend: "onnxruntime"')
        if provider == "tensorrt-plan":
            config += 'parameters { key: "intra_op_thread_count" value { string_value: "1" } }'
        jobs.append(with_details(job, triton_config=config))
    with Barrier(tenants) as barrier:
        return jobs, run_jobs(barrier, tenants, jobs)


def test_equal_slices_serve_one_plan_with_a_configuration_that_triton_accepts(trtexec, triton):
    calls = trtexec()

    jobs, outcomes = run_on_the_cpu("tensorrt-plan", triton, ["tenant1", "tenant2"])

    assert [outcome.error for outcome in outcomes] == [None, None]
    assert {check.name: check.outcome for check in outcomes[1].checks}["provider"] == "pass"
    (call,) = calls.read_text().splitlines()
    assert "--maxShapes=input_ids:4x384,attention_mask:4x384,token_type_ids:4x384" in call.split()
    assert (call.split()[-1], jobs[0].details.pad_multiple) == ("--fp16", 32)


def test_onnx_runtime_that_builds_no_engine_is_not_taken_for_tensorrt(triton):
    _, (outcome,) = run_on_the_cpu("tensorrt", triton, ["tenant1"])

    assert outcome.error.startswith("TensorRT built no engine")
    assert "successfully loaded" in Path("tenant1", engines.BUILD_LOG).read_text()
