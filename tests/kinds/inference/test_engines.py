"""TensorRT's engines. TensorRT needs a GPU, so a script stands in for trtexec, and ONNX Runtime serves its "plan"."""

import hashlib
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.support.tenants import local_tenant, preparation_context, run_jobs, with_details
from vgpubench.agent.errors import JobFailed
from vgpubench.campaign.barrier import Barrier
from vgpubench.kinds.common.serving.tenant_workload import Traffic
from vgpubench.kinds.inference.models.small import small_workload
from vgpubench.kinds.inference.runner.engines import BUILD_LOG, EngineCache
from vgpubench.kinds.inference.runner.job import Engine, TritonInstalls
from vgpubench.kinds.inference.runner.trtexec import build_plan, precision_checks
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.spec.rulesets import RULESETS

TENSORRT = "libnvinfer.so.10"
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
    folder = tmp_path / "engine"
    files_before_each_build = []

    def build():
        files_before_each_build.append(list(folder.iterdir()))
        (folder / "model.engine").write_text("half")
        time.sleep(0.2)
        (folder / "model.engine").write_text("whole")

    def served_by(tenants_cache):
        tenants_cache.ensure(folder, build, tick)
        return (folder / "model.engine").read_text()

    caches = [EngineCache() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(served_by, caches)) == ["whole"] * 3
    assert files_before_each_build == [[]]

    (folder / "model.engine").write_text("damaged")

    assert served_by(caches[0]) == "whole"
    assert files_before_each_build == [[], []]


def writes_engine(folder, content):
    return lambda: (folder / "model.engine").write_text(content)


def test_an_engine_that_changes_under_a_job_fails_its_check_even_if_a_neighbour_then_builds_it_again(tmp_path):
    folder = tmp_path / "engine"
    cache = EngineCache()
    cache.ensure(folder, writes_engine(folder, "first"), tick)
    assert cache.provider_check(folder, [TENSORRT]).outcome == "pass"

    time.sleep(0.05)  # a file's time of change has the steps of the kernel's clock
    (folder / "model.engine").write_text("other")
    assert cache.provider_check(folder, [TENSORRT]).outcome == "fail"

    EngineCache().ensure(folder, writes_engine(folder, "second"), tick)
    assert cache.provider_check(folder, [TENSORRT]).outcome == "fail"


def test_an_unchanged_engine_is_read_once(tmp_path):
    folder = tmp_path / "engine"
    cache = EngineCache()

    with patch.object(hashlib, "file_digest", wraps=hashlib.file_digest) as file_digest:
        for _ in range(3):
            cache.ensure(folder, writes_engine(folder, "whole"), tick)
            assert cache.provider_check(folder, [TENSORRT]).outcome == "pass"

    assert file_digest.call_count == 1


def test_an_interrupted_build_leaves_no_engine_to_serve(tmp_path):
    folder = tmp_path / "engine"
    cache = EngineCache()

    def interrupted():
        (folder / "model.engine").write_text("half")
        raise JobFailed("stopped by the controller")

    with pytest.raises(JobFailed):
        cache.ensure(folder, interrupted, tick)
    cache.ensure(folder, writes_engine(folder, "whole"), tick)

    assert (folder / "model.engine").read_text() == "whole"


def test_trtexecs_own_error_is_given(trtexec, tmp_path):
    trtexec('echo "[I] Parsing"; echo "[12/26-09:00] [E] [TRT] No importer registered for op: Odd"; exit 1')

    with pytest.raises(JobFailed, match=r"could not build a plan: \[TRT\] No importer registered for op: Odd$"):
        build_plan(Engine(folder=str(tmp_path)), tmp_path, tmp_path / "log", tick)


def test_tensorrt_11_gets_no_precision_flags_and_its_int8_is_stated(trtexec, tmp_path):
    engine = Engine(folder=str(tmp_path), precision_flags=("--int8", "--fp16"))
    trtexec()
    assert precision_checks(engine) == []
    calls = trtexec(work="", help="  --stronglyTyped  Replaces --fp16")

    build_plan(engine, tmp_path, tmp_path / "log", tick)

    assert calls.read_text().split()[-1] == "--skipInference"
    assert [check.outcome for check in precision_checks(engine)] == ["warn"]


@pytest.fixture
def triton_with_tensorrt(triton, tmp_path):
    """A Triton that has a library of TensorRT's name in its memory."""
    library = tmp_path / TENSORRT
    subprocess.run(["cc", "-shared", "-x", "c", os.devnull, "-o", library], check=True)
    return triton.model_copy(update={"environment": triton.environment | {"LD_PRELOAD": str(library)}})


def run_on_the_cpu(provider, triton, names):
    """Run a job with this provider on each of the named tenants. Returns the jobs and their outcomes."""
    tenants = [local_tenant(TritonInstalls(onnx=triton), name) for name in names]
    prepared = replace(small_workload("bert", provider, "fp16", True, preparation_context()), on_gpu=False)
    jobs = []
    for tenant in tenants:
        workload = TritonWorkload.untuned(tenant, prepared, RULESETS["quick"])
        job = workload.job(Traffic("offline", 0, 8), "test", restart=True)
        config = job.details.triton_config.replace('backend: "tensorrt"', 'backend: "onnxruntime"')
        if provider == "tensorrt-plan":
            config += 'parameters { key: "intra_op_thread_count" value { string_value: "1" } }'
        jobs.append(with_details(job, triton_config=config, warmup_s=0.1))
    with Barrier(tenants) as barrier:
        return jobs, run_jobs(barrier, tenants, jobs)


def provider_check(outcome):
    assert outcome.error is None
    (check,) = [check for check in outcome.checks if check.name == "provider"]
    return check


def test_equal_slices_serve_one_plan_with_a_configuration_that_triton_accepts(trtexec, triton_with_tensorrt):
    calls = trtexec()

    jobs, outcomes = run_on_the_cpu("tensorrt-plan", triton_with_tensorrt, ["tenant1", "tenant2"])

    assert [provider_check(outcome).outcome for outcome in outcomes] == ["pass", "pass"]
    (call,) = calls.read_text().splitlines()
    assert "--maxShapes=input_ids:4x384,attention_mask:4x384,token_type_ids:4x384" in call.split()
    assert (call.split()[-1], jobs[0].details.pad_multiple) == ("--fp16", 32)


def test_onnx_runtime_is_not_taken_for_tensorrt_whether_or_not_an_engine_was_built_earlier(triton):
    (job,), (outcome,) = run_on_the_cpu("tensorrt", triton, ["tenant1"])

    assert outcome.error.startswith("TensorRT built no engine")
    assert "successfully loaded" in Path("tenant1", BUILD_LOG).read_text()

    folder = Path(job.details.engine.folder)
    EngineCache().ensure(folder, writes_engine(folder, "an earlier job's"), tick)
    _, (outcome,) = run_on_the_cpu("tensorrt", triton, ["tenant2"])

    check = provider_check(outcome)
    assert check.outcome == "fail"
    assert "never loaded TensorRT" in check.detail
