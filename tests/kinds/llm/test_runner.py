"""A real agent and real LoadGen, against the costless server and an engine with faults to order."""

import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from vgpubench.campaign.barrier import Barrier
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import SUMMARY, read_logs
from vgpubench.kinds.llm.runner.job import (
    PORT,
    PROMPTS_FILE,
    RUNNER,
    EngineLaunch,
    LlmJob,
    Prompt,
    Prompts,
    Serving,
    StreamCounts,
)
from vgpubench.schema.base import Cause
from vgpubench.schema.jobs import Job
from vgpubench.schema.loadgen import LoadGenSettings, Seeds
from vgpubench.schema.records import Tenant

pytestmark = pytest.mark.xdist_group("llm runner")

INPUT_TOKENS = 20
OUTPUT_TOKENS = 6
SHARED_PREFIX = (7, 7, 7, 7, 7, 7, 7, 7)
PROMPTS = Prompts(
    library=[
        Prompt(token_ids=SHARED_PREFIX + (token,) * (INPUT_TOKENS - len(SHARED_PREFIX)), output_tokens=OUTPUT_TOKENS)
        for token in (1, 2)
    ],
    shared_prefix_tokens=len(SHARED_PREFIX),
    plain_token_ids=range(100, 200),
    greedy=[Prompt(token_ids=(41, 5), output_tokens=2), Prompt(token_ids=(42, 5), output_tokens=3)],
)


class Rig:
    """One tenant, whose agent serves all the tests, as it serves all the jobs of a turn."""

    def __init__(self, folder, barrier, tenant):
        self._folder = folder
        self._barrier = barrier
        self._tenant = tenant
        self._job_count = 0
        self.fault_file = folder / "fault"
        (folder / PROMPTS_FILE).write_text(PROMPTS.model_dump_json())

    def scripted(self, *arguments, **keys):
        script = Path(__file__).parents[2] / "support/scripted_engine.py"
        command = (sys.executable, str(script), f"--port={PORT}", f"--fault-file={self.fault_file}", *arguments)
        return EngineLaunch(name="scripted", command=command, **keys)

    def run(self, engine, mode="offline", queries=12, qps=None, ttft_ms=2000, tpot_ms=200, **changes):
        settings = LoadGenSettings(
            mode=mode,
            min_duration_s=0,
            min_queries=queries,
            qps=qps,
            latency_bound_ms=None,
            percentile=90,
            seeds=Seeds(library=1, samples=2, schedule=3),
            ttft_bound_ms=ttft_ms,
            tpot_bound_ms=tpot_ms,
        )
        job = LlmJob(
            engine=engine,
            prompts_folder=str(self._folder),
            on_gpu=False,
            serving=Serving(sequences=4, batched_tokens=64),
            loadgen=settings,
            warmup_s=0,
            stall_s=30,
            restart=False,
        ).model_copy(update=changes)
        self._job_count += 1
        folder = self._folder / str(self._job_count)
        folder.mkdir()
        (ended,) = self._barrier.run([self._tenant], [Job(runner=RUNNER, details=job)], folder, lambda *_: None)

        outcome = ended.outcome
        log = (ended.folder / "engine.log").read_text()
        return SimpleNamespace(
            outcome=outcome,
            folder=ended.folder,
            log=log,
            requests=[json.loads(line) for line in log.splitlines() if line.startswith("{")],
            checks={check.name: check.outcome for check in outcome.checks},
            counts=None if outcome.error else StreamCounts.model_validate(outcome.details),
            loadgen=None if outcome.error else read_logs(ended.folder / SUMMARY).result,
        )


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    link = LocalAgent(None, tuple(os.sched_getaffinity(0)))
    tenant = ReadyTenant(Tenant(name="tenant1", profile="cpu", host="here"), link, on_gpu=False)
    with Barrier([tenant]) as barrier:
        yield Rig(tmp_path_factory.mktemp("llm"), barrier, tenant)


@pytest.fixture
def rig(shared_rig):
    shared_rig.fault_file.unlink(missing_ok=True)
    return shared_rig


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("mode", "qps"), [("offline", None), ("server", 300), ("single-stream", None)])
def test_loadgen_finds_a_run_on_the_costless_server_valid(rig, mode, qps):
    ran = rig.run(None, mode, queries=100, qps=qps)
    assert ran.outcome.error is None
    assert ran.loadgen.valid and not ran.loadgen.errors
    assert [ran.checks[name] for name in ("requests", "prompt-cache", "device")] == ["pass"] * 3
    assert (ran.counts.requests, ran.counts.input_tokens, ran.counts.output_tokens) == (100, 2000, 600)
    assert ran.counts.untimed_requests > 1
    assert ran.outcome.load.loaded_from < ran.loadgen.began
    assert ran.outcome.load.loaded_until > ran.loadgen.ended


def test_tokens_are_counted_and_timed_as_tokens_not_as_chunks(rig):
    """The first chunk with text comes after 40 ms, and the second and last 3 × 100 ms later."""
    engine = rig.scripted("--tokens-in-chunk=3", "--first-token-s=0.04", "--token-s=0.1")
    ran = rig.run(engine, "server", queries=20, qps=30)
    assert ran.counts.output_tokens == 20 * OUTPUT_TOKENS
    assert ran.loadgen.tokens_per_s == pytest.approx(ran.loadgen.completed_per_s * OUTPUT_TOKENS, rel=0.1)
    assert 40 <= ran.loadgen.ttft_ms["min"] < 300
    assert ran.loadgen.tpot_ms["p50"] == pytest.approx(300 / (OUTPUT_TOKENS - 1), rel=0.5)


@pytest.mark.parametrize(("ttft_ms", "tpot_ms", "valid"), [(2000, 500, True), (5, 500, False), (2000, 1, False)])
def test_either_bound_can_make_a_server_run_invalid(rig, ttft_ms, tpot_ms, valid):
    ran = rig.run(rig.scripted("--token-s=0.005"), "server", queries=60, qps=200, ttft_ms=ttft_ms, tpot_ms=tpot_ms)
    assert ran.loadgen.valid == valid


def test_no_prompt_comes_twice_to_an_engine_that_is_kept_between_jobs(rig):
    engine = rig.scripted("--loading-s=0.4", request_options={"cache_prompt": False}, environment={"KEY": "s3cret"})
    first = rig.run(engine)
    rig.run(None)
    second = rig.run(engine)
    requests = first.requests + second.requests
    assert len({request["pid"] for request in requests}) == 1
    assert len({tuple(request["prompt"][:12]) for request in requests}) == len(requests) > 24
    for request in requests:
        assert len(request["prompt"]) == INPUT_TOKENS
        assert tuple(request["prompt"][:8]) == SHARED_PREFIX
        assert (request["model"], request["temperature"]) == ("scripted", 0)
        assert (request["ignore_eos"], request["cache_prompt"]) == (True, False)
    assert second.checks["prompt-cache"] == "pass"
    assert second.counts.cached_tokens >= 12 * len(SHARED_PREFIX)
    assert second.outcome.versions["scripted"] == "1.2.3"
    assert "s3cret" not in (second.folder / "job.json").read_text()

    alone = rig.run(engine, restart=True)
    assert alone.requests[0]["pid"] != requests[0]["pid"]
    assert is_gone(alone.requests[0]["pid"])


def test_offline_fills_the_sequences_and_greedy_prompts_go_alone(rig):
    ran = rig.run(rig.scripted("--first-token-s=0.3"), sends_greedy_prompts=True)
    assert ran.counts.greedy_texts == ("<41>" * 2, "<42>" * 3)
    assert [(request["prompt"], request["in_flight"]) for request in ran.requests[:2]] == [([41, 5], 1), ([42, 5], 1)]
    assert max(request["in_flight"] for request in ran.requests) == 2 * 4


def test_a_request_on_a_connection_that_the_engine_drops_unread_is_sent_again(rig):
    ran = rig.run(rig.scripted("--requests-on-connection=2"), queries=30)
    assert ran.counts.requests == 30


@pytest.mark.parametrize(("fault", "outcome"), [("cached", "fail"), ("hides-cache", "unverified")])
def test_the_engines_cache_is_checked(rig, fault, outcome):
    rig.fault_file.write_text(fault)
    assert rig.run(rig.scripted()).checks["prompt-cache"] == outcome


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("short", "a stream had 5 tokens, not 6"),
        ("empty", "a stream was empty"),
        ("status", "a request failed with status 400: the prompt is too long"),
        ("hangs-up", "the engine broke off a stream"),
        ("stall", "the engine sent no token for 0.5 s"),
        ("no-memory", "out of memory: scripted exited with status 1: torch.OutOfMemoryError: CUDA out of memory."),
    ],
)
def test_a_faulty_stream_fails_the_job_with_its_cause(rig, fault, error):
    rig.fault_file.write_text(fault)
    outcome = rig.run(rig.scripted(), stall_s=0.5 if fault == "stall" else 30).outcome
    assert outcome.error.startswith(error)
    assert (outcome.cause is Cause.OUT_OF_MEMORY) == (fault == "no-memory")


def test_an_engine_killed_mid_stream_loses_one_job_and_leaves_no_worker(rig):
    engine = rig.scripted("--worker")
    rig.fault_file.write_text("killed")
    killed = rig.run(engine)
    assert killed.outcome.error == "scripted was killed by signal 9"
    assert is_gone(int(re.match(r"worker (\d+)", killed.log)[1]))

    rig.fault_file.unlink()
    assert rig.run(engine).loadgen.valid


@pytest.mark.parametrize(
    ("command", "error"),
    [
        (("/no/such/engine",), "mine could not be started: /no/such/engine: No such file or directory"),
        (
            ("sh", "-c", "echo 'error: no such model'; echo bye; exit 3"),
            "mine exited with status 3: error: no such model",
        ),
    ],
)
def test_an_engine_that_does_not_start_is_explained(rig, command, error):
    assert rig.run(EngineLaunch(name="mine", command=command)).outcome.error == error
