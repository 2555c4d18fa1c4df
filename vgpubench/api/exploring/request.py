"""What `explore` is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vgpubench.analysis.advice import BOUND_KEYS
from vgpubench.api.exploring.plan import was_last_explored
from vgpubench.api.selection import Request
from vgpubench.errors import InputError
from vgpubench.spec.fields import Section, choose, nearest
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.parsing import parse_keys
from vgpubench.spec.points import points_of
from vgpubench.spec.workload import AnyWorkload, Workload, all_modes

_MODES = ("offline", "server")
"""Those whose result is a throughput of independent tenants."""
_SERVER_KEYS = (*BOUND_KEYS.values(), "latency_percentile")


@dataclass(frozen=True)
class ExploreRequest:
    """The arguments of `explore`. None stands for one that was not given."""

    workload_keys: Mapping[str, Any] = field(default_factory=dict)
    """The model and its options, as a scenario's workload spells them, but without the mode."""
    mode: str | None = None
    budget_s: float | None = None
    until: str | float | None = None
    ruleset: str | None = None
    gpu: str | None = None
    platform: str | None = None
    resume: bool = False
    results_folder: Path | None = None
    output: Path | None = None
    """Where the recommended scenario goes."""
    parallel: int | None = None

    def workload(self) -> Workload:
        """Raises `InputError` unless the keys describe one workload in one mode."""
        if "model" not in self.workload_keys:
            raise InputError("Name a model, as in --model resnet50 or --model ranker.onnx, or give --resume.")
        if "modes" in self.workload_keys:
            raise InputError("An exploration has one mode. Give it with --mode.")
        workload = _parse_workload({**self.workload_keys, "modes": self._chosen_mode()})
        points = points_of([workload])
        if len(points) > 1:
            raise InputError(f"An exploration has one workload. Give one value for {', '.join(points[0].swept)}.")
        return workload

    def refuse_changes(self) -> None:
        """A resumed exploration keeps what it is about, or unlike measurements would be compared."""
        given = {"mode": self.mode, "until": self.until, "ruleset": self.ruleset, "gpu": self.gpu}
        given |= {"platform": self.platform, **self.workload_keys}
        changed = [name for name, value in given.items() if value is not None]
        if changed:
            raise InputError(f"A resumed exploration keeps its settings. Leave out {', '.join(changed)}, or --resume.")

    def _chosen_mode(self) -> str:
        """Without `--mode`, a bound asks for Server."""
        bounds = [key for key in _SERVER_KEYS if key in self.workload_keys]
        if self.mode is None:
            return "server" if bounds else "offline"
        mode = _explorable_mode(self.mode)
        if bounds and mode == "offline":
            raise InputError(f"Offline mode has no bound. Leave out {bounds[0]}, or --mode.")
        return mode


def resumed_by_run(request: Request) -> ExploreRequest | None:
    """The request that a plain `run --resume` stands for, if the campaign's latest run is an exploration."""
    is_plain = request.resume and not request.names and not request.everything and not request.accuracy_only
    if not is_plain or not was_last_explored(request.results_folder):
        return None
    if request.overrides != Overrides():
        raise InputError("A resumed exploration keeps its settings. It takes only --budget and --parallel.")
    return ExploreRequest(
        budget_s=request.budget_s, resume=True, results_folder=request.results_folder, parallel=request.parallel
    )


def _explorable_mode(text: str) -> str:
    try:
        mode = choose(text, all_modes())
    except ValueError as error:
        raise InputError(f"--mode: {text!r} is not known. {nearest(text, _MODES)}") from error
    if mode in _MODES:
        return mode
    problem = f"--mode: `explore` ranks layouts by their throughput, so it takes offline or server, not {mode}."
    if mode in ("isolation", "single-stream"):
        problem += f" Explore first, then give the recommended scenario to `vgpubench run FILE --mode {mode}`."
    raise InputError(problem)


class _OneWorkload(Section):
    workload: AnyWorkload


def _parse_workload(keys: Mapping[str, Any]) -> Workload:
    """A workload of whichever kind its keys tell. Problems are worded as for a scenario's."""
    try:
        return parse_keys(_OneWorkload, {"workload": dict(keys)}).workload
    except InputError as error:
        problems = [problem.removeprefix("workload: ") for problem in str(error).splitlines()]
        if any(problem.endswith("this is not for llm.") for problem in problems):
            problems.append("A language model's bounds are `ttft_ms` and `tpot_ms`, at the ruleset's percentile.")
        raise InputError("\n".join(problems)) from error
