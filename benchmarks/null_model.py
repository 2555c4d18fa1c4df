"""Our harness beside perf_analyzer, on a Triton whose model does nothing."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product

import numpy as np
import psutil

from benchmarks.comparison import compare, fastest
from benchmarks.perf_analyzer import with_batch_as_dimension
from benchmarks.rig import BOUND_MS, null_workload, serving
from vgpubench.kinds.common.rate_search import Probe, RateSearch
from vgpubench.kinds.common.serving.tenant_workload import Traffic

ROUNDS = 5
OFFLINE_BATCH_SIZES = {"tokens": (512, 1024, 2048, 4096), "images": (16, 32, 64, 128)}
SERVER_BATCH_SIZE = {"tokens": 2048, "images": 64}
"""A batch is whatever is waiting, so this is only its limit."""
SERVER_IN_FLIGHT = 2
WHOLE_GPU_BATCH_SIZES = (128, 256, 512)
"""Where the tuning of a whole 80 GB card starts for images, and where it may go."""


def compare_offline(payload):
    """The Offline rate, and perf_analyzer's with whole batches. Each has its best batch size and depth."""
    batch_sizes = OFFLINE_BATCH_SIZES[payload]
    settings = list(product(batch_sizes, (2, 4)))
    with serving(null_workload(payload), max(batch_sizes), change_config=with_batch_as_dimension) as rig:
        our_setting = fastest(partial(rig.offline_rate, seconds=1), settings)
        their_setting = fastest(partial(rig.run_perf_analyzer, seconds=1.5), settings)
        comparison = compare(
            lambda: rig.offline_rate(*our_setting, seconds=5),
            lambda: rig.run_perf_analyzer(*their_setting, seconds=5),
            ROUNDS,
        )

        cpu_us = {"ours": our_cpu_cost(rig, *our_setting), "theirs": their_cpu_cost(rig, *their_setting)}
    if payload == "images":
        with serving(null_workload(payload), max(WHOLE_GPU_BATCH_SIZES)) as rig:
            for batch_size in WHOLE_GPU_BATCH_SIZES:
                cpu_us[f"ours at batch {batch_size}"] = our_cpu_cost(rig, batch_size, in_flight=4)
    print(f"  CPU microseconds for a sample: {cpu_us}", flush=True)
    comparison.details = {
        "our_batch_and_depth": our_setting,
        "their_batch_and_concurrency": their_setting,
        "cpu_us_per_sample": cpu_us,
    }
    return comparison


def our_cpu_cost(rig, batch_size, in_flight):
    """The CPU microseconds for a sample within LoadGen's timed run: of the harness's whole process, and of Triton."""
    readings = []

    def read_cpu_times(harness_pid):
        with suppress(psutil.NoSuchProcess):
            times = psutil.Process(harness_pid).cpu_times()
            readings.append((time.time(), times.user + times.system, rig.triton_cpu_s()))

    result = rig.run_harness(Traffic("offline", 8, 1), batch_size, in_flight, read_cpu_times)
    samples = result.samples_per_s * (result.ended - result.began)
    moments, client_s, triton_s = np.transpose(readings)
    cost_us = {}
    for name, cpu_s in (("client", client_s), ("triton", triton_s)):
        at_start_s, at_end_s = np.interp([result.began, result.ended], moments, cpu_s).tolist()
        cost_us[name] = round((at_end_s - at_start_s) / samples * 1e6, 2)
    return cost_us


def their_cpu_cost(rig, batch_size, concurrency):
    """The same for perf_analyzer. The difference between a long run and a short one leaves out its start."""

    def totals(seconds):
        client_before_s = ended_children_cpu_s()
        triton_before_s = rig.triton_cpu_s()
        samples = rig.run_perf_analyzer(batch_size, concurrency, seconds) * seconds
        return np.array([ended_children_cpu_s() - client_before_s, rig.triton_cpu_s() - triton_before_s, samples])

    client_s, triton_s, samples = (totals(10) - totals(2)).tolist()
    return {"client": round(client_s / samples * 1e6, 2), "triton": round(triton_s / samples * 1e6, 2)}


def ended_children_cpu_s():
    times = os.times()
    return times.children_user + times.children_system


def compare_server(payload):
    """The highest VALID Server rate, and perf_analyzer's rate with one sample a request.

    That may gain from Triton's dynamic batcher, so perf_analyzer is also tried on a Triton that has it.
    """
    workload = null_workload(payload)
    batch_size = SERVER_BATCH_SIZE[payload]
    searches = []
    with (
        serving(workload, batch_size) as rig,
        serving(workload, 64, change_config=lambda config: config + "dynamic_batching {}") as batching_rig,
    ):

        def their_rate(dynamic_batcher, concurrency, seconds):
            their_rig = batching_rig if dynamic_batcher else rig
            return their_rig.run_perf_analyzer(None, concurrency, seconds)

        def our_rate():
            searches.append(ServerSearch(rig, batch_size))
            return searches[-1].highest_valid_qps(too_high_qps)

        # Server's samples are gathered and come one by one, so Offline's rate is far too high a start for a search.
        offline_qps = rig.offline_rate(batch_size, SERVER_IN_FLIGHT, seconds=1)
        overloaded = rig.run_harness(Traffic("server", 1, 1, offline_qps), batch_size, SERVER_IN_FLIGHT)
        too_high_qps = 1.25 * overloaded.completed_per_s
        their_setting = fastest(partial(their_rate, seconds=1.5), product((False, True), (16, 64, 128)))
        comparison = compare(our_rate, lambda: their_rate(*their_setting, seconds=4), ROUNDS)
    comparison.details = {
        "their_dynamic_batcher_and_concurrency": their_setting,
        "overloaded_per_s": overloaded.completed_per_s,
        "our_runs": [list(map(asdict, search.runs)) for search in searches],
    }
    return comparison


@dataclass(frozen=True)
class ServerRun:
    """One probe or confirmation, with what tells a pause of the machine from a full queue."""

    qps: int
    seconds: int
    valid: bool
    p50_ms: float
    p99_ms: float
    max_ms: float
    stolen_ms: int
    """The time for which the hypervisor kept this machine's cores from running, warm-up included."""


class ServerSearch:
    """One search for the highest Server rate: short probes, and then confirmations until one is VALID."""

    def __init__(self, rig, batch_size):
        self._rig = rig
        self._batch_size = batch_size
        self.runs = []

    def highest_valid_qps(self, too_high_qps):
        """The completed rate of the VALID confirmation."""
        search = RateSearch(too_high_qps, BOUND_MS, resolution=0.05, budget=5)
        while (qps := search.next_qps()) is not None:
            result = self._run(qps, seconds=2)
            search = search.with_probe(Probe(qps, result.latency_ms["p99"]))

        qps = search.best_qps
        while qps >= search.lowest_qps:
            result = self._run(qps, seconds=5)
            if result.valid:
                return result.completed_per_s
            qps *= 0.93
        raise SystemExit(f"No Server rate meets {BOUND_MS} ms. Is something else using this computer?")

    def _run(self, qps, seconds):
        stolen_before_s = psutil.cpu_times().steal
        result = self._rig.run_harness(Traffic("server", seconds, 1, qps), self._batch_size, SERVER_IN_FLIGHT)
        stolen_s = psutil.cpu_times().steal - stolen_before_s
        latency_ms = result.latency_ms
        run = ServerRun(
            qps=round(qps),
            seconds=seconds,
            valid=result.valid,
            p50_ms=round(latency_ms["p50"], 1),
            p99_ms=round(latency_ms["p99"], 1),
            max_ms=round(latency_ms["max"], 1),
            stolen_ms=round(stolen_s * 1000),
        )
        print(f"    {run}", flush=True)
        self.runs.append(run)
        return result
