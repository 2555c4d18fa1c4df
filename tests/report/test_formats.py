import io
import json
from functools import partial
from pathlib import Path

import openpyxl
import pypdf
import pytest
import typst

from tests.support.product import csv_rows, vgpubench
from tests.support.records import DISTURBED, analyse, repeats, store
from vgpubench.report.formats import render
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

    assert "1+1<script>" not in Path("out/page.html").read_text()
    assert "=1+1&lt;script&gt;" in Path("out/page.html").read_text()
    assert csv_rows()[1]["scenario"] == f"'{HOSTILE}"
    assert HOSTILE in vgpubench("report").stdout


def test_pdf_markdown_and_excel_hold_the_verdict_and_keep_names_as_text():
    for suffix in ("pdf", "md", "XLSX"):
        vgpubench("report", "--output", f"out.{suffix}")

    first_page = " ".join(pypdf.PdfReader("out.pdf").pages[0].extract_text().split())
    assert "Keep the whole GPU. The split, 7 × 1g.10gb, gives 10% less throughput" in first_page
    assert HOSTILE in first_page
    assert "**Keep the whole GPU.** The split, 7 × 1g.10gb, gives 10% less" in Path("out.md").read_text()
    assert r"=1+1&lt;script&gt;\[bold\](x)\|\$x^\$" in Path("out.md").read_text()
    book = openpyxl.load_workbook(Path("out.XLSX").rename("out.xlsx"))
    assert (book["Results"]["A3"].value, book["Results"]["G3"].value) == (HOSTILE, pytest.approx(90.5))
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}


SCRIPTS = {
    "推理服务": "NotoSansCJK",
    "추론": "NotoSansCJK",
    "परीक्षण": "NotoSansDevanagari",
    "ทดสอบ": "NotoSansThai",
    "சோதனை": "NotoSansTamil",
    "Проверка": "NotoSans",
    "اختبار": "NotoSansArabic",
}


def test_the_pdf_has_a_glyph_for_every_character_in_any_script(monkeypatch):
    """Under PDF/A, Typst refuses a character that no font has. The computer's own fonts are left out."""
    monkeypatch.setattr(typst, "compile", partial(typst.compile, pdf_standards="a-2b", ignore_system_fonts=True))
    records = repeats("whole", [100, 102])
    for name in SCRIPTS:
        records += repeats(name, [90, 91], ["1g.10gb"] * 7)

    page = pypdf.PdfReader(io.BytesIO(render(analyse(records), "pdf"))).pages[0]

    fonts = " ".join(font["/BaseFont"] for font in page["/Resources"]["/Font"].values())
    assert [font for font in SCRIPTS.values() if font not in fonts] == []
    assert "推理服务" in page.extract_text()
    with pytest.raises(typst.TypstError, match="could not be displayed"):
        render(analyse(repeats("\U0010fffd", [100])), "pdf")


def test_typst_markup_in_a_name_stays_text():
    name = '#read("/x") *b* _c_ @d'

    page = pypdf.PdfReader(io.BytesIO(render(analyse(repeats(name, [100])), "pdf"))).pages[0]

    assert name in " ".join(page.extract_text().split())


def test_the_pdf_says_which_rows_a_chart_leaves_out_and_its_tables_have_them_all():
    records = [record for number in range(75) for record in repeats(f"s{number}x", [100 + number])]

    pages = pypdf.PdfReader(io.BytesIO(render(analyse(records), "pdf"))).pages

    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert "These are 49 to 72 of 75. The HTML report draws the rest." in text
    assert "s74x whole 174 samples/s" in text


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
