"""Calls MLCommons' LoadGen, which issues a timed run's queries, times their responses and writes the logs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import mlperf_loadgen as lg

from vgpubench.schema.loadgen import OFFLINE_SLACK, LoadGenSettings

_NO_AUDIT_FILE = ""
"""LoadGen reads an audit file over our settings, so it gets a name that no file can have."""
_SINGLE_STREAM_HEADROOM = 4
"""LoadGen generates queries for the expected latency, and running out of them is an error. So expect a lower one."""


class SystemUnderTest(Protocol):
    """What LoadGen calls, on its own threads."""

    streams_tokens: bool
    """Whether it tells LoadGen of each reply's first token, and of how many there were."""

    def issue_queries(self, ids: list[int], indices: list[int]) -> None:
        """Take samples to answer: each one's response id, and its index in the library."""

    def flush_queries(self) -> None:
        """Learn that the last query has been issued."""


def planned_samples(settings: LoadGenSettings, qps: float) -> int:
    """About how many samples LoadGen will issue at this rate."""
    slack = OFFLINE_SLACK if settings.mode == "offline" else 1
    return max(settings.min_queries, int(slack * qps * settings.min_duration_s))


def run_test(
    settings: LoadGenSettings,
    qps: float,
    library_size: int,
    system: SystemUnderTest,
    before_timing: Callable[[], None],
    log_folder: Path,
) -> None:
    """Make a timed run, and return when its logs are written. It cannot be aborted: the process must end instead.

    LoadGen calls `before_timing` when it would have the samples loaded. It then generates its queries, and begins.
    """
    logs = lg.LogSettings()
    logs.log_output.outdir = str(log_folder)
    logs.log_output.copy_summary_to_stdout = False
    logs.enable_trace = False

    def load_samples(indices: list[int]) -> None:
        before_timing()

    def unload_samples(indices: list[int]) -> None:
        """The library stays in memory."""

    test = _test_settings(settings, qps, system.streams_tokens)
    system_handle = lg.ConstructFastSUT(system.issue_queries, system.flush_queries)
    library_handle = lg.ConstructQSL(library_size, library_size, load_samples, unload_samples)
    lg.StartTestWithLogSettings(system_handle, library_handle, test, logs, _NO_AUDIT_FILE)
    lg.DestroyQSL(library_handle)
    lg.DestroyFastSUT(system_handle)


def _test_settings(settings: LoadGenSettings, qps: float, streams_tokens: bool) -> Any:
    """Our settings as LoadGen's `TestSettings`. What we call a mode, it calls a scenario."""
    test = lg.TestSettings()
    test.mode = lg.TestMode.AccuracyOnly if settings.answers else lg.TestMode.PerformanceOnly
    test.min_duration_ms = round(settings.min_duration_s * 1000)
    test.min_query_count = settings.min_queries
    test.qsl_rng_seed = settings.seeds.library
    test.sample_index_rng_seed = settings.seeds.samples
    test.schedule_rng_seed = settings.seeds.schedule
    bound_ms = settings.latency_bound_ms
    test.use_token_latencies = streams_tokens
    if settings.ttft_bound_ms is not None and settings.tpot_bound_ms is not None:
        test.ttft_latency = round(settings.ttft_bound_ms * 1e6)
        test.tpot_latency = round(settings.tpot_bound_ms * 1e6)
        bound_ms = 0  # as in MLPerf's own settings: a reply as a whole has no bound

    if settings.mode == "offline":
        test.scenario = lg.TestScenario.Offline
        test.offline_expected_qps = qps
    elif settings.mode == "server":
        assert bound_ms is not None, "Server mode has one"
        test.scenario = lg.TestScenario.Server
        test.server_target_qps = qps
        test.server_target_latency_ns = round(bound_ms * 1e6)
        test.server_target_latency_percentile = settings.percentile / 100
        test.server_coalesce_queries = True
    else:
        test.scenario = lg.TestScenario.SingleStream
        test.single_stream_target_latency_percentile = settings.percentile / 100
        test.single_stream_expected_latency_ns = max(round(1e9 / qps / _SINGLE_STREAM_HEADROOM), 1)
    return test
