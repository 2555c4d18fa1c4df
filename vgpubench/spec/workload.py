"""The keys that every workload has. Each kind of work adds its own in a subclass."""

import contextlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from vgpubench.plugins import DEFAULT_KIND, kind_module, kind_names
from vgpubench.spec.fields import ONE_OR_MANY, Section, beside_the_file, checked_name, choose, distinct, one_of
from vgpubench.spec.model_names import name_of_file
from vgpubench.spec.parsing import Located

if TYPE_CHECKING:
    from vgpubench.spec.lab import Lab
    from vgpubench.spec.scenario import Scenario

T = TypeVar("T")

_NAMED_DATA = ("synthetic", "imagenet", "squad")
"""The values of `dataset` that are names. Any other is a path."""


@cache
def workload_types() -> tuple[type["Workload"], ...]:
    """The workload class of each kind of work."""
    return tuple(kind_module(name, "keys").WORKLOAD for name in kind_names())


def all_modes() -> list[str]:
    """The modes of all kinds, in the order in which they run."""
    modes: list[str] = []
    for workload_type in workload_types():
        modes += workload_type.MODES
    return list(dict.fromkeys(modes))


def all_models() -> list[str]:
    """The built-in models of all kinds."""
    models: list[str] = []
    for workload_type in workload_types():
        models += workload_type.MODELS
    return list(dict.fromkeys(models))


def model_aliases() -> dict[str, str]:
    """The other spellings of all kinds' built-in models."""
    aliases: dict[str, str] = {}
    for workload_type in workload_types():
        aliases |= workload_type.MODEL_ALIASES
    return aliases


def file_key(text: str) -> str | None:
    """The key under which a model file of this name belongs, or None if the text names no model file."""
    for workload_type in workload_types():
        for ending, key in workload_type.FILE_KEYS.items():
            if text.strip().lower().endswith(ending):
                return key
    return None


def own_model_name(name: str) -> str:
    """A name for the user's model, under which its results cannot pass for a built-in model's."""
    return checked_name(f"{name} file" if _plain_name(name) in all_models() else name)


def model_name(text: str, info: ValidationInfo) -> str:
    """A built-in model's own spelling, or the name of the user's model."""
    if file_key(text) is None:
        return _plain_name(text)
    file = Path(text.strip())
    return own_model_name(name_of_file(beside_the_file(file.parent, info) / file.name))


def _plain_name(text: str) -> str:
    try:
        return choose(text, all_models(), model_aliases())
    except ValueError:
        return checked_name(text)


def _mode(text: str) -> str:
    return choose(text, all_modes())


def _in_running_order(modes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(mode for mode in all_modes() if mode in modes)


def _dataset(text: str, info: ValidationInfo) -> str:
    if text.lower() in _NAMED_DATA:
        return text.lower()
    return str(beside_the_file(Path(text), info))


ModelName = Annotated[str, AfterValidator(model_name)]
Modes = Annotated[
    tuple[Annotated[str, AfterValidator(_mode)], ...],
    ONE_OR_MANY,
    Field(min_length=1),
    AfterValidator(_in_running_order),
]
Sweep = Annotated[tuple[T, ...], ONE_OR_MANY, Field(min_length=1), AfterValidator(distinct)]
"""One value fixes a setting, and several are each measured."""

# The values of keys that several kinds have.
BatchSize = Annotated[int, Field(ge=1, le=65_536)]
DatasetName = Annotated[str, Field(min_length=1), AfterValidator(_dataset)]
OnOrOff = Annotated[str, one_of(("on", "off"), {"true": "on", "yes": "on", "false": "off", "no": "off"})]
PrecisionName = Annotated[str, one_of(("fp32", "fp16", "int8", "bf16"))]


class Workload(Section):
    """A model, and the modes in which to measure it.

    Each kind of work has a subclass with its own keys, named `WORKLOAD` in its module `keys`.
    """

    KIND: ClassVar[str]
    """The kind's name."""
    MODES: ClassVar[tuple[str, ...]]
    """The kind's modes, in the order in which they run."""
    MODELS: ClassVar[tuple[str, ...]] = ()
    """Its built-in models."""
    MODEL_ALIASES: ClassVar[Mapping[str, str]] = {}
    """Its built-in models by their other spellings, which are in lower case and without separators."""
    FILE_KEYS: ClassVar[Mapping[str, str]] = {}
    """By a file's ending, the key under which such a model file belongs."""
    SWEEP_KEYS: ClassVar[tuple[str, ...]] = ()
    """The keys that take a `Sweep`. The last one changes fastest."""
    DISTRIBUTED: ClassVar[bool] = False
    """Whether one job can span several GPUs and tenants, which then exchange data."""

    model: ModelName
    """A built-in model, a model file, or a name for the file that another key gives."""
    modes: Modes

    @classmethod
    def recognises(cls, keys: Mapping[str, Any]) -> bool:
        """Whether a workload with these keys, as the user wrote them, is of this kind."""
        written = keys.get("modes")
        modes = written if isinstance(written, list | tuple) else [written]
        for mode in modes:
            with contextlib.suppress(ValueError):
                if _mode(str(mode)) in cls.MODES:
                    return True
        return False

    @classmethod
    def claims(cls, keys: Mapping[str, Any], folder: Path) -> bool:
        """Whether these keys name a model of the default kind that another kind would otherwise recognise.

        Only the default kind is asked. `folder` is where the keys' paths start from.
        """
        return False

    @classmethod
    def names_a_source(cls, model: str) -> bool:
        """Whether this `--model` is a hub name or a path that can take any such workload's place, with its keys."""
        return False

    @classmethod
    def check_scenario(cls, scenario: "Scenario") -> None:
        """Raise `Located` if the scenario's tenants cannot run its workloads, which are all of this kind."""

    @classmethod
    def forecast(cls, scenario: "Scenario", lab: "Lab") -> list[str]:
        """What `validate` can tell of a valid scenario's run, a line for each thing. It contacts no machine of the lab.

        Raises `InputError` if a look at the workloads' models shows that they cannot run as the keys say.
        """
        return []

    @classmethod
    def known_keys(cls) -> list[str]:
        keys: list[str] = []
        for workload_type in workload_types():
            keys += workload_type.model_fields
        return list(dict.fromkeys(keys))

    @property
    def variant(self) -> str:
        """What must be equal for two results of this model to be compared."""
        return ""

    @property
    def warnings(self) -> list[str]:
        """A sentence on each key that does nothing in these modes. That is no error, as `--mode` can change them."""
        return []

    @property
    def uses_rdma(self) -> bool:
        """Whether its tenants exchange data over RDMA."""
        return False

    @property
    def sweeps(self) -> dict[str, tuple[Any, ...]]:
        """The values of each sweep key that is given."""
        values_by_key = {key: getattr(self, key) for key in self.SWEEP_KEYS}
        return {key: values for key, values in values_by_key.items() if values}

    def resolved(self) -> dict[str, Any]:
        """The workload in one canonical spelling, in which a single value stands without its list."""
        fixed = {key: values[0] for key, values in self.sweeps.items() if len(values) == 1}
        return self.model_dump(mode="json", exclude_none=True) | fixed

    @model_validator(mode="before")
    @classmethod
    def _model_may_be_a_file(cls, keys: Any) -> Any:
        """If `model` names a file, also give it under the key for such files."""
        if not isinstance(keys, dict) or not isinstance(keys.get("model"), str):
            return keys
        key = file_key(keys["model"])
        if key not in cls.FILE_KEYS.values():
            return keys
        for other_key in cls.FILE_KEYS.values():
            if other_key in keys:
                raise Located((other_key,), "`model` already names a file.")
        return keys | {key: keys["model"].strip()}

    @model_validator(mode="after")
    def _has_only_own_modes(self) -> Self:
        if not set(self.modes) <= set(self.MODES):
            raise Located(("modes",), f"{self.KIND} needs a scenario of its own.")
        return self


def parse_workload(keys: Any, context: Mapping[str, Any] | None = None) -> Workload:
    """Check a workload against the keys of its kind. `context` gives the `folder` that its paths start from."""
    if isinstance(keys, Workload):
        return keys
    if not isinstance(keys, dict):
        return default_workload_type().model_validate(keys)  # fails, and says what a workload must be
    own_type = _type_of(keys, folder=(context or {}).get("folder", Path.cwd()))
    foreign_keys = _keys_of_other_kinds(keys, own_type)
    own_keys = {key: value for key, value in keys.items() if key not in foreign_keys}
    # Its own keys come first: a model that does not suit the mode is the cause, and that model's keys only follow.
    workload = own_type.model_validate(own_keys, context=context)
    for key, owner in foreign_keys.items():
        if keys[key] is not None:
            raise Located((key,), _belongs_elsewhere(own_type, owner))
    return workload


def default_workload_type() -> type[Workload]:
    """The workload class of the kind that takes the keys which no other recognises."""
    default_type: type[Workload] = kind_module(DEFAULT_KIND, "keys").WORKLOAD
    return default_type


def _type_of(keys: Mapping[str, Any], folder: Path) -> type[Workload]:
    """The workload class of the last kind that recognises these keys. The default kind takes all others."""
    if default_workload_type().claims(keys, folder):
        return default_workload_type()
    for workload_type in reversed(workload_types()):
        if workload_type.KIND != DEFAULT_KIND and workload_type.recognises(keys):
            return workload_type
    return default_workload_type()


def _keys_of_other_kinds(keys: Iterable[str], own_type: type[Workload]) -> dict[str, type[Workload]]:
    """Those of the keys that only other kinds have, each with the first kind that has it."""
    foreign_keys = {}
    for key in keys:
        owners = [workload_type for workload_type in workload_types() if key in workload_type.model_fields]
        if owners and own_type not in owners:
            foreign_keys[key] = owners[0]
    return foreign_keys


def _belongs_elsewhere(own_type: type[Workload], owner: type[Workload]) -> str:
    """The message for a key of the kind `owner` in a workload of another."""
    if own_type.KIND == DEFAULT_KIND:
        return f"this is only for `modes: {owner.MODES[0]}`."
    return f"this is not for {own_type.KIND}."


def _parse_in_file(keys: Any, info: ValidationInfo) -> Workload:
    return parse_workload(keys, info.context)


AnyWorkload = Annotated[Workload, BeforeValidator(_parse_in_file)]
"""In a file: a workload of whichever kind its keys tell."""
