"""Calls MLCommons' LoadGen, which issues a timed run's queries, times their responses and writes the logs."""

from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import mlperf_loadgen as lg
import numpy as np
from numpy.typing import NDArray

from vgpubench.kinds.inference.runner.library import Array
from vgpubench.schema.loadgen import OFFLINE_SLACK, Answers, LoadGenSettings

_NO_AUDIT_FILE = ""
"""LoadGen reads an audit file over our settings, so it gets a name that no file can have."""
_SINGLE_STREAM_HEADROOM = 4
"""LoadGen generates queries for the expected latency, and running out of them is an error. So expect a lower one."""


class SystemUnderTest(Protocol):
    """What LoadGen calls, on its own threads."""

    def issue_queries(self, ids: list[int], indices: list[int]) -> None:
        """Take samples to answer: each one's response id, and its index in the library."""

    def flush_queries(self) -> None:
        """Learn that the last query has been issued."""


class Responder:
    """Tells LoadGen that samples have been answered. For one thread only."""

    def __init__(self, answers: Answers | None, batch_size: int, lengths: NDArray[np.int32] | None) -> None:
        """`answers` is set in accuracy mode. `lengths` has each sample's number of tokens, if it has any."""
        self._answers = answers
        self._lengths = lengths
        self._empty_responses = [lg.QuerySampleResponse(0, 0, 0) for _ in range(batch_size)]

    def respond(self, ids: Sequence[int], indices: Array, outputs: Sequence[Array]) -> None:
        """Complete one batch. Only in accuracy mode does LoadGen get any of its outputs."""
        if self._answers is None:
            # Giving old responses new ids, in a loop that runs in C, is four times as fast as making new ones.
            responses = self._empty_responses[: len(ids)]
            deque(map(lg.QuerySampleResponse.id.fset, responses, ids), maxlen=0)
            lg.QuerySamplesComplete(responses)
            return

        answers = self._answers_of(indices, outputs)  # these must stay alive until LoadGen has copied them
        responses = []
        for response_id, answer in zip(ids, answers, strict=True):
            responses.append(lg.QuerySampleResponse(response_id, answer.ctypes.data, answer.nbytes))
        lg.QuerySamplesComplete(responses)

    def _answers_of(self, indices: Array, outputs: Sequence[Array]) -> list[Array]:
        """What each sample leaves in LoadGen's accuracy log."""
        if self._answers == "class":
            classes = outputs[0].argmax(axis=1).astype(np.int32)
            return list(classes.reshape(-1, 1))

        answers = []
        for row, index in enumerate(indices):
            length = None if self._lengths is None else self._lengths[index]
            without_padding = [output[row, :length].reshape(-1).view(np.uint8) for output in outputs]
            answers.append(np.concatenate(without_padding))
        return answers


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

    system_handle = lg.ConstructFastSUT(system.issue_queries, system.flush_queries)
    library_handle = lg.ConstructQSL(library_size, library_size, load_samples, unload_samples)
    lg.StartTestWithLogSettings(system_handle, library_handle, _test_settings(settings, qps), logs, _NO_AUDIT_FILE)
    lg.DestroyQSL(library_handle)
    lg.DestroyFastSUT(system_handle)


def _test_settings(settings: LoadGenSettings, qps: float) -> Any:
    """Our settings as LoadGen's `TestSettings`. What we call a mode, it calls a scenario."""
    test = lg.TestSettings()
    test.mode = lg.TestMode.AccuracyOnly if settings.answers else lg.TestMode.PerformanceOnly
    test.min_duration_ms = round(settings.min_duration_s * 1000)
    test.min_query_count = settings.min_queries
    test.qsl_rng_seed = settings.seeds.library
    test.sample_index_rng_seed = settings.seeds.samples
    test.schedule_rng_seed = settings.seeds.schedule
    if settings.mode == "offline":
        test.scenario = lg.TestScenario.Offline
        test.offline_expected_qps = qps
    elif settings.mode == "server":
        assert settings.latency_bound_ms is not None, "Server mode has one"
        test.scenario = lg.TestScenario.Server
        test.server_target_qps = qps
        test.server_target_latency_ns = round(settings.latency_bound_ms * 1e6)
        test.server_target_latency_percentile = settings.percentile / 100
        test.server_coalesce_queries = True
    else:
        test.scenario = lg.TestScenario.SingleStream
        test.single_stream_target_latency_percentile = settings.percentile / 100
        test.single_stream_expected_latency_ns = max(round(1e9 / qps / _SINGLE_STREAM_HEADROOM), 1)
    return test
