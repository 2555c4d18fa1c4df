import csv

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
