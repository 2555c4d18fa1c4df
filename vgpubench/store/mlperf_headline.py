"""Picks from a LoadGen log the figure that MLPerf published for it, which depends on the mode and the round."""

import re
from typing import Literal

from vgpubench.kinds.common.loadgen_logs import Log, headline
from vgpubench.kinds.reader import TOKENS_PER_S
from vgpubench.schema.records import Metric

Version = tuple[int, ...]

_V2_0 = (2, 0)
"""From this round on, SingleStream and MultiStream publish an early-stopping estimate of the latency."""
_V4_1 = (4, 1)
"""From this round on, Server publishes the completed rate, and token rates that LoadGen inferred count."""
_TOKEN_RATE_LABELS = {"offline": "tokens per second", "server": "completed tokens per second"}


def official_headline(log: Log, mlperf_round: str | None) -> Metric | None:
    """The figure that this round, such as `v4.1`, publishes. Without a round, the log's own contents decide."""
    version = None
    if mlperf_round:
        version = tuple(int(number) for number in re.findall(r"[0-9]+", mlperf_round))
    token_rate = _token_rate(log, version)
    if token_rate is not None:
        return token_rate
    if log.mode == "multi-stream":
        return _multi_stream_headline(log, version)
    return headline(log.mode, log.result, _server_figure(log, version), _single_stream_figure(log, version))


def _token_rate(log: Log, version: Version | None) -> Metric | None:
    """The tokens per second of a language model, if the log has them."""
    if log.mode not in _TOKEN_RATE_LABELS:
        return None
    labels = [_TOKEN_RATE_LABELS[log.mode]]
    if version is None or version >= _V4_1:
        labels.append(f"{labels[0]} (inferred)")
    for label in labels:
        value = log.number(label)
        if value is not None:
            return Metric(name=label, unit=TOKENS_PER_S, better="higher", value=value)
    return None


def _multi_stream_headline(log: Log, version: Version | None) -> Metric | None:
    """A latency estimate, or in the early rounds the number of streams."""
    estimate_ms = log.early_stopping_ms(99)
    if estimate_ms is not None:
        return Metric(name="early-stopping p99 latency", unit="ms", better="lower", value=estimate_ms)
    if version is not None and version >= _V2_0:
        return None
    streams = log.number("samples per query")
    if not streams:
        return None
    return Metric(name="samples per query", unit="samples/query", better="higher", value=streams)


def _server_figure(log: Log, version: Version | None) -> Literal["scheduled", "completed"]:
    if version is not None:
        return "completed" if version >= _V4_1 else "scheduled"
    for label in log.fields:  # LoadGen prints its round's headline first
        if label == "completed samples per second":
            return "completed"
        if label == "scheduled samples per second":
            return "scheduled"
    return "scheduled"


def _single_stream_figure(log: Log, version: Version | None) -> Literal["p90", "early-stopping"]:
    if log.result.tokens_per_s is not None:
        return "p90"  # LoadGen makes no estimate of a language model's latency
    has_estimate = log.result.early_stopping_p90_ms is not None
    if version is None:
        return "early-stopping" if has_estimate else "p90"
    if version < _V2_0:
        return "p90"
    had_too_few_queries = not has_estimate and not log.result.valid
    return "p90" if had_too_few_queries else "early-stopping"
