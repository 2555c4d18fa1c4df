"""What the command line changes in a scenario."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vgpubench.errors import InputError
from vgpubench.gpus.boards import BOARDS, Board
from vgpubench.gpus.profiles import ProfileError, on_any_board, on_other_board, parse_profile
from vgpubench.schema.providers import PROVIDERS
from vgpubench.spec.fields import choose
from vgpubench.spec.parsing import parse_keys, validators_error
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.scenario import MAX_REPEATS, Scenario, catalogue_name
from vgpubench.spec.stopping import parse_tolerance
from vgpubench.spec.workload import all_models, all_modes, default_workload_type, file_key, model_aliases

_Keys = dict[str, Any]
"""A scenario or one of its sections, as `Scenario.resolved` gives it."""


class NotApplicable(InputError):
    """The overrides are well formed, but this scenario cannot take them."""


@dataclass(frozen=True)
class Overrides:
    """The flags that change a scenario. A list may also hold several names with commas between them."""

    ruleset: str | None = None
    repeats: int | None = None
    models: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    gpu: str | None = None
    providers: tuple[str, ...] = ()
    until: str | float | None = None
    latency_bound_ms: float | None = None
    latency_percentile: float | None = None

    def falling_back_on(self, earlier: Mapping[str, Any]) -> "Overrides":
        """These flags, with an earlier run's values for those that are not given. `earlier` comes from JSON."""
        flags: dict[str, Any] = {}
        for name, value in earlier.items():
            flags[name] = tuple(value) if isinstance(value, list) else value
        for name, value in asdict(self).items():
            if value not in (None, ()):
                flags[name] = value
        return Overrides(**flags)

    @property
    def chosen_modes(self) -> list[str]:
        """The modes that `--mode` names, in their own spelling."""
        return [_chosen("--mode", mode, all_modes()) for mode in _split_at_commas(self.modes)]

    def apply(self, scenario: Scenario) -> Scenario:
        """The scenario as these flags change it. Raises `NotApplicable` if that is no valid scenario."""
        keys = scenario.resolved()
        if self.ruleset is not None:
            keys["ruleset"] = _chosen("--ruleset", self.ruleset, RULESETS)
        if self.repeats is not None:
            if not 1 <= self.repeats <= MAX_REPEATS:
                raise InputError(f"--repeats must be from 1 to {MAX_REPEATS}, not {self.repeats}.")
            keys["repeats"] = self.repeats
        if self.until is not None:
            try:
                keys["until"] = f"{parse_tolerance(self.until):g}%"
            except ValueError as error:
                raise InputError(f"--until: {error}") from error
        keys["workloads"] = self._changed_workloads(scenario, keys["workloads"])
        try:
            if self.gpu is not None:
                keys |= _keys_on_board(scenario, keys["tenants"], board_named(self.gpu))
            return Scenario.model_validate(keys)
        except ProfileError as error:
            raise NotApplicable(f"{scenario.name}: {error}") from error
        except ValidationError as error:
            cause = validators_error(error.errors()[0]) or error
            raise NotApplicable(f"{scenario.name}: {cause}") from error

    def _changed_workloads(self, scenario: Scenario, workloads: list[_Keys]) -> list[_Keys]:
        """The scenario's workloads after the flags that name a workload's keys."""
        workload_type = type(scenario.workloads[0])
        names = _split_at_commas(self.models)
        if names and all(workload_type.names_a_source(name) for name in names) and not scenario.mixed:
            workloads = _from_sources(workloads, names)
        elif names:
            workloads = _of_models(workloads, self._chosen_models(scenario))
        if self.modes:
            workloads = _with_key(workloads, "modes", self.chosen_modes)
        takes_a_provider = "provider" in scenario.workloads[0].SWEEP_KEYS
        if self.providers and takes_a_provider:
            providers = [_chosen("--provider", name, PROVIDERS) for name in _split_at_commas(self.providers)]
            workloads = _with_key(workloads, "provider", list(dict.fromkeys(providers)))
        for key, value in self._latency_keys(scenario).items():
            workloads = _with_key(workloads, key, value)
        return workloads

    def _latency_keys(self, scenario: Scenario) -> _Keys:
        """The keys that `--latency-bound-ms` and `--latency-percentile` set, if the scenario's kind has them."""
        given = {"latency_bound_ms": self.latency_bound_ms, "latency_percentile": self.latency_percentile}
        keys = {key: value for key, value in given.items() if value is not None}
        default_type = default_workload_type()
        for key, value in keys.items():
            flag = f"--{key.replace('_', '-')}"
            try:
                parse_keys(default_type, {"model": default_type.MODELS[0], key: value})
            except InputError as error:
                raise InputError(str(error).replace(key, flag, 1)) from error
            if key not in type(scenario.workloads[0]).model_fields:
                raise NotApplicable(f"{scenario.name}: {flag} is not for {scenario.kind}.")
        return keys

    def _chosen_models(self, scenario: Scenario) -> list[str]:
        """The models that `--model` names, each once: built-in ones, the scenario's own, files or hub names."""
        in_scenario = [workload.model for workload in scenario.workloads]
        known = dict.fromkeys([*all_models(), *in_scenario])
        models = []
        for name in _split_at_commas(self.models):
            names_own_model = name not in known and default_workload_type().claims({"model": name}, Path.cwd())
            if names_own_model or file_key(name) is not None:
                models.append(name)
            else:
                models.append(_chosen("--model", name, known, model_aliases()))
        if scenario.mixed and set(models) != set(in_scenario):
            raise NotApplicable(f"{scenario.name}: its tenants name their own models, so --model cannot.")
        return list(dict.fromkeys(models))


def board_named(name: str) -> Board | None:
    """The board that `--gpu` names, or None for `auto`."""
    try:
        chosen = catalogue_name(name)
    except ValueError as error:
        raise InputError(f"--gpu: {error}") from error
    return BOARDS[chosen] if chosen else None


def _keys_on_board(scenario: Scenario, tenants: list[_Keys], new: Board | None) -> _Keys:
    """The keys that change when a scenario moves to the board `new`, or with None to whichever the machine has."""
    old = scenario.board or new
    if scenario.on_cpu or old is None:
        return {}
    moved_tenants = []
    for group in tenants:
        profile = parse_profile(group["profile"], old)
        moved = on_any_board(profile, old) if new is None else on_other_board(profile, old, new)
        moved_tenants.append(group | {"profile": moved.name})
    return {"gpu": new.name if new else None, "tenants": moved_tenants}


def _of_models(workloads: list[_Keys], models: Iterable[str]) -> list[_Keys]:
    """The workloads of these models. A model that has none gets one, with the first workload's modes."""
    chosen = []
    for model in models:
        of_model = [workload for workload in workloads if workload["model"] == model]
        if of_model:
            chosen += of_model
        else:
            chosen.append({"model": model, "modes": workloads[0]["modes"]})
    return chosen


def _from_sources(workloads: list[_Keys], sources: Iterable[str]) -> list[_Keys]:
    """Each workload once for each of these hub names or paths, in place of its own model."""
    changed = []
    for source in dict.fromkeys(sources):
        changed += _with_key(_with_key(workloads, "source", None), "model", source)
    return changed


def _with_key(workloads: list[_Keys], key: str, value: object) -> list[_Keys]:
    """The workloads with one key changed. Those that differed only in that key become one."""
    changed = []
    for workload in workloads:
        with_value = workload | {key: value}
        if with_value not in changed:
            changed.append(with_value)
    return changed


def _split_at_commas(values: Iterable[str]) -> list[str]:
    names = []
    for value in values:
        names += value.split(",")
    return names


def _chosen(flag: str, text: str, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """The choice that a flag's value spells. Raises `InputError` if there is none."""
    try:
        return choose(text, choices, aliases)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error
