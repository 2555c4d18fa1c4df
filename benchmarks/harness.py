"""`make bench`: our harness beside perf_analyzer, and beside ONNX Runtime called directly."""

import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import psutil
from vgpubench.kinds.inference.steps.jobs import Traffic

from benchmarks.rig import CORES, OUT, PAYLOADS, null_workload, preparer, serving
from vgpubench.kinds.common.rate_search import Probe, RateSearch
from vgpubench.kinds.inference.models.samples import Samples
from vgpubench.kinds.inference.runner.job import LENGTHS_FILE, input_file
from vgpubench.kinds.inference.runner.library import Library

ROUNDS = 3
TARGETS = {
    "server_tokens": 15,
    "server_images": 1.5,
    "offline_tokens": 1.0,
    "offline_images": 1.25,
    "resnet50_efficiency": 0.95,
    "bert_length_gain": 1.8,
}
BATCH_SIZES = {"tokens": (512, 1024, 2048, 4096), "images": (16, 32, 64, 128)}
details = {}


def interleaved(key, ours, theirs):
    pairs = [(ours(), theirs()) for _ in range(ROUNDS)]
    details[key] = {"ours": [one for one, _ in pairs], "theirs": [other for _, other in pairs]}
    ratio = median(details[key]["ours"]) / median(details[key]["theirs"])
    print(f"{key}: {ratio:.2f} (target {TARGETS[key]}) {details[key]}", flush=True)
    return {key: round(ratio, 3)}


def fastest(run, settings):
    return max(settings, key=lambda setting: run(*setting))


def offline(rig, batch_size, in_flight, seconds=2, samples=1):
    return rig.ours(Traffic("offline", seconds, samples), batch_size, in_flight).samples_per_s


def highest_valid_rate(rig, batch_size, offline_qps):
    def run(qps, seconds):
        return rig.ours(Traffic("server", seconds, 1, qps), batch_size, 2)

    search = RateSearch(offline_qps, 15, resolution=0.05, budget=5)
    while (qps := search.next_qps()) is not None:
        search = replace(search, probes=(*search.probes, Probe(qps, run(qps, 2).latency_ms["p99"])))
    qps = search.best_qps
    while not (result := run(qps, 5)).valid:
        qps *= 0.93
    return result.completed_per_s


def against_perf_analyzer(payload):
    workload, sizes = null_workload(payload), BATCH_SIZES[payload]
    with serving(workload, sizes[-1]) as rig:
        settings = [(size, depth) for size in sizes for depth in (2, 4)]
        ours, theirs = (
            fastest(lambda *s: offline(rig, *s, 1), settings),
            fastest(lambda *s: rig.peer(*s, 1.5), settings),
        )
        key = f"offline_{payload}"
        ratios = interleaved(key, lambda: offline(rig, *ours, 5), lambda: rig.peer(*theirs, 5))
        details[key] |= {"our_batch_and_depth": ours, "their_batch_and_concurrency": theirs}
        details[key]["cpu_us_per_sample"] = profile(rig, ours, theirs, details[key])

        def single(batcher, concurrency, seconds=1.5):
            """One sample a request may gain from Triton's dynamic batcher, so the peer may have a server with it on."""
            with serving(workload, 64, extra_config="dynamic_batching {}") if batcher else nullcontext(rig) as server:
                return server.peer(1, concurrency, seconds)

        theirs = fastest(single, [(batcher, depth) for batcher in (False, True) for depth in (16, 64, 128)])
        top, key = median(details[key]["ours"]), f"server_{payload}"
        ratios |= interleaved(key, lambda: highest_valid_rate(rig, ours[0], top), lambda: single(*theirs, 4))
        details[key]["their_dynamic_batcher_and_concurrency"] = theirs
        if payload == "images":
            details["gather_gb_per_s"] = {f"{count} cores": gather_rate(rig, count) for count in {1, len(CORES)}}
    return ratios


def clients_cpu_s():
    """Of those that have ended. The harnesses are the fork server's children."""
    return sum(sum(one.cpu_times()[2:4]) for one in (psutil.Process(), *psutil.Process().children()))


def profile(rig, ours, theirs, rates):
    """CPU time of client and server, from the difference between a short run and a long one."""

    def spent(run):
        before = clients_cpu_s(), rig.triton_cpu_s()
        samples = run()
        return np.array([clients_cpu_s() - before[0], rig.triton_cpu_s() - before[1], samples])

    def our_run(seconds):
        samples = round(seconds * median(rates["ours"]))
        offline(rig, *ours, 0, samples)
        return samples

    found = {}
    for side, run in {"ours": our_run, "theirs": lambda seconds: rig.peer(*theirs, seconds) * seconds}.items():
        client, server, samples = spent(lambda: run(8)) - spent(lambda: run(2))  # noqa: B023
        found[side] = {"client": round(client / samples * 1e6, 2), "triton": round(server / samples * 1e6, 2)}
    return found


def gather_rate(rig, threads):
    library = Library(rig.seat.job(rig.seat.calibration(), "gather", False), threads)
    library.page_in()
    slots = np.ones((4, 256, *PAYLOADS["images"][0].shape), np.uint8)
    rates = []
    for indices in np.random.default_rng(0).integers(library.size, size=(100, 256)):
        started = time.perf_counter()
        library.gather(indices, [slots[len(rates) % 4]])
        rates.append(slots[0].nbytes / (time.perf_counter() - started) / 1e9)
    return round(median(rates), 2)


def direct(workload, batch_size, sessions, samples):
    """The same model and cores with no Triton and no harness."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = len(CORES) // sessions, 1
    feed = {"pixels": np.load(workload.samples.folder / input_file(0))[:batch_size]}
    loaded = [onnxruntime.InferenceSession(workload.model.path, options) for _ in range(sessions)]
    calls = samples // batch_size // sessions
    with ThreadPoolExecutor(sessions) as pool:
        list(pool.map(lambda session: session.run(None, feed), loaded))
        started = time.perf_counter()
        list(pool.map(lambda session: [session.run(None, feed) for _ in range(calls)], loaded))
    return calls * sessions * batch_size / (time.perf_counter() - started)


def resnet50_efficiency():
    workload = preparer({"model": "resnet50"}, library=16).for_performance("fp32")
    settings = [(size, sessions) for size in (1, 4) for sessions in {1, len(CORES)}]
    batch_size, sessions = fastest(lambda *setting: direct(workload, *setting, 48), settings)
    with serving(workload, batch_size, sessions) as rig:
        samples = 128 * len(CORES)
        return interleaved(
            "resnet50_efficiency",
            lambda: offline(rig, batch_size, 2 * sessions, 0, samples),
            lambda: direct(workload, batch_size, sessions, samples),
        )


def bert_length_gain():
    workload = preparer({"model": "distilbert"}, library=32).for_performance("fp32")
    with tempfile.TemporaryDirectory() as folder, serving(workload, 2, len(CORES)) as rig:
        shutil.copytree(workload.samples.folder, folder, dirs_exist_ok=True)
        np.save(Path(folder, LENGTHS_FILE), np.full(32, 384, np.int32))

        def run(samples):
            rig.seat = replace(rig.seat, workload=replace(workload, samples=samples))
            return offline(rig, 2, 2 * len(CORES), 0, 32 * len(CORES))

        return interleaved("bert_length_gain", lambda: run(workload.samples), lambda: run(Samples(Path(folder), 32)))


if __name__ == "__main__":  # each harness imports this module
    figures = (
        against_perf_analyzer("tokens") | against_perf_analyzer("images") | resnet50_efficiency() | bert_length_gain()
    )
    OUT.mkdir(exist_ok=True)
    document = {key: figures[key] for key in TARGETS} | {"cores": len(CORES), "details": details}
    (OUT / "harness.json").write_text(json.dumps(document, indent=1) + "\n")
    print("Below target:", ", ".join(key for key in TARGETS if figures[key] < TARGETS[key]) or "none")
