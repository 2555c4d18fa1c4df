"""The cost of virtualization, as the summary shows it."""

from collections import defaultdict
from dataclasses import dataclass

from vgpubench.analysis import verdicts
from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.result import Result
from vgpubench.report import figures, wording
from vgpubench.report.blocks import Paragraph, Table, table_of_results
from vgpubench.report.wording import joined

_INCLUDES_MIG = "A slice in a VM is compared with the whole GPU on bare metal, so the figure includes the cost of MIG."


@dataclass(frozen=True)
class Virtualization:
    """Each result in VMs against the same layout on bare metal."""

    table: Table
    remark: str
    """What else may explain the differences, or why the table has no rows."""

    @property
    def blocks(self) -> list[Table | Paragraph]:
        if not self.table.rows:
            return [Paragraph(self.remark)]
        return [self.table, Paragraph(self.remark, "note")] if self.remark else [self.table]


def virtualization_of(analysis: Analysis) -> Virtualization:
    rows = []
    pairs_by_remark = defaultdict(list)
    for group in analysis.groups:
        for compared in group.compared:
            result = compared.result
            comparison = compared.effects.virtualization
            if comparison is None and _is_one_slice_in_a_vm(result):
                comparison = compared.effects.bare_metal
            if comparison is None or comparison.ratio is None or not result.fits:
                continue
            unit = f"{wording.quantity(result)} {wording.per_gpu(result, comparison.baseline)}".rstrip()
            row = (
                group.title,
                wording.layout_title(result),
                f"{figures.change(comparison.ratio)} {unit}",
                figures.change_interval(comparison.ratio),
                wording.decision(comparison),
                wording.name_in_group(result),
            )
            rows.append((result, row))
            remarks = verdicts.remarks_on(result, comparison)
            if compared.effects.virtualization is None:
                remarks.insert(0, _INCLUDES_MIG)
            for remark in remarks:
                pairs_by_remark[remark].append(f"{wording.name_in_group(result)} with {group.title}")
    headings = ("Workload", "Layout", "VMs against bare metal", "95% interval", "Decision", "Scenario")
    table = table_of_results(headings, rows, text_columns=2)
    if not rows:
        return Virtualization(table, "Not measured. It needs one layout both in VMs and on bare metal.")
    sentences = []
    for remark, pairs in sorted(pairs_by_remark.items(), key=lambda item: len(item[1]), reverse=True):
        sentences.append(remark if len(pairs) == len(rows) else f"For {joined(pairs)}: {remark}")
    return Virtualization(table, " ".join(sentences))


def _is_one_slice_in_a_vm(result: Result) -> bool:
    """Whether it has all of a GPU as one MIG slice, which is the nearest to bare metal that it comes."""
    allocation = result.allocation
    return allocation.platform.uses_vms and allocation.is_unsplit and allocation.is_mig
