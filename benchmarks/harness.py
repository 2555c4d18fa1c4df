"""`make bench`: our harness beside perf_analyzer, ONNX Runtime called directly, AIPerf and GuideLLM.

Each comparison gives a ratio of two rates, ours over theirs, with each side at its own best settings.
"""

import argparse
import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import psutil

from benchmarks import llm_rig
from benchmarks.rig import BOUND_MS, CORES, OUT, PAYLOADS, null_workload, preparer_of, serving
from vgpubench.kinds.common.rate_search import Probe, RateSearch
from vgpubench.kinds.common.serving.tenant_workload import Traffic
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.samples import Samples
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, input_file
from vgpubench.kinds.inference.runner.library import SampleLibrary
from vgpubench.kinds.llm.runner.runner import costless_launch

ROUNDS = 3
TARGETS = {
    "server_tokens": 15,
    "server_images": 1.5,
    "offline_tokens": 1.0,
    "offline_images": 1.25,
    "resnet50_efficiency": 0.95,
    "bert_length_gain": 1.8,
    "llm_stream": 2.0,
}
BATCH_SIZES = {"tokens": (512, 1024, 2048, 4096), "images": (16, 32, 64, 128)}


@dataclass
class Comparison:
    """Samples a second, in each round."""

    name: str
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    details: dict = field(default_factory=dict)

    @property
    def ratio(self):
        return round(median(self.ours) / median(self.theirs), 3)


def compare(name, our_rate, their_rate):
    """Measure the two sides in turn, so that the computer's noise falls on both."""
    comparison = Comparison(name)
    for _ in range(ROUNDS):
        comparison.ours.append(our_rate())
        comparison.theirs.append(their_rate())
    rates = f"ours {comparison.ours}, theirs {comparison.theirs}"
    print(f"{name}: {comparison.ratio:.2f} (target {TARGETS[name]}) {rates}", flush=True)
    return comparison


def fastest(rate_of, settings):
    """The tuple of arguments for which `rate_of` is highest."""
    return max(settings, key=lambda setting: rate_of(*setting))


def offline_rate(rig, batch_size, in_flight, seconds=0, samples=1):
    return rig.run_harness(Traffic("offline", seconds, samples), batch_size, in_flight).samples_per_s


def highest_valid_server_rate(rig, batch_size, offline_qps):
    def run(qps, seconds):
        return rig.run_harness(Traffic("server", seconds, 1, qps), batch_size, in_flight=2)

    search = RateSearch(offline_qps, BOUND_MS, resolution=0.05, budget=5)
    qps = search.next_qps()
    while qps is not None:
        search = search.with_probe(Probe(qps, run(qps, seconds=2).latency_ms["p99"]))
        qps = search.next_qps()

    qps = search.best_qps
    while qps >= search.lowest_qps:
        result = run(qps, seconds=5)
        if result.valid:
            return result.completed_per_s
        qps *= 0.93
    raise SystemExit(f"No Server rate meets {BOUND_MS} ms. Is something else using this computer?")


def against_perf_analyzer(payload):
    """The Offline and the Server comparison, with a model that does nothing."""
    workload = null_workload(payload)
    with serving(workload, max(BATCH_SIZES[payload])) as rig:
        offline = compare_offline(rig, payload)
        server = compare_server(rig, payload, offline)
    return [offline, server]


def compare_offline(rig, payload):
    settings = list(product(BATCH_SIZES[payload], (2, 4)))
    our_setting = fastest(partial(offline_rate, rig, seconds=1), settings)
    their_setting = fastest(partial(rig.run_perf_analyzer, seconds=1.5), settings)
    comparison = compare(
        f"offline_{payload}",
        lambda: offline_rate(rig, *our_setting, seconds=5),
        lambda: rig.run_perf_analyzer(*their_setting, seconds=5),
    )

    def our_samples(seconds):
        samples = round(seconds * median(comparison.ours))
        offline_rate(rig, *our_setting, samples=samples)
        return samples

    def their_samples(seconds):
        return rig.run_perf_analyzer(*their_setting, seconds) * seconds

    comparison.details = {
        "our_batch_and_depth": our_setting,
        "their_batch_and_concurrency": their_setting,
        "cpu_us_per_sample": {"ours": cpu_cost(rig, our_samples), "theirs": cpu_cost(rig, their_samples)},
    }
    return comparison


def compare_server(rig, payload, offline):
    """perf_analyzer sends one sample a request. That may gain from Triton's dynamic batcher, so it may have it."""

    def their_rate(dynamic_batcher, concurrency, seconds):
        if not dynamic_batcher:
            return rig.run_perf_analyzer(1, concurrency, seconds)
        with serving(rig.tenant_workload.prepared, 64, extra_config="dynamic_batching {}") as batching_rig:
            return batching_rig.run_perf_analyzer(1, concurrency, seconds)

    their_setting = fastest(partial(their_rate, seconds=1.5), product((False, True), (16, 64, 128)))
    our_batch_size, _ = offline.details["our_batch_and_depth"]
    comparison = compare(
        f"server_{payload}",
        lambda: highest_valid_server_rate(rig, our_batch_size, offline_qps=median(offline.ours)),
        lambda: their_rate(*their_setting, seconds=4),
    )
    comparison.details = {"their_dynamic_batcher_and_concurrency": their_setting}
    return comparison


def cpu_cost(rig, run):
    """The client's and Triton's CPU microseconds for a sample. `run` takes seconds, and returns its samples.

    The difference between a long run and a short one leaves out the cost of starting.
    """

    def totals(seconds):
        client_before_s = ended_clients_cpu_s()
        triton_before_s = rig.triton_cpu_s()
        samples = run(seconds)
        return np.array([ended_clients_cpu_s() - client_before_s, rig.triton_cpu_s() - triton_before_s, samples])

    client_s, triton_s, samples = totals(8) - totals(2)
    return {"client": round(client_s / samples * 1e6, 2), "triton": round(triton_s / samples * 1e6, 2)}


def ended_clients_cpu_s():
    """perf_analyzer is our child, and a harness is the fork server's."""
    this_process = psutil.Process()
    times = [parent.cpu_times() for parent in (this_process, *this_process.children())]
    return sum(one.children_user + one.children_system for one in times)


def image_copy_rates():
    """The GB a second at which the library copies images into slots, on one core and on all."""
    batch_size = 256
    with serving(null_workload("images"), batch_size) as rig:
        job = rig.job()
    slots = np.ones((4, batch_size, *PAYLOADS["images"][0].shape), np.uint8)

    medians = {}
    for threads in {1, len(CORES)}:
        library = SampleLibrary(job, threads)
        library.page_in()
        batches = np.random.default_rng(0).integers(library.size, size=(100, batch_size))
        rates = []
        for number, indices in enumerate(batches):
            slot = slots[number % len(slots)]
            started = time.perf_counter()
            library.copy_batch(indices, into=[slot])
            rates.append(slot.nbytes / (time.perf_counter() - started) / 1e9)
        medians[f"{threads} cores"] = round(median(rates), 2)
    return medians


def direct_rate(workload, batch_size, session_count, samples):
    """The rate of the same model on the same cores, with no Triton and no harness."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(CORES) // session_count
    options.inter_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(workload.model.path, options) for _ in range(session_count)]
    feed = {"pixels": np.load(workload.samples.folder / input_file(0))[:batch_size]}
    calls_per_session = samples // batch_size // session_count

    def call(session, times):
        for _ in range(times):
            session.run(None, feed)

    with ThreadPoolExecutor(session_count) as pool:
        list(pool.map(partial(call, times=1), sessions))
        started = time.perf_counter()
        list(pool.map(partial(call, times=calls_per_session), sessions))
    return calls_per_session * session_count * batch_size / (time.perf_counter() - started)


def resnet50_efficiency():
    """How much of ONNX Runtime's own rate is left through Triton and the harness."""
    workload = preparer_of({"model": "resnet50"}, library_size=16).for_performance("fp32")
    settings = product((1, 4), {1, len(CORES)})
    batch_size, instances = fastest(partial(direct_rate, workload, samples=48), settings)
    samples = 128 * len(CORES)
    with serving(workload, batch_size, instances) as rig:
        return compare(
            "resnet50_efficiency",
            lambda: offline_rate(rig, batch_size, 2 * instances, samples=samples),
            lambda: direct_rate(workload, batch_size, instances, samples),
        )


def bert_length_gain():
    """What batching sequences by length gains over padding all of them to the full length."""
    library_size = 32
    batch_size = 2
    workload = preparer_of({"model": "distilbert"}, library_size).for_performance("fp32")
    with tempfile.TemporaryDirectory() as folder, serving(workload, batch_size, len(CORES)) as rig:
        shutil.copytree(workload.samples.folder, folder, dirs_exist_ok=True)
        np.save(Path(folder, LENGTHS_FILE), np.full(library_size, MAX_TOKENS, np.int32))
        padded = replace(workload, samples=Samples(Path(folder), library_size))

        def rate(of_workload):
            rig.tenant_workload = replace(rig.tenant_workload, workload=of_workload)
            return offline_rate(rig, batch_size, 2 * len(CORES), samples=library_size * len(CORES))

        return compare("bert_length_gain", lambda: rate(workload), lambda: rate(padded))


def llm_stream():
    """Output tokens a second from the costless server: ours, and those of the faster of AIPerf and GuideLLM."""
    prepared = llm_rig.prepared_model(input_tokens=128, output_tokens=128)
    with llm_rig.serving(prepared, costless_launch()) as rig:

        def our_rate(sequences, seconds):
            return rig.run_harness("offline", sequences, seconds=seconds).tokens_per_s

        their_runs = {}
        for concurrency in (16, 64):
            their_runs[f"GuideLLM, {concurrency} at once"] = partial(rig.run_guidellm, concurrency)
            for workers in sorted({1, len(CORES)}):
                name = f"AIPerf, {concurrency} at once, {workers} workers"
                their_runs[name] = partial(rig.run_aiperf, concurrency, workers=workers)
        their_trials = {name: run(requests=500).tokens_per_s for name, run in their_runs.items()}
        their_best = max(their_trials, key=their_trials.get)
        (our_sequences,) = fastest(partial(our_rate, seconds=1), [(16,), (64,)])

        comparison = compare(
            "llm_stream",
            lambda: our_rate(our_sequences, seconds=5),
            lambda: their_runs[their_best](requests=1000).tokens_per_s,
        )
    comparison.details = {"our_sequences": our_sequences, "their_best": their_best, "their_trials": their_trials}
    return comparison


MEASURERS = {
    ("offline_tokens", "server_tokens"): partial(against_perf_analyzer, "tokens"),
    ("offline_images", "server_images"): partial(against_perf_analyzer, "images"),
    ("resnet50_efficiency",): lambda: [resnet50_efficiency()],
    ("bert_length_gain",): lambda: [bert_length_gain()],
    ("llm_stream",): lambda: [llm_stream()],
}
"""By the keys that each gives."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TARGETS, help="measure this key, and keep the file's other figures")
    only = parser.parse_args().only

    file = OUT / "harness.json"
    document = json.loads(file.read_text()) if only and file.exists() else {}
    details = document.pop("details", {})
    for keys, measure in MEASURERS.items():
        if only is None or only in keys:
            for comparison in measure():
                document[comparison.name] = comparison.ratio
                details[comparison.name] = {"ours": comparison.ours, "theirs": comparison.theirs, **comparison.details}
    if only is None:
        details["gather_gb_per_s"] = image_copy_rates()

    OUT.mkdir(exist_ok=True)
    file.write_text(json.dumps({**document, "cores": len(CORES), "details": details}, indent=1) + "\n")
    below_target = [name for name, target in TARGETS.items() if document.get(name, target) < target]
    print("Below target:", ", ".join(below_target) or "none")


if __name__ == "__main__":  # each harness imports this module
    main()
