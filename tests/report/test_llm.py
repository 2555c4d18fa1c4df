"""What the reports make of a language model's records."""

from pathlib import Path

import pypdf
import pytest

from tests.support.product import csv_rows, vgpubench
from tests.support.records import analyse, compared_result, in_rounds, repeats, served, store
from vgpubench.kinds.reader import reader_of
from vgpubench.report import charts
from vgpubench.report.columns import rows_of
from vgpubench.store.campaign import Campaign

HALVES = ["3g.40gb"] * 2
SEVENTHS = ["1g.10gb"] * 7
REASON = "a 1g.10gb has 9.5 GB, and the weights and one sequence need 16.6 GB"


def three_rounds(name, total, *arguments, **options):
    return in_rounds([served(name, total + noise, *arguments, **options) for noise in (0, 7, -7)])


def test_the_columns_hold_the_worst_tails_the_sum_of_requests_and_tokens_per_joule():
    records = [served("two", 2560, HALVES, ttft_ms=ttft_ms, power_w=256) for ttft_ms in (900, 1200)]
    records += [served("two", 5120, HALVES, mode="offline", power_w=256), *repeats("bert", [512], power_w=256)]

    offline, server, bert = rows_of(analyse(records))

    assert (server.ttft_p99_ms, server.tpot_p99_ms, server.requests_per_s) == (1200, 40, 20)
    assert (offline.ttft_p99_ms, offline.tpot_p99_ms, offline.requests_per_s) == (None, None, 40)
    assert (server.tokens_per_joule, server.samples_per_joule) == (10, None)
    assert (bert.tokens_per_joule, bert.samples_per_joule) == (None, 2)
    assert (server.provider, server.user_tokens_per_s, server.tpot_p99_bound_ms) == ("vllm", 50, 100)


def test_results_under_another_bound_on_either_time_are_not_divided():
    records = [served("whole", 5000), served("two", 4000, HALVES, bounds_ms=(2000, 50))]

    assert "they differ in bound (p99 TTFT of 2000 ms and p99 TPOT of 50 ms" in compared_result("two", records).verdict


def test_progress_shows_both_tails_of_a_probe():
    (job,) = served("whole", 1280, percentile=90).jobs

    assert reader_of("llm").progress_text(job, "probe") == "p90 TTFT 720 ms and TPOT 32 ms at 10 requests/s"
    assert reader_of("llm").progress_text(job, "result") == "1280 tokens/s"


@pytest.mark.parametrize("mode", ["offline", "server"])
def test_a_layout_that_does_not_fit_is_a_result_with_its_reason(mode):
    records = three_rounds("whole", 5000, mode=mode) + three_rounds("two", 5001, HALVES, mode=mode)
    records += three_rounds("unequal", 4000, ["4g.40gb", "3g.40gb"], mode=mode)
    records.append(served("seven", 0, SEVENTHS, mode=mode, misfit=REASON))
    store(Campaign.for_writing(None), records)

    text = vgpubench("report").stdout
    row = csv_rows()[-1]

    (table_row,) = [line for line in text.splitlines() if line.startswith("seven")]
    assert "does not fit" in table_row
    assert row["verdict"].endswith(f"7 × 1g.10gb (seven) does not fit: {REASON}.")
    assert f"(whole); 7 × 1g.10gb (seven) does not fit: {REASON}." in text  # the ranking
    assert (row["value"], row["valid"], row["decision"], row["tied_for_best"]) == ("0", "true", "worse", "false")
    assert row["notes"] == f"does not fit: {REASON}"
    assert "cannot meet the latency bound" not in text
    assert "misses the bound" not in text


def test_nothing_is_divided_by_a_baseline_that_does_not_fit():
    records = [served("whole", 5000), served("seven", 0, SEVENTHS, misfit=REASON)]

    whole, seven = rows_of(analyse(records, baseline="seven"))

    assert (whole.ratio, seven.ratio) == (None, None)
    assert whole.verdict.endswith("is not compared with seven: seven does not fit.")
    assert REASON in whole.notes
    assert REASON in seven.verdict


def test_a_large_slice_beside_one_that_is_too_small_suffers_no_interference():
    records = [served("alone", 3000, ["4g.40gb"]), served("mixed", 0, ["4g.40gb", "1g.10gb"], misfit=REASON)]

    mixed = compared_result("mixed", records)

    assert (mixed.effects.interference, len(mixed.findings)) == ({}, 1)


def test_a_repeat_that_ran_is_not_averaged_with_one_that_did_not_fit():
    ran = served("whole", 5000, mode="offline")
    misfit_job = served("whole", 0, mode="offline", misfit=REASON).jobs[0]
    same_but_for_memory = ran.jobs[0].model_copy(update={"metric": misfit_job.metric, "checks": misfit_job.checks})

    rows = rows_of(analyse([ran.model_copy(update={"jobs": (same_but_for_memory,)}), ran]))

    assert [row.value for row in rows] == [0, 5000]


def test_a_report_is_written_when_nothing_fits():
    store(Campaign.for_writing(None), [served(name, 0, [name], misfit=REASON) for name in ("whole", "1g.10gb")])

    vgpubench("report", "--output", "report.html")

    assert f"the whole GPU (whole) does not fit: {REASON}." in Path("report.html").read_text()


def under_load():
    """Two GPUs, whose probes were made in no order of their load. The heaviest broke the first token's bound."""
    options = {"profiles": ["whole"] * 2, "gpus": 2}
    return [
        served("pair", 10240, purpose="probe", tpot_ms=80, ttft_ms=5000, **options),
        served("pair", 2560, purpose="probe", tpot_ms=20, **options),
        *[served("pair", 7680, tpot_ms=tpot_ms, **options) for tpot_ms in (25, 40, 50)],
    ]


def test_tokens_for_each_gpu_are_drawn_against_tokens_for_each_user():
    (group,) = analyse(under_load()).groups

    (chart,) = charts.tokens_against_user_speed(group)

    (line,) = chart.plot.rows
    assert (chart.plot.x_label, chart.plot.y_label) == ("tokens/s for each user", "tokens/s for each GPU")
    assert (line.strokes, line.hollow) == ([[(100, 1280), (50, 3840), (25, 5120)]], [(25, 5120)])


def test_each_bound_has_its_own_curve_against_load():
    (group,) = analyse(under_load()).groups

    plots = [chart.plot for chart in charts.latency_against_load(group)]

    assert [(plot.y_label, plot.level, plot.rows[0].strokes) for plot in plots] == [
        ("p99 TTFT, ms", 2000, [[(10, 900), (30, 900), (40, 5000)]]),
        ("p99 TPOT, ms", 100, [[(10, 20), (30, 40), (40, 80)]]),
    ]
    assert {plot.x_label for plot in plots} == {"requests/s sent to one tenant"}


def test_html_and_pdf_hold_the_chart_of_tokens():
    store(Campaign.for_writing(None), [*under_load(), served("seven", 0, SEVENTHS, misfit=REASON)])

    vgpubench("report", "--output", "report.html")
    vgpubench("report", "--output", "report.pdf")

    caption = "Throughput against the speed of one reply"
    assert caption in Path("report.html").read_text()
    assert any(caption in page.extract_text() for page in pypdf.PdfReader("report.pdf").pages)
