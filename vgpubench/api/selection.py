"""Decides which scenarios a `run` measures, and in which order."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vgpubench.api.skipping import Skipped
from vgpubench.campaign import schedule
from vgpubench.campaign.lanes import Lanes
from vgpubench.campaign.resuming import BegunScenario, begun_scenarios, rounds_made
from vgpubench.campaign.rounds import Rounds
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.places import Place, alone_on_their_hosts
from vgpubench.kinds.interface import Kind, open_kinds
from vgpubench.platforms.interface import Platform
from vgpubench.progress import Progress
from vgpubench.spec.files import all_scenarios, load_scenario
from vgpubench.spec.lab import Lab
from vgpubench.spec.overrides import NotApplicable, Overrides
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import workload_types
from vgpubench.store.campaign import Campaign

ADDED_BY_A_FLAG = ("training", "llm")
"""The kinds of work that `run` has a flag of the same name for."""


def kinds_flagged(**flags: bool) -> list[str]:
    """The kinds whose flags are set."""
    return [kind for kind in ADDED_BY_A_FLAG if flags[kind]]


@dataclass(frozen=True)
class Request:
    """What `run` was asked for."""

    names: Sequence[str | Path | Scenario] = ()
    """The scenarios that were named, by name or path, or given whole."""
    everything: bool = False
    overrides: Overrides = field(default_factory=Overrides)
    resume: bool = False
    results_folder: Path | None = None
    accuracy_only: bool = False
    added_kinds: Collection[str] = ()
    """The kinds of work that `everything` includes, although it leaves them out by default."""
    budget_s: float | None = None
    """How long after its start the run may still be in a round that `until` adds."""
    parallel: int | None = None
    """The most scenarios that may run at once. None leaves it to the lab, or to the run that is resumed."""


@dataclass(frozen=True)
class Selection:
    """What `run` will do."""

    scenarios: tuple[Scenario, ...]
    overrides: Overrides
    """The flags to store, with those of a resumed run."""
    results_folder: Path | None
    """The campaign's folder, or None for a new one."""
    begun: Mapping[str, BegunScenario]
    """By name, the scenarios whose earlier repeats count towards this run."""
    power_off_at_end: bool
    drift: Scenario | None
    """The baseline to measure once more at the end."""
    accuracy_only: bool
    rounds: Rounds
    drift_check_s: float
    """Roughly how long the drift check takes. 0 if there is none."""
    budget_s: float | None
    lanes: Lanes
    rounds_before: int
    """How many rounds the run that is resumed has made."""
    parallel: int | None


def select(
    request: Request, lab: Lab, platforms: Mapping[str, Platform], progress: Progress, lists_skipped: bool = False
) -> Selection:
    """Find the requested scenarios that the lab can host and that are not finished. Nothing is changed.

    The skipped scenarios take one line, unless `lists_skipped` asks for each one's name and whole reason.
    """
    _check_request(request)
    kinds = open_kinds(lab, progress)
    earlier = _read_earlier_work(request)
    candidates, overrides = _find_scenarios(request, earlier)
    skipped = Skipped()
    if request.everything or request.accuracy_only:
        candidates = _of_requested_kinds(candidates, request, overrides, earlier.begun, kinds, skipped)

    scenarios = list(_with_overrides(candidates, overrides, request, skipped))
    for scenario in scenarios:
        for warning in scenario.warnings:
            progress.warn(f"{scenario.name}: {warning}")
    adds_rounds = not request.accuracy_only and any(scenario.until for scenario in scenarios)
    if request.budget_s is not None and not adds_rounds:
        raise InputError("--budget limits the rounds that --until adds. Give --until too, as in --until 3%.")

    chosen = []
    finished = []
    repeats_made = {}
    for scenario in scenarios:
        kind = kinds[scenario.kind]
        if request.accuracy_only and not request.names and scenario.name not in earlier.measured:
            continue
        repeats_made[scenario.name] = _repeats_made(scenario, earlier.begun, kind)
        if repeats_made[scenario.name] >= scenario.repeats and not adds_rounds:
            finished.append(scenario)
        elif _can_be_hosted(scenario, platforms[scenario.platform], kind, request, skipped):
            chosen.append(scenario)
    if not chosen and not finished:
        raise VgpubenchError("\n".join([*skipped.in_full(), "The lab can host none of the scenarios."]))
    # A log gets the reasons whole, since a later --dry-run may find the lab changed.
    for line in skipped.in_full() if lists_skipped else skipped.in_one_line(briefly=progress.is_live):
        progress.note(line)
    if finished:
        verb = "is" if len(finished) == 1 else "are"
        progress.note(f"{', '.join(scenario.name for scenario in finished)} {verb} already finished.")

    if not request.names:
        chosen = schedule.in_order(chosen)
    if request.accuracy_only:
        rounds = schedule.scoring_round(chosen, kinds)
        drift = None
    else:
        rounds = schedule.measuring_rounds(chosen, kinds, repeats_made)
        drift = _drift_baseline(chosen, finished, kinds)
    parallel = request.parallel or earlier.parallel
    # Finished scenarios count too, so that a resumed run divides a computer as the first one did.
    platforms_in_use = {scenario.platform for scenario in chosen}
    beside_them = [scenario for scenario in finished if scenario.platform in platforms_in_use]
    places = _find_places([*chosen, *beside_them], platforms, parallel)
    needing_a_host = [scenario.name for scenario in chosen if kinds[scenario.kind].needs_whole_host(scenario)]
    places = alone_on_their_hosts(needing_a_host, places)
    return Selection(
        scenarios=tuple(chosen),
        overrides=request.overrides.falling_back_on(earlier.flags),
        results_folder=earlier.folder or request.results_folder,
        begun=earlier.begun,
        power_off_at_end=not request.names,
        drift=drift,
        accuracy_only=request.accuracy_only,
        rounds=rounds,
        drift_check_s=schedule.single_pass_s(drift, kinds[drift.kind]) if drift else 0,
        budget_s=request.budget_s,
        lanes=Lanes(places, rounds.work_s(), parallel),
        rounds_before=earlier.rounds,
        parallel=parallel,
    )


def _check_request(request: Request) -> None:
    has_both = request.everything and bool(request.names)
    has_neither = not request.everything and not request.names and not request.resume
    if has_both or has_neither:
        raise InputError("Name the scenarios to run, or give --all, but not both.")
    if request.accuracy_only and request.resume:
        raise InputError("--accuracy-only repeats nothing finished, so leave out --resume.")
    check_parallel(request.parallel)


def check_parallel(parallel: int | None) -> None:
    if parallel is not None and parallel < 1:
        raise InputError(f"--parallel is the most scenarios to run at once, so it cannot be {parallel}.")


def _find_places(
    scenarios: Sequence[Scenario], platforms: Mapping[str, Platform], parallel: int | None
) -> dict[str, Sequence[Place]]:
    """Each scenario's places, by its name."""
    by_platform = defaultdict(list)
    for scenario in scenarios:
        by_platform[scenario.platform].append(scenario)
    places: dict[str, Sequence[Place]] = {}
    for name, own in by_platform.items():
        places.update(platforms[name].places(own, parallel))
    return places


@dataclass(frozen=True)
class _EarlierWork:
    """What the campaign holds, if the request builds on it."""

    folder: Path | None = None
    measured: Collection[str] = ()
    """The names of the scenarios that have measurements."""
    begun: Mapping[str, BegunScenario] = field(default_factory=dict)
    flags: Mapping[str, Any] = field(default_factory=dict)
    """The overrides of the last run."""
    rounds: int = 0
    parallel: int | None = None


def _read_earlier_work(request: Request) -> _EarlierWork:
    if not request.resume and not request.accuracy_only:
        return _EarlierWork()
    campaign = Campaign.existing(request.results_folder)
    contents = campaign.read()
    if request.accuracy_only:
        measured = {measurement.scenario.name for measurement in contents.measurements}
        return _EarlierWork(campaign.folder, measured)

    begun = begun_scenarios(contents.runs, contents.measurements)
    if not begun and not request.names and not request.everything:
        problem = f"{campaign.folder} has no run to resume. Name the scenarios."
        raise InputError("\n".join([*contents.damaged, problem]))
    if not contents.runs:
        return _EarlierWork(campaign.folder, begun=begun)
    last_run = contents.runs[-1]
    rounds = rounds_made(contents.measurements)
    return _EarlierWork(
        campaign.folder, begun=begun, flags=last_run.overrides, rounds=rounds, parallel=last_run.parallel
    )


def _find_scenarios(request: Request, earlier: _EarlierWork) -> tuple[list[Scenario], Overrides]:
    """The scenarios that the request means, and the overrides that they still need."""
    overrides = request.overrides.falling_back_on(earlier.flags)
    if request.everything:
        scenarios = all_scenarios()
    elif request.names:
        scenarios = _load_named(request.names)
    else:  # these were stored with the earlier overrides applied
        scenarios = [Scenario.model_validate(begun.keys) for begun in earlier.begun.values()]
        overrides = request.overrides
    for name, count in Counter(scenario.name for scenario in scenarios).items():
        if count > 1:
            raise InputError(f"Two scenarios are named {name!r}. Give each a name of its own.")
    return scenarios, overrides


def _load_named(names: Sequence[str | Path | Scenario]) -> list[Scenario]:
    scenarios = []
    for position, name in enumerate(names):
        if name not in names[:position]:
            scenarios.append(name if isinstance(name, Scenario) else load_scenario(name))
    return scenarios


def _of_requested_kinds(
    scenarios: Sequence[Scenario],
    request: Request,
    overrides: Overrides,
    begun: Container[str],
    kinds: Mapping[str, Kind],
    skipped: Skipped,
) -> list[Scenario]:
    """Leave out the kinds of work that run only on request. A mode that only they have asks for them alone."""
    if request.accuracy_only:
        return [scenario for scenario in scenarios if kinds[scenario.kind].scores_accuracy]

    named_kinds = set()
    for mode in overrides.chosen_modes:
        with_the_mode = [each.KIND for each in workload_types() if mode in each.MODES]
        if not any(kinds[kind].in_run_all for kind in with_the_mode):
            named_kinds.update(with_the_mode)
    if named_kinds:
        return [scenario for scenario in scenarios if scenario.kind in named_kinds]

    kept = []
    for scenario in scenarios:
        if scenario.kind in request.added_kinds or scenario.name in begun or kinds[scenario.kind].in_run_all:
            kept.append(scenario)
        elif scenario.kind in ADDED_BY_A_FLAG:
            skipped.add(scenario.name, f"only with --{scenario.kind}")
        else:
            skipped.add(scenario.name, f"{scenario.kind} runs only when named")
    return kept


def _with_overrides(
    scenarios: Sequence[Scenario], overrides: Overrides, request: Request, skipped: Skipped
) -> Iterator[Scenario]:
    for scenario in scenarios:
        try:
            yield overrides.apply(scenario)
        except NotApplicable as problem:
            _skip_or_refuse(scenario, problem, request, skipped)


def _can_be_hosted(scenario: Scenario, platform: Platform, kind: Kind, request: Request, skipped: Skipped) -> bool:
    try:
        obstacle = platform.obstacle(scenario, kind.software(scenario))
    except InputError as problem:
        _skip_or_refuse(scenario, problem, request, skipped)
        return False
    if obstacle is None:
        return True
    if request.names:
        raise VgpubenchError(f"Cannot run {scenario.name}: {obstacle}.")
    skipped.add(scenario.name, obstacle)
    return False


def _skip_or_refuse(scenario: Scenario, problem: InputError, request: Request, skipped: Skipped) -> None:
    """A scenario with a problem is passed over, unless the request names it."""
    if request.names:
        raise problem
    skipped.add_problem(scenario.name, problem)


def _repeats_made(scenario: Scenario, begun: Mapping[str, BegunScenario], kind: Kind) -> int:
    """How many of its repeats an earlier run has made. Raises `InputError` if that run cannot be resumed."""
    if scenario.name not in begun:
        return 0
    earlier = begun[scenario.name]
    earlier.refuse_other_keys(scenario)
    kind.check_resume(scenario, earlier.results)
    return earlier.repeats_made(scenario)


def _drift_baseline(
    chosen: Sequence[Scenario], finished: Sequence[Scenario], kinds: Mapping[str, Kind]
) -> Scenario | None:
    """A baseline that was finished earlier will do, if its platform is in use."""
    platforms_in_use = {scenario.platform for scenario in chosen}
    candidates = []
    for scenario in [*finished, *chosen]:
        if scenario.platform in platforms_in_use and kinds[scenario.kind].checks_drift:
            candidates.append(scenario)
    return schedule.drift_baseline(candidates)
