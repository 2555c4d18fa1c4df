"""The metrics and bounds of a kind of work that the package has never heard of."""

import io
import json

import openpyxl
import pypdf
import pytest

import vgpubench
from tests.support.product import csv_rows
from tests.support.records import measurement, repeats, store
from vgpubench.report.columns import COLUMNS
from vgpubench.schema.records import Bound, JobRecord, Metric, NamedMetric, WorkloadInfo
from vgpubench.store.campaign import Campaign

FURTHER_CELLS = {
    "pages_per_s": 50,
    "idle_share": 0.25,
    "longest_wait_ms": 40,
    "printing_ratio": 10,
    "page_time_p95_ms": 80,
    "page_time_p95_bound_ms": 100,
}


def printing_job(tenant, size):
    def metric(name, unit, better, value, combine):
        return NamedMetric(name=name, unit=unit, better=better, value=value, combine=combine)

    return JobRecord(
        kind="printing",
        tenants=(tenant,),
        workload=WorkloadInfo(model="novel"),
        metric=Metric(name="books per second", unit="books/s", better="higher", value=size),
        metrics={
            "pages_per_s": metric("Pages", "pages/s", "higher", size, "sum"),
            "idle_share": metric("Idle", "share", "lower", size / 100, "mean"),
            "longest_wait_ms": metric("Longest wait", "ms", "lower", size, "worst"),
            "ratio": metric("Compression", "", "higher", size, "worst"),  # a fixed column has this name
        },
        bounds=(Bound(name="page time", percentile=95, limit_ms=100, measured_ms=2 * size),),
    )


@pytest.fixture
def campaign():
    """An inference result, and then two repeats of the unknown kind on two tenants."""
    records = repeats("whole", [100])
    for first, second in [(10, 20), (30, 40)]:
        record = measurement("halves", [first, second], profiles=["3g.40gb"] * 2)
        jobs = (printing_job("tenant1", first), printing_job("tenant2", second))
        records.append(record.model_copy(update={"mode": "printing", "jobs": jobs}))
    return vgpubench.load(store(Campaign.for_writing(None), records).folder)


def test_each_is_combined_by_its_own_rule_and_is_empty_for_other_kinds(campaign):
    inference, printing = campaign.rows

    assert {column: getattr(printing, column) for column in FURTHER_CELLS} == pytest.approx(FURTHER_CELLS)
    assert inference.further == dict.fromkeys(FURTHER_CELLS)
    assert printing.ratio is None


def test_they_follow_the_fixed_columns_in_csv_json_and_excel(campaign):
    headings, _, cells = openpyxl.load_workbook(io.BytesIO(campaign.render("xlsx")))["Results"].values
    in_excel = dict(zip(headings, cells, strict=True))
    in_json = json.loads(campaign.render("json"))["rows"][1]
    in_csv = csv_rows()[1]

    assert list(in_csv) == list(in_excel) == [*COLUMNS, *FURTHER_CELLS]
    for row in (in_csv, in_json, in_excel):
        assert {column: float(row[column]) for column in FURTHER_CELLS} == pytest.approx(FURTHER_CELLS)


@pytest.mark.parametrize("format", ["table", "md", "html", "pdf"])
def test_documents_show_them_with_their_names_and_units(campaign, format):
    report = campaign.render(format)
    if format == "pdf":
        text = " ".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(report)).pages)
    else:
        text = report.decode()

    words = " ".join(text.split())
    for expected in ("Longest wait", "40.0 ms", "50.0 pages/s", "25.0%", "page time p95 bound"):
        assert expected in words
