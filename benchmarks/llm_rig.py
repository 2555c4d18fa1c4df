"""What the LLM benchmarks share: one engine, which our harness, AIPerf and GuideLLM all drive."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rig import POLL_S, let_run
from vgpubench.kinds.common.loadgen_logs import SUMMARY, read_logs
from vgpubench.kinds.common.runner.harness_process import HarnessProcess
from vgpubench.kinds.common.runner.ports import LOOPBACK
from vgpubench.kinds.llm.models.choices import open_checkpoint
from vgpubench.kinds.llm.models.prepared import Preparer
from vgpubench.kinds.llm.runner.engine import Engine
from vgpubench.kinds.llm.runner.harness import Harness
from vgpubench.kinds.llm.runner.job import LlmJob, Serving, StreamCounts
from vgpubench.progress import Progress
from vgpubench.proxy import NO_PROXY
from vgpubench.schema.loadgen import LoadGenSettings, Seeds
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_PEERS = Path(__file__).parents[1] / ".tools/llm-peers"
_PEER_LIMIT_S = 600
_PROGRESS = Progress(quiet=True)


@dataclass(frozen=True)
class Figures:
    """What a client says of one run. All but the rate are means over its requests."""

    tokens_per_s: float
    ttft_ms: float | None
    tpot_ms: float | None
    input_tokens: float


def prepared_model(input_tokens, output_tokens):
    """The model for llama.cpp, with synthetic prompts of these lengths."""
    workload = {"model": MODEL, "input_tokens": input_tokens, "output_tokens": output_tokens}
    keys = {"name": "bench", "platform": "local", "tenants": {"profile": "cpu"}, "workloads": [workload]}
    scenario = Scenario.model_validate(keys)
    return Preparer(Lab(), _PROGRESS).of(scenario.points[0], scenario)


@contextmanager
def serving(prepared, launch):
    """An `LlmRig` whose engine has started, on the cores that this process has now."""
    with tempfile.TemporaryDirectory(prefix="vgpubench-") as folder:
        engine = Engine(Path(folder, "engine.log"))
        try:
            engine.ensure(launch, tick=lambda: time.sleep(POLL_S))
            yield LlmRig(prepared, launch, engine, Path(folder))
        finally:
            engine.stop()


class LlmRig:
    """An engine, and the three clients that can drive it. There is no agent. A failed request ends the benchmark."""

    def __init__(self, prepared, launch, engine, folder):
        self.engine = engine
        self._prepared = prepared
        self._launch = launch
        self._folder = folder
        self._url = f"http://{LOOPBACK}:{engine.endpoint.port}"
        self._tokenizer = open_checkpoint(prepared.point.workload, _PROGRESS, NO_PROXY).files().folder
        self._input_tokens = round(prepared.mean_input_tokens)
        self._output_tokens = round(prepared.mean_output_tokens)
        self._run_count = 0

    def run_harness(self, mode, sequences, requests=1, seconds=0):
        """Our harness and LoadGen, for at least this many requests and seconds."""
        folder = self._next_folder()
        seeds = Seeds(library=self._run_count, samples=self._run_count, schedule=self._run_count)
        settings = LoadGenSettings(
            mode=mode,
            min_duration_s=seconds,
            min_queries=requests,
            qps=None,
            latency_bound_ms=None,
            percentile=90,
            seeds=seeds,
        )
        job = LlmJob(
            engine=self._launch,
            prompts_folder=str(self._prepared.prompts_folder),
            on_gpu=False,
            serving=Serving(sequences=sequences, batched_tokens=512),
            loadgen=settings,
            warmup_s=0.5,
            stall_s=60,
            restart=False,
        )
        harness = HarnessProcess(Harness, folder, job, self.engine.endpoint)
        try:
            outcome = let_run(harness)
        finally:
            harness.stop()
        if outcome.error:
            raise SystemExit(outcome.error)
        counts = StreamCounts.model_validate(outcome.details)
        self.engine.count_requests(counts.requests + counts.untimed_requests)
        result = read_logs(folder / SUMMARY).result
        input_tokens = counts.input_tokens / counts.requests
        return Figures(result.tokens_per_s, result.ttft_ms.get("mean"), result.tpot_ms.get("mean"), input_tokens)

    def run_aiperf(self, concurrency, requests, workers=1):
        """AIPerf at its cheapest: the engine counts the tokens, and nothing is exported but the summary."""
        folder = self._next_folder()
        request_options = {"ignore_eos": True, "temperature": 0, **self._launch.request_options}
        options = {
            "--model": self.engine.endpoint.model_name,
            "--url": self._url,
            "--endpoint-type": "completions",
            "--tokenizer": self._tokenizer,
            "--isl": self._input_tokens,
            "--osl": self._output_tokens,
            "--extra-inputs": json.dumps(request_options),
            "--concurrency": concurrency,
            "--request-count": requests,
            "--warmup-request-count": concurrency,
            "--workers-max": workers,
            "--export-level": "summary",
            "--ui-type": "none",
            "--output-artifact-dir": folder,
        }
        flags = ["profile", "--streaming", "--use-server-token-count", "--no-gpu-telemetry", "--no-server-metrics"]
        _run_peer("aiperf", flags, options, folder)
        report = json.loads((folder / "profile_export_aiperf.json").read_bytes())
        if report["error_summary"]:
            raise SystemExit(f"AIPerf's requests failed: {report['error_summary']}")
        names = ("output_token_throughput", "time_to_first_token", "inter_token_latency", "usage_prompt_tokens")
        return Figures(*(report[name]["avg"] for name in names))

    def run_guidellm(self, concurrency, requests):
        """GuideLLM, which chooses its own number of workers."""
        folder = self._next_folder()
        model = self.engine.endpoint.model_name
        options = {
            "--backend": f"kind=openai_http,target={self._url},request_format=/v1/completions,model={model}",
            "--profile": f"kind=concurrent,streams={concurrency}",
            "--constraint": f"kind=max_requests,count={requests}",
            "--data": f"kind=synthetic_text,prompt_tokens={self._input_tokens},output_tokens={self._output_tokens}",
            "--tokenizer": f"kind=huggingface_auto,model={self._tokenizer}",
            "--output": f"kind=json,path={folder / 'report.json'}",
        }
        _run_peer("guidellm", ["run", "--disable-console"], options, folder)
        metrics = json.loads((folder / "report.json").read_bytes())["benchmarks"][0]["metrics"]
        if metrics["request_totals"]["errored"]:
            raise SystemExit(f"GuideLLM's requests failed: {metrics['request_totals']}")
        names = ("output_tokens_per_second", "time_to_first_token_ms", "inter_token_latency_ms", "prompt_token_count")
        return Figures(*(metrics[name]["successful"]["mean"] for name in names))

    def _next_folder(self):
        self._run_count += 1
        folder = self._folder / str(self._run_count)
        folder.mkdir()
        return folder


def _run_peer(name, flags, options, folder):
    command = [_PEERS / name / "bin" / name, *flags]
    for option, value in options.items():
        command += [option, str(value)]
    environment = os.environ | {"no_proxy": LOOPBACK}
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=_PEER_LIMIT_S)
    if ran.returncode != 0:
        raise SystemExit(f"{name} failed:\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
