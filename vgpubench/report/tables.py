"""The report's tables."""

from collections import defaultdict
from collections.abc import Sequence

from vgpubench.analysis.effects import ranks_of
from vgpubench.analysis.hosts import host_details
from vgpubench.analysis.result import Analysis, Group, Line
from vgpubench.analysis.row import Row
from vgpubench.analysis.verdicts import title
from vgpubench.report.blocks import Table
from vgpubench.report.figures import MISSING, factor, interval, number, percent, ratio, scenario, value
from vgpubench.wording import listed


def results(group: Group, baseline: str | None) -> Table:
    def cells(line: Line) -> list[str]:
        row, effects = line.row, line.effects
        part = f", {row.share:.0%} of the GPU" if row.gpus and row.share and row.share < 1 else ""
        return [
            *(scenario(row), f"{row.layout}{part}" if row.share else MISSING, value(row), interval(row.estimate)),
            *(number(row.p99_ms), str(row.repeats), ratio(row, line.comparison) if baseline else MISSING),
            *(MISSING if baseline else ratio(row, one) for one in (effects.whole, effects.bare, effects.speedup)),
        ]

    whole = "÷ whole GPU" if any(line.row.record.hardware != "cpu" for line in group.lines) else "÷ whole"
    headings = ("Scenario", "Tenants", "Result", "95% interval", "p99 ms", "Repeats", "÷ baseline")
    return Table((*headings, whole, "÷ bare metal", "Speed-up"), list(map(cells, group.lines)), 2).trimmed()


def efficiency(rows: Sequence[Row]) -> Table:
    found = [(scenario(row), number(row.per_compute_slice), number(row.per_joule), percent(row.spread)) for row in rows]
    headings = ("Scenario", "Per compute slice", "Per joule", "Spread between equal tenants")
    return Table(headings, [cells for cells in found if set(cells[1:]) != {MISSING}], 1).trimmed()


def tenants(rows: Sequence[Row]) -> Table:
    """For scenarios whose tenants run different models."""
    found = [
        (scenario(row), t.name, t.profile, f"{number(t.value)} {row.unit}") for row in rows for t in row.per_tenant
    ]
    return Table(("Scenario", "Tenant", "Profile", "Result"), found, 3)


def training(lines: Sequence[Line]) -> Table:
    found = [
        (
            *(scenario(row), row.training.transport or MISSING, str(ranks_of(row)), factor(line.effects.efficiency)),
            *(percent(row.data_share), percent(row.communication_share), ratio(row, line.effects.virtualization)),
        )
        for line in lines
        if (row := line.row).training and row.estimate
    ]
    headings = ("Scenario", "Transport", "Ranks", "Efficiency", "Waiting for data", "Waiting for gradients")
    return Table((*headings, "VM ÷ bare metal"), found, 2).trimmed()


def accuracy(analysis: Analysis) -> Table:
    found = {
        (
            *(row.scenario, row.workload.title, title(row.mode) if row.record.origin else MISSING),
            *(row.workload.precision or MISSING, score.metric, f"{score.percent:.2f}%"),
            percent(score.percent / score.fp32_percent if score.fp32_percent else None),
        ): None
        for line in analysis.lines
        if (score := (row := line.row).accuracy)
    }
    return Table(("Scenario", "Model", "Mode", "Precision", "Measure", "Score", "Of FP32"), list(found), 5).trimmed()


def serving(analysis: Analysis) -> Table:
    found = {
        (row.scenario, row.workload.title, title(row.mode), tenant.profile, tenant.serving): None
        for row in (line.row for line in analysis.lines)
        for tenant in row.per_tenant
        if tenant.serving
    }
    return Table(("Scenario", "Model", "Mode", "Profile", "Served with"), list(found), 5)


def settings(analysis: Analysis) -> Table:
    """Each fact once, with the scenarios or models that it holds for, unless it holds for all."""
    rows = [line.row for line in analysis.lines]
    facts: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for name, found in _facts(row).items():
            if found:
                facts[name][found].append(row)
    workloads = _workloads_by_scenario(rows)
    table = []
    for name, values in facts.items():
        of_model = name in ("weights", "data")
        for position, (found, holders) in enumerate(values.items()):
            names = listed([row.model for row in holders] if of_model else _owners(holders, workloads), 4)
            table.append(("" if position else name, found, "all" if len(holders) == len(rows) else names))
    return Table(("Fact", "Value", "For"), table, 3)


def _workloads_by_scenario(rows: Sequence[Row]) -> dict[str, set[str]]:
    titles = defaultdict(set)
    for row in rows:
        titles[row.scenario].add(row.workload.title)
    return titles


def _owners(holders: Sequence[Row], workloads: dict[str, set[str]]) -> list[str]:
    """A scenario by its name if the fact holds for all its workloads, and otherwise with those that it holds for."""
    owners = []
    for name, titles in _workloads_by_scenario(holders).items():
        if titles == workloads[name]:
            owners.append(name)
        else:
            owners += [f"{name}: {title}" for title in sorted(titles)]
    return owners


def _facts(row: Row) -> dict[str, str | None]:
    record, device = row.record, row.tenants[0].device
    versions = {name: found for name, found in record.jobs[0].versions.items() if name not in ("triton", "torch")}
    conditions = {name: found for name, found in row.conditions.items() if name not in row.workload.sweep}
    return {
        "platform": row.platform,
        "host": None if record.origin else ", ".join(dict.fromkeys(tenant.host for tenant in row.tenants)),
        "device": device.name if device and device.name not in (conditions.get("card"), row.board_name) else None,
        **conditions,
        **host_details(record.tenants),
        "versions": ", ".join(f"{name} {found}" for name, found in versions.items()),
        "date": None if record.origin else f"{record.started:%Y-%m-%d}",
    }
