"""`make bench-memory`: the harness's peak memory over 25 million queries, and LoadGen's own share of it."""

import multiprocessing
import resource
import tempfile
from pathlib import Path

import psutil

from benchmarks.rig import NULL_LIBRARY_SIZE, null_workload, serving
from vgpubench.kinds.common.runner import loadgen
from vgpubench.kinds.common.serving.tenant_workload import Traffic
from vgpubench.kinds.inference.runner.responder import Responder

QUERIES = 25_000_000
BATCH_SIZE = 2048


class AnswersAtOnce:
    """A system under test that holds no query."""

    streams_tokens = False

    def __init__(self):
        self._responder = Responder(answers=None, batch_size=BATCH_SIZE, lengths=None)

    def issue_queries(self, ids, indices):
        for start in range(0, len(ids), BATCH_SIZE):
            self._responder.respond(ids[start : start + BATCH_SIZE], indices=None, outputs=())

    def flush_queries(self):
        pass


def peak_bytes_of_loadgen(settings):
    """Call it in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        loadgen.run_test(settings, 500_000, NULL_LIBRARY_SIZE, AnswersAtOnce(), lambda: None, Path(folder))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def peak_bytes_of_harness(rig, traffic):
    sizes = [0]

    def note_size(pid):
        sizes.append(psutil.Process(pid).memory_info().rss)

    rig.run_harness(traffic, BATCH_SIZE, in_flight=3, watch=note_size)
    return max(sizes)


def main(queries=QUERIES):
    with serving(null_workload("tokens"), BATCH_SIZE) as rig:
        for mode, qps in [("offline", 100_000), ("server", 60_000)]:
            traffic = Traffic(mode, min_duration_s=0, min_queries=queries, qps=qps)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                loadgen_gb = pool.apply(peak_bytes_of_loadgen, [rig.job(traffic).loadgen]) / 1e9
            harness_gb = peak_bytes_of_harness(rig, traffic) / 1e9
            print(f"{mode}: {harness_gb:.2f} GB in the harness, {loadgen_gb:.2f} GB for LoadGen alone", flush=True)


if __name__ == "__main__":  # each harness imports this module
    main()
