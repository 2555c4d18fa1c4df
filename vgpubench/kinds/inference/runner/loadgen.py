"""Calls MLCommons' LoadGen."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import mlperf_loadgen as lg

from vgpubench.kinds.inference.runner.library import Array
from vgpubench.kinds.inference.runner.pipeline import Pipeline
from vgpubench.schema.loadgen import OFFLINE_SLACK, LoadGenSettings


@lru_cache(maxsize=1)
def _blank_responses(count: int) -> list[Any]:
    return [lg.QuerySampleResponse(0, 0, 0) for _ in range(count)]


def complete(ids: Sequence[int], answers: Sequence[Array] | None, batch_size: int) -> None:
    """For one thread only."""
    if answers is None:
        responses = _blank_responses(batch_size)[: len(ids)]
        deque(map(lg.QuerySampleResponse.id.fset, responses, ids), maxlen=0)  # four times as fast as making new ones
        lg.QuerySamplesComplete(responses)
    else:  # LoadGen copies them before it returns
        places, sizes = [one.ctypes.data for one in answers], [one.nbytes for one in answers]
        lg.QuerySamplesComplete(list(map(lg.QuerySampleResponse, ids, places, sizes)))


def planned_samples(settings: LoadGenSettings, qps: float) -> int:
    slack = OFFLINE_SLACK if settings.mode == "offline" else 1
    return max(settings.min_queries, int(slack * qps * settings.min_duration_s))


def run_test(
    settings: LoadGenSettings,
    qps: float,
    library_size: int,
    pipeline: Pipeline,
    before_timing: Callable[[], None],
    folder: Path,
) -> None:
    """Blocks until the logs are written. It cannot be aborted: the process must end instead."""
    logs = lg.LogSettings()
    logs.log_output.outdir = str(folder)
    logs.log_output.copy_summary_to_stdout = False
    logs.enable_trace = False
    system = lg.ConstructFastSUT(pipeline.issue, pipeline.flush)
    library = lg.ConstructQSL(library_size, library_size, lambda _: before_timing(), lambda _: None)
    # LoadGen reads an audit file over our settings, so name one that cannot exist.
    lg.StartTestWithLogSettings(system, library, _test_settings(settings, qps), logs, "")
    lg.DestroyQSL(library)
    lg.DestroyFastSUT(system)


def _test_settings(ours: LoadGenSettings, qps: float) -> Any:
    settings = lg.TestSettings()
    settings.mode = lg.TestMode.AccuracyOnly if ours.answers else lg.TestMode.PerformanceOnly
    settings.min_duration_ms = round(ours.min_duration_s * 1000)
    settings.min_query_count = ours.min_queries
    settings.qsl_rng_seed = ours.seeds.library
    settings.sample_index_rng_seed = ours.seeds.samples
    settings.schedule_rng_seed = ours.seeds.schedule
    if ours.mode == "offline":
        settings.scenario = lg.TestScenario.Offline
        settings.offline_expected_qps = qps
    elif ours.mode == "server":
        assert ours.latency_bound_ms is not None
        settings.scenario = lg.TestScenario.Server
        settings.server_target_qps = qps
        settings.server_target_latency_ns = round(ours.latency_bound_ms * 1e6)
        settings.server_target_latency_percentile = ours.percentile / 100
        settings.server_coalesce_queries = True
    else:
        settings.scenario = lg.TestScenario.SingleStream
        settings.single_stream_target_latency_percentile = ours.percentile / 100
        # This only sizes the list of queries, and running out of them is an error.
        settings.single_stream_expected_latency_ns = max(round(1e9 / qps / 4), 1)
    return settings
