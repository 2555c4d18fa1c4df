import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.product import shared_data
from vgpubench.kinds.common.loadgen_logs import DamagedLog, parse_logs, read_logs

SUMMARY = """Scenario : Server
Completed samples per second    : 98.5
Result is : INVALID
  Performance constraints satisfied : NO
99.00 percentile latency (ns)   : 15500000
"""


def test_published_logs_give_their_published_values():
    folder = shared_data("mlperf")
    with (folder / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))

    assert rows
    for row in rows:
        log = read_logs(folder / row["path"])
        assert log.result.valid == (row["validity"] == "VALID")
        assert log.result.latency_ms["p99"] == pytest.approx(int(row["p99_latency_ns"]) / 1e6)


def test_an_error_in_the_detail_log_is_kept():
    detail = ':::MLLOG {"key": "error_runtime", "value": "clock drift", "metadata": {"is_error": true}}'

    result = parse_logs(SUMMARY, detail).result

    assert result.errors == ("clock drift",)
    assert result.unmet == ("performance constraints satisfied",)
    assert (result.completed_per_s, result.scheduled_per_s, result.latency_ms) == (98.5, None, {"p99": 15.5})


def verdict(summary, detail=""):
    try:
        return "VALID" if parse_logs(summary, detail).result.valid else "INVALID"
    except DamagedLog as damage:
        return f"damaged: {damage}"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("INVALID", "INVALID", "INVALID"),
        ("INVALID", "VALID", "VALID"),
        ("INVALID", "IN VALID", "damaged: it states no scenario and result"),
        ("percentile", "perc", "damaged: it is cut short"),
        ("98.5", "nan", "damaged: 'completed samples per second' is 'nan', which is not a measurement"),
    ],
)
def test_a_summary_gives_its_verdict_or_says_how_it_is_damaged(old, new, expected):
    assert verdict(SUMMARY.replace(old, new)) == expected


@given(st.integers(0, len(SUMMARY)), st.text(max_size=12), st.text(max_size=40))
def test_damage_never_makes_an_invalid_run_valid_or_crashes(position, noise, detail):
    damaged_summary = SUMMARY[:position] + noise + SUMMARY[position:]

    assert verdict(damaged_summary, f':::MLLOG "power_{detail}') != "VALID"


def token_summary(scenario):
    """What LoadGen 6.0.17 wrote for replies of 8 tokens, the first after 4 ms and the others 1 ms apart."""
    return (Path(__file__).parent / "token_logs" / f"{scenario}.txt").read_text()


@pytest.mark.parametrize(
    ("scenario", "tokens_per_s", "ttft_p90_ms", "tpot_mean_ms"),
    [
        ("Offline", 703.411, None, None),
        ("Server", 762.32, 8.441242, 1.017804),
        ("SingleStream", 673.14, 5.560723, 1.01282),
    ],
)
def test_token_figures_are_read_in_every_mode(scenario, tokens_per_s, ttft_p90_ms, tpot_mean_ms):
    result = parse_logs(token_summary(scenario)).result

    assert result.tokens_per_s == tokens_per_s
    assert (result.ttft_ms.get("p90"), result.tpot_ms.get("mean")) == (ttft_p90_ms, tpot_mean_ms)
    if scenario != "Offline":
        assert result.ttft_ms.keys() == result.tpot_ms.keys() == result.latency_ms.keys()


def test_token_figures_are_read_under_the_labels_of_v4_1_and_without_negative_times():
    summary = token_summary("Server").replace("Time per Output", "Time to Output").replace(": 1010498", ": -3")

    tpot_ms = parse_logs(summary).result.tpot_ms

    assert (tpot_ms["mean"], tpot_ms["p99"], tpot_ms.get("min")) == (1.017804, 1.037686, None)


def test_an_inferred_token_rate_is_no_count_of_tokens():
    assert parse_logs(SUMMARY + "Completed tokens per second (inferred): 6796.5").result.tokens_per_s is None
