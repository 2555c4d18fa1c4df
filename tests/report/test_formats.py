import json
from pathlib import Path

import openpyxl
import pypdf
import pytest

from tests.support.product import csv_rows, vgpubench
from tests.support.records import DISTURBED, repeats, store
from vgpubench.schema.base import Check
from vgpubench.store.campaign import Campaign

CRASHED = Check(name="completed", outcome="fail", detail="Triton ended")
HOSTILE = "=1+1<script>[bold](x)|$x^$"


@pytest.fixture(autouse=True)
def campaign():
    records = repeats("whole", [100, 102]) + repeats(HOSTILE, [90, 91], ["1g.10gb"] * 7)
    return store(Campaign.for_writing(None), records)


def test_csv_and_json_hold_the_same_rows():
    as_csv = csv_rows()[1]
    as_json = json.loads(vgpubench("report", "--format", "json").stdout)["rows"][1]

    assert float(as_csv["ratio"]) == pytest.approx(as_json["ratio"]) == pytest.approx(90.5 / 101)
    assert (as_csv["valid"], as_csv["tenants"], as_csv["gpu_share"], as_csv["p99_ms"]) == (
        "true",
        "7",
        "1",
        "",
    )
    assert len(as_json["per_tenant"]) == 7


def test_names_stay_text():
    vgpubench("report", "--output", "out/page.html")

    assert "<script>" not in Path("out/page.html").read_text()
    assert "=1+1&lt;script&gt;" in Path("out/page.html").read_text()
    assert csv_rows()[1]["scenario"] == f"'{HOSTILE}"
    assert HOSTILE in vgpubench("report").stdout


def test_pdf_markdown_and_excel_hold_the_verdict_and_keep_names_as_text():
    for suffix in ("pdf", "md", "XLSX"):
        vgpubench("report", "--output", f"out.{suffix}")

    assert f"({HOSTILE}) serves 10% less" in " ".join(pypdf.PdfReader("out.pdf").pages[0].extract_text().split())
    assert r"(=1+1&lt;script&gt;\[bold\](x)\|\$x^\$) serves 10% less" in Path("out.md").read_text()
    book = openpyxl.load_workbook(Path("out.XLSX").rename("out.xlsx"))
    assert (book["Results"]["A3"].value, book["Results"]["G3"].value) == (HOSTILE, pytest.approx(90.5))
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}


@pytest.mark.parametrize(
    ("totals", "mode", "status"),
    [
        ([90, 90.5, 91], "offline", 1),
        ([97, 97.2, 97.4], "offline", 0),
        ([70, 90, 112], "offline", 0),
        ([110, 111, 112], "offline", 0),
        ([110, 111, 112], "single-stream", 1),
    ],
)
def test_only_a_clear_regression_fails_the_comparison_of_two_campaigns(totals, mode, status):
    store(Campaign.for_writing(Path("before")), repeats("whole", [99.5, 100, 100.5], mode=mode, driver="535"))
    store(Campaign.for_writing(Path("after")), repeats("whole", totals, mode=mode))

    (row,) = csv_rows("--results", "after", "--against", "before", "--fail-below", "95", status=status)

    assert float(row["ratio"]) == pytest.approx(sum(totals) / 300)
    assert row["differences"] == "driver (570 against 535)"


def gate(earlier, later, status):
    """What `--fail-below` says of these records. Both campaigns also have a result that has not changed."""
    for name, records in (("before", earlier), ("after", later)):
        store(Campaign.for_writing(Path(name)), repeats("whole", [99, 101], model="resnet50") + records)
    return vgpubench("report", "--results", "after", "--against", "before", "--fail-below", "95", status=status).stderr


@pytest.mark.parametrize(
    ("purpose", "mode"), [("result", "server"), ("probe", "server"), ("tuning", "offline"), ("accuracy", "offline")]
)
def test_a_result_that_counted_and_now_fails_is_a_regression(purpose, mode):
    later = repeats("whole", [100], mode=mode, purpose=purpose, checks=[CRASHED])

    message = gate(repeats("whole", [99, 101], mode="server"), later, status=1)

    assert "whole, bert, server counted earlier, and now no measurement does: tenant1: Triton ended" in message


def test_a_failure_that_a_later_run_made_good_is_no_regression():
    failed = repeats("whole", [100], ruleset="screen", checks=[CRASHED])

    gate(repeats("whole", [99, 101]), failed + repeats("whole", [99, 101]), status=0)


def test_a_result_that_other_work_disturbed_is_only_warned_of():
    disturbed = repeats("whole", [50], checks=[DISTURBED])

    assert "not judged: For BERT in Offline mode" in gate(repeats("whole", [99, 101]), disturbed, status=0)


def test_a_result_that_was_left_out_is_only_warned_of():
    assert "whole, bert, offline was not measured again" in gate(repeats("whole", [99, 101]), [], status=0)


def test_an_unknown_format_is_refused():
    assert "give --format" in vgpubench("report", "--output", "out.docx", status=2).stderr
