"""`make bench`: our harness beside perf_analyzer, ONNX Runtime called directly, AIPerf and GuideLLM.

Each comparison gives a ratio of two rates, ours over theirs, with each side at its own best settings.
"""

import argparse
import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

from benchmarks import llm_rig
from benchmarks.comparison import compare, fastest
from benchmarks.null_model import compare_offline, compare_server
from benchmarks.rig import CORES, OUT, PAYLOADS, null_workload, preparer_of, serving
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.samples import Samples
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, input_file
from vgpubench.kinds.inference.runner.library import SampleLibrary
from vgpubench.kinds.llm.runner.runner import costless_launch

TARGETS = {
    "server_tokens": 20,
    "server_images": 2,
    "offline_tokens": 1.0,
    "offline_images": 1.0,
    "resnet50_efficiency": 0.95,
    "bert_length_gain": 1.8,
    "llm_stream": 2.0,
}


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
            lambda: rig.offline_rate(batch_size, 2 * instances, samples=samples),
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
            rig.tenant_workload = replace(rig.tenant_workload, prepared=of_workload)
            return rig.offline_rate(batch_size, 2 * len(CORES), samples=library_size * len(CORES))

        return compare(lambda: rate(workload), lambda: rate(padded))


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
            lambda: our_rate(our_sequences, seconds=5),
            lambda: their_runs[their_best](requests=1000).tokens_per_s,
        )
    comparison.details = {"our_sequences": our_sequences, "their_best": their_best, "their_trials": their_trials}
    return comparison


MEASURERS = {
    "offline_tokens": partial(compare_offline, "tokens"),
    "offline_images": partial(compare_offline, "images"),
    "server_tokens": partial(compare_server, "tokens"),
    "server_images": partial(compare_server, "images"),
    "resnet50_efficiency": resnet50_efficiency,
    "bert_length_gain": bert_length_gain,
    "llm_stream": llm_stream,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TARGETS, help="measure this key, and keep the file's other figures")
    only = parser.parse_args().only

    file = OUT / "harness.json"
    document = json.loads(file.read_text()) if only and file.exists() else {}
    details = document.pop("details", {})
    for name in [only] if only else MEASURERS:
        comparison = MEASURERS[name]()
        lowest, highest = comparison.spread
        rounds = f"{lowest:.2f} to {highest:.2f} in {len(comparison.ours)} rounds"
        print(f"{name}: {comparison.ratio:.2f} ({rounds}; target {TARGETS[name]})", flush=True)
        document[name] = comparison.ratio
        rates = {"spread": comparison.spread, "ours": comparison.ours, "theirs": comparison.theirs}
        details[name] = rates | comparison.details
    if only is None:
        details["gather_gb_per_s"] = image_copy_rates()

    OUT.mkdir(exist_ok=True)
    file.write_text(json.dumps({**document, "cores": len(CORES), "details": details}, indent=1) + "\n")
    below_target = [name for name, target in TARGETS.items() if document.get(name, target) < target]
    print("Below target:", ", ".join(below_target) or "none")


if __name__ == "__main__":  # each harness imports this module
    main()
