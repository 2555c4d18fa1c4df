"""What `run --dry-run` says."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from vgpubench.api.selection import Request, Selection, select
from vgpubench.campaign.lanes import Slot, length_s, most_at_once
from vgpubench.campaign.rounds import Rounds
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress, duration
from vgpubench.schema.records import MAX_ROUNDS
from vgpubench.spec.lab import Lab
from vgpubench.wording import printable


def preview(request: Request, lab: Lab, progress: Progress) -> list[str]:
    """The scenarios that would run, with their workloads, their rounds and rough times."""
    with open_platforms(lab, progress) as platforms:
        selection = select(request, lab, platforms, progress, lists_skipped=True)
    kinds = open_kinds(lab, progress)
    lines = []
    if lab.rehearsal:
        lines.append("This is a rehearsal: it serves on the CPU, and gives no GPU result.")
    turns = selection.rounds.planned
    timetables = _timetables(selection)
    lanes = max(map(most_at_once, timetables.values()), default=1)
    for scenario in selection.scenarios:
        work = "accuracy only" if selection.accuracy_only else f"{scenario.repeats} repeats"
        estimate_s = sum(turn.estimate_s for turn in turns if turn.scenario == scenario.name)
        lines.append(f"{scenario.name}: {scenario.rules.name}, {work}, about {duration(estimate_s)}")
        if scenario.sharing is not None:
            lines.append(f"  {scenario.layout}")
        lines += [f"  {line}" for line in kinds[scenario.kind].describe(scenario)]
        lines += [f"  {printable(line)}" for line in kinds[scenario.kind].check(scenario)]
    if len(selection.scenarios) > 1 and not selection.accuracy_only:
        lines += _lanes_lines(timetables) if lanes > 1 else _rounds_lines(selection.rounds)
        lines += _two_passes_lines(selection.rounds, has_lanes=lanes > 1)
    if selection.drift is not None:
        lines.append(f"{selection.drift.name} once more at the end, to expose drift.")
    if lanes > 1:
        serial = duration(sum(turn.estimate_s for turn in turns) + selection.drift_check_s)
        lines.append(f"Up to {lanes} scenarios run side by side. One after another they would take about {serial}.")
    elif selection.parallel not in (None, 1) and len(selection.scenarios) > 1:
        lines.append("The lab has room for only one of these scenarios at a time, so --parallel changes nothing.")
    total = duration(sum(map(length_s, timetables.values())) + selection.drift_check_s)
    lines.append(f"About {total} in all, searches and tuning included, first installs not.")
    if not selection.accuracy_only and any(scenario.until for scenario in selection.scenarios):
        lines.append(_added_rounds_line(selection))
    return lines


def _timetables(selection: Selection) -> dict[int, list[Slot]]:
    """By the number of each planned round."""
    timetables = {}
    for position, (number, turns) in enumerate(selection.rounds.by_round().items()):
        timetables[number] = selection.lanes.timetable(turns, selection.rounds_before + position)
    return timetables


def _rounds_lines(rounds: Rounds) -> list[str]:
    """The order of each round, and what changing between the layouts costs."""
    lines = []
    for number, turns in rounds.by_round().items():
        lines.append(f"Round {number}: {', '.join(turn.scenario for turn in turns)}")
    changes_s = rounds.layout_changes_s()
    if changes_s:
        lines.append(f"Layout changes: {len(changes_s)}, about {duration(sum(changes_s))} in all.")
    return lines


def _lanes_lines(timetables: Mapping[int, Sequence[Slot]]) -> list[str]:
    """Each round's length, and the scenarios of each of its places in their order."""
    lines = []
    for number, slots in timetables.items():
        lines.append(f"Round {number}, about {duration(length_s(slots))}:")
        scenarios_by_place = defaultdict(list)
        for slot in slots:
            scenarios_by_place[slot.place.name or "wherever its platform has room"].append(slot.turn.scenario)
        lines += [f"  {place}: {', '.join(names)}" for place, names in sorted(scenarios_by_place.items())]
    return lines


def _two_passes_lines(rounds: Rounds, has_lanes: bool) -> list[str]:
    if not rounds.are_two_passes or rounds.count != 2:
        return []
    changes = "Layout changes" if has_lanes else "They"
    return [f"{changes} are costly beside the repeats, so the repeats are made in two rounds, one in each order."]


def _added_rounds_line(selection: Selection) -> str:
    names = [scenario.name for scenario in selection.scenarios]
    turns = selection.rounds.added(selection.rounds.count + 1, names)
    round_s = length_s(selection.lanes.timetable(turns, rotation=0))
    if selection.budget_s is None:
        limit = f"{MAX_ROUNDS} rounds are made"
    else:
        limit = f"the budget of {duration(selection.budget_s)} is spent"
    return f"Then rounds of up to {duration(round_s)} are added, until every comparison is decided or {limit}."
