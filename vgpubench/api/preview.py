"""What `run --dry-run` says."""

from vgpubench.api.selection import Request, select
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress, duration
from vgpubench.spec.lab import Lab


def preview(request: Request, lab: Lab, progress: Progress) -> list[str]:
    """The scenarios that would run, with their workloads and rough times."""
    with open_platforms(lab, progress) as platforms:
        selection = select(request, lab, platforms, progress)
    kinds = open_kinds(lab, progress)
    lines = []
    if lab.rehearsal:
        lines.append("This is a rehearsal: it serves on the CPU, and gives no GPU result.")
    for scenario, estimate_s in zip(selection.scenarios, selection.estimates_s, strict=False):
        work = "accuracy only" if selection.accuracy_only else f"{scenario.repeats} repeats"
        lines.append(f"{scenario.name}: {scenario.rules.name}, {work}, about {duration(estimate_s)}")
        lines += [f"  {line}" for line in kinds[scenario.kind].describe(scenario)]
    if selection.drift is not None:
        lines.append(f"{selection.drift.name} once more at the end, to expose drift.")
    total = duration(sum(selection.estimates_s))
    lines.append(f"About {total} in all, searches and tuning included, first installs not.")
    return lines
