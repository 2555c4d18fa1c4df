"""One Triton, which our harness and its peer both drive."""

import os
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from vgpubench.kinds.inference.steps.jobs import Seat

from vgpubench.hosts.local_agent import LocalAgent
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.common.loadgen_logs import SUMMARY, read_logs
from vgpubench.kinds.inference.install.embedded import embedded_triton
from vgpubench.kinds.inference.models.arrays import Arrays
from vgpubench.kinds.inference.models.model import ModelMetadata
from vgpubench.kinds.inference.models.null import null_model
from vgpubench.kinds.inference.models.prepared import PreparationContext, PreparedWorkload, WorkloadPreparer
from vgpubench.kinds.inference.models.samples import reference_outputs, sample_library
from vgpubench.kinds.inference.runner.harness import JOB_FILE
from vgpubench.kinds.inference.runner.harness_process import HarnessProcess
from vgpubench.kinds.inference.runner.job import Serving, Signature, Tensor, TritonInstalls
from vgpubench.kinds.inference.runner.repository import MODEL_NAME
from vgpubench.kinds.inference.runner.triton import Triton
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.progress import Progress
from vgpubench.schema.control import AgentSetup, Stage
from vgpubench.schema.records import Tenant, WorkloadInfo
from vgpubench.spec.lab import Datasets, Lab
from vgpubench.spec.points import points_of
from vgpubench.spec.rulesets import RULESETS, ModelRules
from vgpubench.spec.workload import Workload

PERF_ANALYZER = Path(__file__).parents[1] / ".tools/bin/perf_analyzer"
OUT = Path(__file__).parent / "out"
PROGRESS = Progress(quiet=True)
SUPPLIES = PreparationContext(Datasets(), LocalPlatform(Lab(), PROGRESS).any_pytorch, PROGRESS)
RULES = RULESETS["mlperf-v4.1"].model_copy(update={"warmup_s": 1})
CORES = sorted(os.sched_getaffinity(0))
PAYLOADS = {
    "tokens": [Tensor(name=f"input{i}", dtype="int32", shape=(384,)) for i in range(3)],
    "images": [Tensor(name="pixels", dtype="uint8", shape=(224, 224, 3))],
}


def null_workload(payload):
    """Replies with each sample's first value. Every sample has a reference, so every reply is compared."""
    inputs, count = PAYLOADS[payload], 1024
    signature = Signature(inputs=inputs, outputs=[Tensor(name="echo", dtype="float32", shape=(1,))])
    model = null_model(ModelMetadata(signature=signature, weights_sha256=""))
    arrays = [np.random.default_rng(0).integers(1, 256, (count, *t.shape), t.dtype) for t in inputs]
    samples = sample_library(model, Arrays(Path(__file__), arrays, inputs), count, PROGRESS)
    rules = ModelRules(bound_ms=15, library=count, offline_samples=count)
    return PreparedWorkload(WorkloadInfo(model="null"), rules, model, samples, reference_outputs(model, samples, count))


def preparer(workload, library):
    rules = RULES.models[workload["model"]].model_copy(update={"library": library})
    ruleset = RULES.model_copy(update={"models": {workload["model"]: rules}})
    return WorkloadPreparer(points_of([Workload(**workload)])[0], ruleset, "cpu", False, SUPPLIES)


class Rig:
    def __init__(self, seat, triton, job, folder):
        self.seat, self._triton, self._folder = seat, triton, folder
        self._runs = 0
        self._start = lambda: triton.start(job, lambda: time.sleep(0.1))
        self._start()

    def ours(self, traffic, batch_size, in_flight, watch=lambda pid: None):
        """LoadGen's result for one run of the product's harness."""
        self._runs += 1
        serving = Serving(batch_size=batch_size, instances=self.seat.serving.instances, in_flight=in_flight)
        folder = self._folder / str(self._runs)
        folder.mkdir()
        (folder / JOB_FILE).write_text(
            replace(self.seat, serving=serving).job(traffic, self._runs, False).model_dump_json()
        )
        harness = HarnessProcess(folder, self._triton.address, f"vgpubench-bench-{os.getpid()}")
        try:
            while (news := harness.news()) is None or news.outcome is None:
                if news:
                    harness.allow(Stage(news.stage + 1))
                watch(harness.pid)
                time.sleep(0.1)
        finally:
            harness.stop()
        if news.outcome.error:
            raise SystemExit(news.outcome.error)
        return read_logs(folder / SUMMARY).result

    def triton_cpu_s(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._triton.processes())

    def peer(self, batch_size, concurrency, seconds, retries=3):
        """perf_analyzer's samples a second. It ends with an error if a request fails."""
        command = [PERF_ANALYZER, "-m", MODEL_NAME, "-i", "grpc", "-u", self._triton.address, "--streaming", "--async"]
        command += ["--shared-memory", "system", "-b", batch_size, "--concurrency-range", concurrency]
        command += ["--measurement-interval", round(seconds * 1000 / 3.6), "--stability-percentage", 999]
        try:
            printed = subprocess.check_output(list(map(str, command)), cwd=self._folder, timeout=seconds + 15)
        except subprocess.TimeoutExpired:
            # It frees its shared memory with requests in flight, which can end this Triton, and then waits for ever.
            print(f"perf_analyzer hung ({self._triton.death()}). Starting Triton again.", flush=True)
            self._start()
            if not retries:
                raise
            return self.peer(batch_size, concurrency, seconds, retries - 1)
        return float(re.search(rb"Throughput: (\S+) infer/sec", printed)[1])


@contextmanager
def serving(workload, max_batch_size, instances=1, extra_config=""):
    install = TritonInstalls(onnx=embedded_triton(gpu=False, progress=PROGRESS))
    info = Tenant(name="bench", profile="cpu", host="", cores=len(CORES))
    tenant = ReadyTenant(info, LocalAgent(install, tuple(CORES)), on_gpu=False)
    seat = Seat(tenant, workload, RULES, Serving(batch_size=max_batch_size, instances=instances, in_flight=1))
    job = seat.job(seat.calibration(), "start", True)
    job = job.model_copy(update={"triton_config": job.triton_config + extra_config})
    with tempfile.TemporaryDirectory() as folder:
        triton = Triton(
            AgentSetup(token=f"vgpubench-{Path(folder).name}", runtime=install, lease_s=0), install, Path(folder)
        )
        try:
            yield Rig(seat, triton, job, Path(folder))
        finally:
            triton.stop()
