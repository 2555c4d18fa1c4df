"""What `run --dry-run` says."""

from vgpubench.api.selection import Selection
from vgpubench.kinds.inference.models.prepared import describe_inputs
from vgpubench.kinds.inference.providers import provider_of
from vgpubench.kinds.training.data import describe_course
from vgpubench.progress import duration
from vgpubench.spec.lab import Lab, uses_gpu


def describe_selection(selection: Selection, lab: Lab) -> list[str]:
    lines = ["This is a rehearsal: it serves on the CPU, and gives no GPU result."] if lab.rehearsal else []
    for scenario, seconds in zip(selection.scenarios, selection.estimates_s, strict=False):
        work = "accuracy only" if selection.accuracy_only else f"{scenario.repeats} repeats"
        lines.append(f"{scenario.name}: {scenario.rules.name}, {work}, about {duration(seconds)}")
        on_gpu = uses_gpu(scenario, lab)
        for point in scenario.points:
            if scenario.trains:
                inputs = describe_course(point, lab.datasets, on_cpu=not on_gpu)
            else:
                inputs = describe_inputs(point, lab.datasets, provider_of(point, scenario, lab), on_gpu)
            lines.append(f"  {point.title}: {', '.join(point.workload.modes)}; {inputs}")
    if selection.drift:
        lines.append(f"{selection.drift.name} once more at the end, to expose drift.")
    total = duration(sum(selection.estimates_s))
    return [*lines, f"About {total} in all, searches and tuning included, first installs not."]
