"""`vgpubench.run`: from a program's arguments to a request."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vgpubench.api.results import CampaignResults
from vgpubench.api.running import run_request
from vgpubench.api.selection import Request
from vgpubench.errors import translating_os_errors
from vgpubench.progress import Progress
from vgpubench.spec.files import load_lab
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.parsing import parse_keys
from vgpubench.spec.scenario import Scenario

ScenarioLike = str | os.PathLike[str] | Mapping[str, Any]
"""A scenario's name, the path of its file, or the keys that such a file would hold."""


@translating_os_errors()
def run(
    scenarios: ScenarioLike | Iterable[ScenarioLike] | None = None,
    *,
    lab: str | os.PathLike[str] | None = None,
    results: str | os.PathLike[str] | None = None,
    ruleset: str | None = None,
    repeats: int | None = None,
    models: str | Iterable[str] = (),
    modes: str | Iterable[str] = (),
    providers: str | Iterable[str] = (),
    gpu: str | None = None,
    resume: bool = False,
    accuracy_only: bool = False,
    training: bool = False,
    progress: bool = False,
) -> CampaignResults:
    """Provision and measure scenarios, as `vgpubench run` does, and return the campaign.

    Without `scenarios` it runs all that the lab can host, or with `resume`, those that the campaign has begun. The
    other arguments are the command's flags. Nothing is printed unless `progress` is set.

    A scenario that fails does not stop the others: the campaign's `problems` say what has no result, and why.
    Raises `InputError` if a file or an argument is wrong, and `VgpubenchError` if nothing can be run.
    """
    request = Request(
        names=_named_scenarios(scenarios),
        everything=scenarios is None and not resume,
        overrides=Overrides(ruleset, repeats, _as_tuple(models), _as_tuple(modes), gpu, _as_tuple(providers)),
        resume=resume,
        results_folder=None if results is None else Path(results),
        accuracy_only=accuracy_only,
        training=training,
    )
    return run_request(request, load_lab(None if lab is None else Path(lab)), Progress(quiet=not progress))


def _named_scenarios(scenarios: ScenarioLike | Iterable[ScenarioLike] | None) -> list[str | Path | Scenario]:
    if scenarios is None:
        return []
    given = [scenarios] if isinstance(scenarios, str | os.PathLike | Mapping) else scenarios
    named: list[str | Path | Scenario] = []
    for scenario in given:
        if isinstance(scenario, Mapping):
            named.append(parse_keys(Scenario, scenario))
        else:
            named.append(os.fspath(scenario))
    return named


def _as_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
