"""`make bench-memory`: the harness's peak memory over 25 million queries, and LoadGen's own share of it."""

import multiprocessing
import resource
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
from vgpubench.kinds.inference.steps.jobs import Traffic

from benchmarks.rig import null_workload, serving
from vgpubench.kinds.inference.runner import loadgen

QUERIES = 25_000_000


def loadgen_alone(settings):
    """Every query is completed at once, and nothing of ours holds it."""

    def issue(ids, _):
        for start in range(0, len(ids), 4096):
            loadgen.complete(ids[start : start + 4096], None, 4096)

    system = SimpleNamespace(issue=issue, flush=lambda: None)
    with tempfile.TemporaryDirectory() as folder:
        loadgen.run_test(settings, 500_000, 1024, system, lambda: None, Path(folder))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def in_the_harness(rig, traffic):
    peaks = [0]
    rig.ours(traffic, 2048, 3, watch=lambda pid: peaks.append(psutil.Process(pid).memory_info().rss))
    return max(peaks)


if __name__ == "__main__":
    with serving(null_workload("tokens"), 2048) as rig:
        for traffic in (Traffic("offline", 0, QUERIES, 100_000), Traffic("server", 0, QUERIES, 60_000)):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                own = pool.apply(loadgen_alone, [rig.seat.job(traffic, "alone", False).loadgen])
            total = in_the_harness(rig, traffic)
            print(
                f"{traffic.mode}: {total / 1e9:.2f} GB in the harness, {own / 1e9:.2f} GB for LoadGen alone", flush=True
            )
