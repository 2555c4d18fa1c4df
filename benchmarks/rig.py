"""What the benchmarks share: one Triton, which our harness and perf_analyzer both drive, and workloads for it."""

import os
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import perf_analyzer
from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import SUMMARY, read_logs
from vgpubench.kinds.common.runner.harness_process import HarnessProcess
from vgpubench.kinds.common.serving.tenant_workload import Traffic
from vgpubench.kinds.inference.install.embedded import embedded_triton
from vgpubench.kinds.inference.keys import InferenceWorkload
from vgpubench.kinds.inference.models.model import ModelMetadata
from vgpubench.kinds.inference.models.null import null_model
from vgpubench.kinds.inference.models.prepared import PreparationContext, PreparedWorkload, WorkloadPreparer
from vgpubench.kinds.inference.models.samples import reference_outputs, sample_library
from vgpubench.kinds.inference.runner.harness import Harness
from vgpubench.kinds.inference.runner.job import Serving, Signature, Tensor, TritonInstalls, input_file
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.kinds.inference.software import pytorch_for_reading
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.progress import Progress
from vgpubench.schema.control import Stage
from vgpubench.schema.records import Tenant, WorkloadInfo
from vgpubench.spec.lab import Datasets, Lab
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS, ModelRules

OUT = Path(__file__).parent / "out"
CORES = sorted(os.sched_getaffinity(0))
BOUND_MS = 15
PAYLOADS = {
    "tokens": [Tensor(name=f"input{position}", dtype="int32", shape=(384,)) for position in range(3)],
    "images": [Tensor(name="pixels", dtype="uint8", shape=(224, 224, 3))],
}
"""Inputs of the sizes that BERT and ResNet50 take."""
NULL_LIBRARY_SIZE = 1024
POLL_S = 0.1

_PERF_ANALYZER_ATTEMPTS = 4
_PROGRESS = Progress(quiet=True)
_RULES = RULESETS["mlperf-v4.1"].model_copy(update={"warmup_s": 1})


class _RandomValues:
    """A data set whose samples all differ, and all have their full length."""

    key = "the benchmarks' random values"
    size = None

    def __init__(self, inputs):
        self._inputs = inputs

    def write(self, count, folder, update):
        random = np.random.default_rng(0)
        for position, tensor in enumerate(self._inputs):
            np.save(folder / input_file(position), random.integers(1, 256, (count, *tensor.shape), tensor.dtype))


def null_workload(payload):
    """A model that replies with each sample's first value. Every sample has a reference, so every reply is compared."""
    inputs = PAYLOADS[payload]
    signature = Signature(inputs=inputs, outputs=[Tensor(name="echo", dtype="float32", shape=(1,))])
    model = null_model(ModelMetadata(signature=signature, weights_sha256=""))

    count = NULL_LIBRARY_SIZE
    samples = sample_library(model, _RandomValues(inputs), count, _PROGRESS)
    rules = ModelRules(bound_ms=BOUND_MS, library=count, offline_samples=count)
    return PreparedWorkload(WorkloadInfo(model="null"), rules, model, samples, reference_outputs(model, samples, count))


def preparer_of(keys, library_size):
    """Prepares the built-in workload with these scenario keys, for the CPU."""
    model = keys["model"]
    model_rules = _RULES.models[model].model_copy(update={"library": library_size})
    ruleset = _RULES.model_copy(update={"models": {model: model_rules}})
    (point,) = points_of([InferenceWorkload(**keys)])
    context = PreparationContext(Datasets(), partial(pytorch_for_reading, Lab(), _PROGRESS), _PROGRESS)
    return WorkloadPreparer(point, ruleset, "cpu", on_gpu=False, context=context)


@contextmanager
def serving(workload, max_batch_size, instances=1, change_config=lambda config: config):
    """A `Rig` whose Triton serves the workload on all cores. `change_config` may rewrite its `config.pbtxt`."""
    installs = TritonInstalls(onnx=embedded_triton(gpu=False, progress=_PROGRESS))
    info = Tenant(name="bench", profile="cpu", host="", cores=len(CORES))
    tenant = ReadyTenant(info, LocalAgent(installs, tuple(CORES)), on_gpu=False)
    settings = Serving(batch_size=max_batch_size, instances=instances, in_flight=1)
    with tempfile.TemporaryDirectory(prefix="vgpubench-") as folder:
        triton = Triton(installs, Path(folder), token=Path(folder).name)
        try:
            rig = Rig(TritonWorkload(tenant, workload, _RULES, settings), triton, change_config, Path(folder))
            rig.start_triton()
            yield rig
        finally:
            triton.stop()


class Rig:
    """A Triton, and the two clients that can drive it. There is no agent."""

    def __init__(self, tenant_workload, triton, change_config, folder):
        self.tenant_workload = tenant_workload
        self._triton = triton
        self._change_config = change_config
        self._folder = folder
        self._run_count = 0

    def job(self, traffic=None, **serving_changes):
        """The `InferenceJob` that a tenant would get. Its seeds differ with each run of the harness."""
        settings = self.tenant_workload.serving.model_copy(update=serving_changes)
        workload = replace(self.tenant_workload, serving=settings)
        return workload.job(traffic or workload.calibration(), str(self._run_count), restart=False).details

    def start_triton(self):
        job = self.job()
        job = job.model_copy(update={"triton_config": self._change_config(job.triton_config)})
        self._triton.start(job, tick=lambda: time.sleep(POLL_S))

    def triton_cpu_s(self):
        """The CPU time that Triton has used so far."""
        times = [process.cpu_times() for process in self._triton.processes()]
        return sum(one.user + one.system for one in times)

    def run_harness(self, traffic, batch_size, in_flight, watch=lambda pid: None):
        """LoadGen's result for one run of our harness. `watch` is called now and then with its process id."""
        self._run_count += 1
        folder = self._folder / str(self._run_count)
        folder.mkdir()
        job = self.job(traffic, batch_size=batch_size, in_flight=in_flight)
        harness = HarnessProcess(Harness, folder, job, self._triton.address, f"vgpubench-bench-{os.getpid()}")
        try:
            outcome = let_run(harness, watch)
        finally:
            harness.stop()
        if outcome.error:
            raise SystemExit(outcome.error)
        return read_logs(folder / SUMMARY).result

    def offline_rate(self, batch_size, in_flight, seconds=0, samples=1):
        """Our harness's samples a second, in an Offline run of at least this long and this many."""
        return self.run_harness(Traffic("offline", seconds, samples), batch_size, in_flight).samples_per_s

    def run_perf_analyzer(self, batch_size, concurrency, seconds):
        """perf_analyzer's samples a second. It ends with an error if a request fails.

        A `batch_size` needs a Triton `with_batch_as_dimension`. With None, it sends single samples to any other.
        """
        job = self.job()
        steps_file = self._folder / f"steps-{batch_size}.json"
        if not steps_file.exists():
            perf_analyzer.write_steps(job, batch_size, steps_file)
        for _ in range(_PERF_ANALYZER_ATTEMPTS):
            command = perf_analyzer.command(job, self._triton.address, steps_file, concurrency, seconds)
            try:
                printed = subprocess.check_output(command, cwd=self._folder, timeout=seconds + 15)
            except subprocess.TimeoutExpired as hang:
                # It frees its shared memory with requests in flight, which can end Triton, and then waits for ever.
                print(f"perf_analyzer hung ({self._triton.why_ended()}). Starting Triton again.", flush=True)
                self.start_triton()
                printed = hang.output or b""  # its figure, if it had finished measuring
            requests_per_s = re.search(rb"Throughput: (\S+) infer/sec", printed)
            if requests_per_s:
                return float(requests_per_s[1]) * (batch_size or 1)
        raise SystemExit(f"perf_analyzer hung {_PERF_ANALYZER_ATTEMPTS} times.")


def let_run(harness, watch=lambda pid: None):
    """Allow the harness each stage as soon as it has reached the one before. Returns its outcome."""
    while True:
        status = harness.next_status()
        if status is not None:
            if status.outcome is not None:
                return status.outcome
            harness.allow(Stage(status.stage + 1))
        watch(harness.pid)
        time.sleep(POLL_S)
