"""From a campaign folder to an analysis, and from that to a report's file."""

from dataclasses import replace
from pathlib import Path

from vgpubench.analysis.allocation import PlatformFacts
from vgpubench.analysis.campaign import Analysis, Readings, analyse
from vgpubench.errors import VgpubenchError
from vgpubench.plugins import platform_names
from vgpubench.report.formats import pick_format, render
from vgpubench.schema.records import VIRTUAL_MACHINE, Measurement
from vgpubench.spec.platforms import keys_of
from vgpubench.store.campaign import Campaign, Contents, write_atomically
from vgpubench.store.telemetry import read_telemetry

REPORT_FILE = "report.html"
"""The report that a run keeps up to date in its campaign's folder."""


def analyse_campaign(campaign: Campaign, baseline: str | None = None, contents: Contents | None = None) -> Analysis:
    """Analyse a campaign's records. Pass its `contents` if they have been read already."""
    anchored = Campaign(campaign.folder.absolute())  # telemetry is read later, perhaps from another current folder

    def telemetry_of(measurement: Measurement) -> Readings:
        return read_telemetry(anchored.folder_of(measurement) / (measurement.jobs[0].folder or ""))

    contents = contents or campaign.read()
    analysis = analyse(contents.measurements, platform_facts(), baseline, contents.damaged)
    return replace(analysis, telemetry=telemetry_of, folder=str(anchored.folder))


def platform_facts() -> dict[str, PlatformFacts]:
    """What the analysis needs to know of each installed platform, by its name."""
    facts = {VIRTUAL_MACHINE: PlatformFacts(VIRTUAL_MACHINE, title="a virtual machine", uses_vms=True)}
    for name in platform_names():
        keys = keys_of(name)
        facts[name] = PlatformFacts(name, title=keys.title, uses_vms=keys.uses_vms, is_bare_metal=keys.is_bare_metal)
    return facts


def write_report(analysis: Analysis, output: Path, format: str | None = None) -> None:
    """Write a report, in the format of the file's suffix unless one is named."""
    write_output(output, render(analysis, pick_format(format, output), output.parent))


def write_output(output: Path, data: bytes) -> None:
    """Write a file that the user asked for, and make its folder if need be."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        is_special = output.is_symlink() or (output.exists() and not output.is_file())
        if is_special:  # such as /dev/stdout, which must not be replaced
            output.write_bytes(data)
        else:
            write_atomically(output, data)
    except OSError as error:
        raise VgpubenchError(f"Cannot write {output}: {error.strerror}.") from error
