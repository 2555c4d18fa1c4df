"""Finds and loads scenario and lab files."""

import os
import re
from functools import cache
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.shipped import shipped
from vgpubench.spec.document import Document, read_document
from vgpubench.spec.fields import nearest
from vgpubench.spec.lab import Lab, lab_type
from vgpubench.spec.parsing import parse
from vgpubench.spec.scenario import Scenario

_SUFFIXES = (".yaml", ".yml")
_USERS_SCENARIOS = Path("scenarios")


def load_scenario(name: str | Path) -> Scenario:
    """Load a scenario by path, from `./scenarios/`, or from those shipped. The suffix is optional."""
    return parse(Scenario, read_document(_find(name)))


def load_lab(path: str | Path | None = None) -> Lab:
    """Load the named file, or else `./lab.yaml`. Without one, the lab is this computer."""
    path = path or _with_either_suffix(Path("lab"))
    if path is None:
        return Lab()
    return parse(lab_type(), read_document(Path(path)))


def load_either(name: str) -> Scenario | Lab:
    """Load a file as a scenario or as a lab, whichever it looks like, so that `validate *.yaml` checks both."""
    document = read_document(_find(name))
    if _looks_like_a_lab(document):
        return parse(lab_type(), document)
    return parse(Scenario, document)


def all_scenarios() -> list[Scenario]:
    """The scenarios in `./scenarios/`, or the shipped ones if there are none, but for those with `only_by_name`."""
    files = _yaml_files(_USERS_SCENARIOS) or _yaml_files(shipped("scenarios"))
    scenarios = [load_scenario(path) for path in files]
    return [scenario for scenario in scenarios if not scenario.only_by_name]


def most_vsphere_tenants() -> int:
    """How many tenants the largest vSphere scenario, shipped or the user's own, puts on one host."""
    return max(_most_vsphere_tenants_in(_USERS_SCENARIOS), _most_shipped_vsphere_tenants())


@cache
def _most_shipped_vsphere_tenants() -> int:
    return _most_vsphere_tenants_in(shipped("scenarios"))


def _most_vsphere_tenants_in(folder: Path) -> int:
    most = 1
    for path in _yaml_files(folder):
        try:
            scenario = load_scenario(path)
        except InputError:
            continue  # a broken file cannot be run, so it needs no room
        if scenario.platform == "vsphere":
            most = max(most, len(scenario.per_host))
    return most


def _looks_like_a_lab(document: Document) -> bool:
    """Whether it has more of a lab's keys than of a scenario's. In a tie, only a file named `lab` is one."""
    data = document.data
    keys = set(data) if isinstance(data, dict) else set()
    lab_keys = len(keys.intersection(lab_type().model_fields))
    scenario_keys = len(keys.intersection(Scenario.model_fields))
    if lab_keys == scenario_keys:
        return document.path.stem == "lab"
    return lab_keys > scenario_keys


def _find(name: str | Path) -> Path:
    """Look for a file in the current folder, then in `./scenarios/`, then among the shipped scenarios.

    The user's `scenario7.yml` comes before the shipped `scenario7.yaml`, whichever suffix was typed.
    """
    stem = re.sub(r"\.ya?ml$", "", str(name), flags=re.IGNORECASE)
    for folder in (Path(), _USERS_SCENARIOS, shipped("scenarios")):
        if os.path.isfile(folder / name):  # noqa: PTH113 - unlike `Path.is_file`, it never raises
            return folder / name
        path = _with_either_suffix(folder / stem)
        if path is not None:
            return path
    known_names = dict.fromkeys(path.stem for path in _every_scenario_file())
    raise InputError(f"There is no scenario file {str(name)!r}. {nearest(Path(name).stem, known_names)}")


def _with_either_suffix(stem: Path) -> Path | None:
    """`stem.yaml` or `stem.yml`, if one exists. Refuses to choose between both."""
    candidates = [Path(f"{stem}{suffix}") for suffix in _SUFFIXES]
    existing = [path for path in candidates if os.path.lexists(path)]
    if len(existing) > 1:
        raise InputError(f"Both {existing[0]} and {existing[1]} exist. Name one in full, or remove the other.")
    return existing[0] if existing else None


def _every_scenario_file() -> list[Path]:
    return _yaml_files(_USERS_SCENARIOS) + _yaml_files(shipped("scenarios"))


def _yaml_files(folder: Path) -> list[Path]:
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES]
    return sorted(files, key=_with_padded_numbers)


def _with_padded_numbers(path: Path) -> str:
    """A sort key that puts `scenario2` before `scenario10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), path.name)
