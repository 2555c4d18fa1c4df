"""What the command line changes in a scenario."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import ValidationError

from vgpubench.errors import InputError
from vgpubench.gpus.boards import BOARDS, Board
from vgpubench.gpus.profiles import ProfileError, on_any_board, on_other_board, parse_profile
from vgpubench.schema.providers import PROVIDERS
from vgpubench.spec.fields import choose
from vgpubench.spec.rulesets import RULESETS
from vgpubench.spec.scenario import GPU_NAMES, MAX_REPEATS, Scenario, catalogue_name
from vgpubench.spec.workload import all_models, all_modes, file_key, model_aliases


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

    def falling_back_on(self, earlier: Mapping[str, Any]) -> "Overrides":
        """These, with an earlier run's for the flags that are not given."""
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
        return [_chosen("--mode", mode, all_modes()) for mode in _split(self.modes)]

    def apply(self, scenario: Scenario) -> Scenario:
        """The scenario as these flags change it. Raises `NotApplicable` if that is no valid scenario."""
        keys = scenario.resolved()
        if self.ruleset is not None:
            keys["ruleset"] = _chosen("--ruleset", self.ruleset, RULESETS)
        if self.repeats is not None:
            if not 1 <= self.repeats <= MAX_REPEATS:
                raise InputError(f"--repeats must be from 1 to {MAX_REPEATS}, not {self.repeats}.")
            keys["repeats"] = self.repeats
        if self.models:
            keys["workloads"] = self._workloads(scenario, keys["workloads"])
        if self.modes:
            keys["workloads"] = _with_key(keys["workloads"], "modes", self.chosen_modes)
        if self.providers and "provider" in scenario.workloads[0].SWEEP_KEYS:
            providers = [_chosen("--provider", name, PROVIDERS) for name in _split(self.providers)]
            keys["workloads"] = _with_key(keys["workloads"], "provider", list(dict.fromkeys(providers)))
        try:
            if self.gpu is not None:
                keys |= _on_board(scenario, keys["tenants"], board_named(self.gpu))
            return Scenario.model_validate(keys)
        except ProfileError as error:
            raise NotApplicable(f"{scenario.name}: {error}") from error
        except ValidationError as error:
            cause = error.errors()[0].get("ctx", {}).get("error", error)
            raise NotApplicable(f"{scenario.name}: {cause}") from error

    def _workloads(self, scenario: Scenario, workloads: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The file's workloads of the named models. A model that the file lacks is added."""
        in_file = [workload.model for workload in scenario.workloads]
        known = dict.fromkeys([*all_models(), *in_file])
        models = []
        for name in _split(self.models):
            is_file = file_key(name) is not None
            models.append(name if is_file else _chosen("--model", name, known, model_aliases()))
        if scenario.mixed and set(models) != set(in_file):
            raise NotApplicable(f"{scenario.name}: its tenants name their own models, so --model cannot.")

        chosen = []
        for model in dict.fromkeys(models):
            of_model = [workload for workload in workloads if workload["model"] == model]
            chosen += of_model or [{"model": model, "modes": workloads[0]["modes"]}]
        return chosen


def board_named(name: str) -> Board | None:
    """The board that `--gpu` names, or None for `auto`."""
    chosen = catalogue_name(_chosen("--gpu", name, GPU_NAMES))
    return BOARDS[chosen] if chosen else None


def _on_board(scenario: Scenario, tenants: list[dict[str, Any]], new: Board | None) -> dict[str, Any]:
    """The keys that change when a scenario moves to another board, or to whichever the machine has."""
    old = scenario.board or new
    if scenario.on_cpu or old is None:
        return {}
    moved = []
    for group in tenants:
        profile = parse_profile(group["profile"], old)
        profile = on_other_board(profile, old, new) if new else on_any_board(profile, old)
        moved.append(group | {"profile": profile.name})
    return {"gpu": new.name if new else None, "tenants": moved}


def _with_key(workloads: list[dict[str, Any]], key: str, value: object) -> list[dict[str, Any]]:
    """The workloads with one key changed. Those that differed only in that key become one."""
    changed = []
    for workload in workloads:
        with_value = workload | {key: value}
        if with_value not in changed:
            changed.append(with_value)
    return changed


def _split(values: Iterable[str]) -> list[str]:
    return [part for value in values for part in value.split(",")]


def _chosen(flag: str, text: str, choices: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    try:
        return choose(text, choices, aliases)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from error
