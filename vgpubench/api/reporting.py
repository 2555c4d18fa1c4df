"""From a campaign folder to a report."""

from dataclasses import replace
from pathlib import Path

from vgpubench.analysis.result import Analysis, analyse
from vgpubench.errors import VgpubenchError
from vgpubench.report.formats import pick_format, render
from vgpubench.store.campaign import Campaign, Contents, write_atomically
from vgpubench.store.telemetry import read_telemetry

REPORT_FILE = "report.html"


def analyse_campaign(campaign: Campaign, baseline: str | None = None, contents: Contents | None = None) -> Analysis:
    """`contents` saves reading the records again."""
    contents = contents or campaign.read()
    return replace(
        analyse(contents.measurements, baseline, contents.damaged),
        telemetry=lambda record: read_telemetry(campaign.folder_of(record) / (record.jobs[0].folder or "")),
    )


def write_report(analysis: Analysis, output: Path, format: str | None = None) -> None:
    write_output(output, render(analysis, pick_format(format, output)))


def write_output(output: Path, data: bytes) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.is_symlink() or (output.exists() and not output.is_file()):  # such as /dev/stdout
            output.write_bytes(data)
        else:
            write_atomically(output, data)
    except OSError as error:
        raise VgpubenchError(f"Cannot write {output}: {error.strerror}.") from error
