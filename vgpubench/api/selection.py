"""Decides which scenarios a `run` measures."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vgpubench.campaign import ledger
from vgpubench.campaign.schedule import drift_baseline, drift_estimate_s, estimates_s, in_order
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.kinds.inference.keys import providers_of
from vgpubench.platforms.registry import Platforms
from vgpubench.progress import Progress
from vgpubench.schema.records import Measurement
from vgpubench.spec.files import all_scenarios, load_scenario
from vgpubench.spec.overrides import NotApplicable, Overrides
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign


@dataclass(frozen=True)
class Request:
    names: Sequence[str] = ()
    everything: bool = False
    overrides: Overrides = field(default_factory=Overrides)
    resume: bool = False
    results: Path | None = None
    accuracy_only: bool = False
    training: bool = False
    """Whether `everything` includes the training scenarios."""


@dataclass(frozen=True)
class Selection:
    scenarios: tuple[Scenario, ...]
    overrides: Overrides
    results: Path | None
    continues: dict[str, str]
    """By scenario name, the earlier run whose repeats count towards it."""
    whole_lab: bool
    drift: Scenario | None
    accuracy_only: bool

    @property
    def estimates_s(self) -> list[float]:
        """For each scenario, then for the drift check."""
        if self.accuracy_only:
            return list(map(drift_estimate_s, self.scenarios))
        return estimates_s(self.scenarios) + ([drift_estimate_s(self.drift)] if self.drift else [])


def select(request: Request, platforms: Platforms) -> Selection:
    if request.everything == bool(request.names) and (request.names or not request.resume):
        raise InputError("Name the scenarios to run, or give --all, but not both.")
    results, overrides, asked = request.results, request.overrides, {}
    history: Sequence[Measurement] = ()
    if request.accuracy_only:
        if request.resume:
            raise InputError("--accuracy-only repeats nothing finished, so leave out --resume.")
        campaign = Campaign.existing(results)
        results, history = campaign.folder, campaign.read().measurements
    elif request.resume:
        campaign = Campaign.existing(results)
        contents = campaign.read()
        results, runs, history = campaign.folder, contents.runs, contents.measurements
        asked = ledger.last_asked(runs)
        if not asked and not request.names and not request.everything:
            raise InputError("\n".join([*contents.damaged, f"{results} has no run to resume. Name the scenarios."]))
        overrides = overrides.falling_back_on(runs[-1].overrides if runs else {})
    if request.names or request.everything:
        found = all_scenarios() if request.everything else [load_scenario(n) for n in dict.fromkeys(request.names)]
    else:
        found, overrides = [Scenario.model_validate(before) for _, before in asked.values()], request.overrides
    if twice := [name for name, count in Counter(one.name for one in found).items() if count > 1]:
        raise InputError(f"Two scenarios are named {twice[0]!r}. Give each a name of its own.")
    if request.everything or request.accuracy_only:
        found = _of_the_kinds_asked(found, request, overrides, asked, platforms.progress)
    chosen, finished = [], []
    for scenario in found:
        try:
            scenario = overrides.apply(scenario)
        except NotApplicable as error:
            if request.names:
                raise
            platforms.progress.note(f"Skipped {error}")
            continue
        if request.accuracy_only and not request.names and all(m.scenario.name != scenario.name for m in history):
            continue
        if scenario.name in asked:
            ledger.refuse_changes(scenario, asked[scenario.name][1])
            providers = providers_of(scenario, platforms.lab)
            ledger.refuse_other_providers(history, asked[scenario.name][0], scenario.name, providers)
            if ledger.is_finished(history, asked[scenario.name][0], scenario):
                platforms.progress.note(f"{scenario.name} is already finished.")
                finished.append(scenario)
                continue
        try:
            reason = platforms.obstacle(scenario)
        except InputError as error:
            if request.names:
                raise
            platforms.progress.note(f"Skipped {error}")
            continue
        if reason is None:
            chosen.append(scenario)
        elif request.names:
            raise VgpubenchError(f"Cannot run {scenario.name}: {reason}.")
        else:
            platforms.progress.note(f"Skipped {scenario.name}: {reason}.")
    if not chosen and not finished:
        raise VgpubenchError("The lab can host none of the scenarios.")
    chosen = chosen if request.names else in_order(chosen)
    platforms_in_use = {scenario.platform for scenario in chosen}
    drift = drift_baseline([*(one for one in finished if one.platform in platforms_in_use), *chosen])
    continues = {name: run for name, (run, _) in asked.items()}
    return Selection(
        scenarios=tuple(chosen),
        overrides=overrides,
        results=results,
        continues=continues,
        whole_lab=not request.names,
        drift=None if request.accuracy_only else drift,
        accuracy_only=request.accuracy_only,
    )


def _of_the_kinds_asked(
    found: Sequence[Scenario], request: Request, overrides: Overrides, begun: Container[str], progress: Progress
) -> list[Scenario]:
    if overrides.ask_for_training:
        return [one for one in found if one.trains]
    left_out = [one.name for one in found if one.trains and not (request.training or one.name in begun)]
    if left_out and not request.accuracy_only:
        progress.note(f"Left out, as they are training: {', '.join(left_out)}. --training adds them.")
    return [one for one in found if one.name not in left_out and not (one.trains and request.accuracy_only)]
