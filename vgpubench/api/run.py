"""`vgpubench.run`: from a program's arguments to a request."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from vgpubench.api.arguments import AnyPath, checking_arguments, expanded_path
from vgpubench.api.exploring.request import resumed_by_run
from vgpubench.api.exploring.session import explore_request
from vgpubench.api.results import CampaignResults
from vgpubench.api.running import run_request
from vgpubench.api.selection import Request, kinds_flagged
from vgpubench.errors import InputError, translating_os_errors
from vgpubench.progress import Progress
from vgpubench.spec.files import load_lab
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.parsing import parse_keys
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.stopping import parse_budget_s

ScenarioLike = AnyPath | Mapping[str, Any]
"""A scenario's name, the path of its file, or the keys that such a file would hold."""


@translating_os_errors()
@checking_arguments
def run(
    scenarios: ScenarioLike | Iterable[ScenarioLike] | None = None,
    *,
    lab: AnyPath | None = None,
    results: AnyPath | None = None,
    ruleset: str | None = None,
    repeats: int | None = None,
    until: str | float | None = None,
    budget: str | timedelta | None = None,
    models: AnyPath | Iterable[AnyPath] = (),
    modes: str | Iterable[str] = (),
    providers: str | Iterable[str] = (),
    gpu: str | None = None,
    resume: bool = False,
    accuracy_only: bool = False,
    training: bool = False,
    llm: bool = False,
    progress: bool = False,
    latency_bound_ms: float | None = None,
    latency_percentile: float | None = None,
    parallel: int | None = None,
) -> CampaignResults:
    """Provision and measure scenarios, as `vgpubench run` does, and return the campaign.

    Without `scenarios` it runs all that the lab can host, or with `resume`, those that the campaign has begun. The
    other arguments are the command's flags. Nothing is printed unless `progress` is set.

    A scenario that fails does not stop the others: the campaign's `problems` say what has no result, and why.
    Raises `InputError` if a file or an argument is wrong, and `VgpubenchError` if nothing can be run.
    """
    overrides = Overrides(
        ruleset=ruleset,
        repeats=repeats,
        models=_as_tuple(models),
        modes=_as_tuple(modes),
        gpu=gpu,
        providers=_as_tuple(providers),
        until=until,
        latency_bound_ms=latency_bound_ms,
        latency_percentile=latency_percentile,
    )
    request = Request(
        names=_named_scenarios(scenarios),
        everything=scenarios is None and not resume,
        overrides=overrides,
        resume=resume,
        results_folder=None if results is None else expanded_path(results),
        accuracy_only=accuracy_only,
        added_kinds=kinds_flagged(training=training, llm=llm),
        budget_s=None if budget is None else parse_budget_s(budget),
        parallel=parallel,
    )
    lab_file = None if lab is None else expanded_path(lab)
    exploring = resumed_by_run(request)
    if exploring is not None:
        return explore_request(exploring, load_lab(lab_file), Progress(quiet=not progress)).campaign
    return run_request(request, load_lab(lab_file), Progress(quiet=not progress))


def _named_scenarios(scenarios: ScenarioLike | Iterable[ScenarioLike] | None) -> list[str | Path | Scenario]:
    if scenarios is None:
        return []
    given = [scenarios] if isinstance(scenarios, str | os.PathLike | Mapping) else list(scenarios)
    if not given:
        raise InputError("The list of scenarios is empty. Name one, or leave it out to run all that the lab can host.")
    named: list[str | Path | Scenario] = []
    for position, scenario in enumerate(given):
        if isinstance(scenario, Mapping):
            named.append(_parse_scenario(scenario, position))
        else:
            named.append(expanded_path(scenario))
    return named


def _parse_scenario(keys: Mapping[str, Any], position: int) -> Scenario:
    """The scenario with these keys. Each problem follows its name, or else its position in the list."""
    try:
        return parse_keys(Scenario, keys)
    except InputError as error:
        name = keys.get("name") or f"scenarios[{position}]"
        lines = [f"{name}: {problem}" for problem in str(error).splitlines()]
        raise InputError("\n".join(lines)) from error


def _as_tuple(names: AnyPath | Iterable[AnyPath]) -> tuple[str, ...]:
    if isinstance(names, str | os.PathLike):
        return (os.fspath(names),)
    return tuple(os.fspath(name) for name in names)
