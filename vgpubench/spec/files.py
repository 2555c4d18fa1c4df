"""Finds and loads scenario and lab files."""

import contextlib
import os
import re
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.shipped import shipped
from vgpubench.spec.document import read_document
from vgpubench.spec.fields import nearest
from vgpubench.spec.lab import Lab
from vgpubench.spec.parsing import parse
from vgpubench.spec.scenario import Scenario

_SUFFIXES = (".yaml", ".yml")
_OWN_FOLDER = Path("scenarios")


def load_scenario(name: str | Path) -> Scenario:
    """Load a scenario by path, from `./scenarios/`, or from those shipped. The suffix is optional."""
    return parse(Scenario, read_document(_find(name)))


def load_either(name: str) -> Scenario | Lab:
    """A lab file is told by its keys and its name, so that `validate *.yaml` checks it as one."""
    document = read_document(_find(name))
    keys = set(document.data) if isinstance(document.data, dict) else set()
    if len(keys & set(Lab.model_fields)) + (document.path.stem == "lab") > len(keys & set(Scenario.model_fields)):
        return parse(Lab, document)
    return parse(Scenario, document)


def _find(name: str | Path) -> Path:
    """The user's `scenario7.yml` comes before the shipped `scenario7.yaml`, whichever suffix was typed."""
    stem = re.sub(r"(?i)\.ya?ml$", "", str(name))
    for folder in (Path(), _OWN_FOLDER, shipped("scenarios")):
        if os.path.isfile(folder / name):  # noqa: PTH113 - it never raises
            return folder / name
        if path := _with_suffix(folder / stem):
            return path
    known = dict.fromkeys(path.stem for f in (_OWN_FOLDER, shipped("scenarios")) for path in _files_in(f))
    raise InputError(f"There is no scenario file {str(name)!r}. {nearest(Path(name).stem, known)}")


def all_scenarios() -> list[Scenario]:
    """Those in `./scenarios/`, or the shipped ones if there are none."""
    return [load_scenario(path) for path in _files_in(_OWN_FOLDER) or _files_in(shipped("scenarios"))]


def most_vsphere_tenants() -> int:
    """The tenants of the largest vSphere scenario, shipped or the user's own."""
    counts = [1]
    for path in (*_files_in(shipped("scenarios")), *_files_in(_OWN_FOLDER)):
        with contextlib.suppress(InputError):  # a broken file cannot be run, so it needs no room
            if (scenario := load_scenario(path)).platform == "vsphere":
                counts.append(len(scenario.per_host))
    return max(counts)


def load_lab(path: str | Path | None = None) -> Lab:
    """Load the named file, or else `./lab.yaml`. Without one, the lab is this computer."""
    path = path or _with_suffix(Path("lab"))
    return Lab() if path is None else parse(Lab, read_document(Path(path)))


def _with_suffix(stem: Path) -> Path | None:
    found = [path for suffix in _SUFFIXES if os.path.lexists(path := Path(f"{stem}{suffix}"))]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} exist. Name one in full, or remove the other.")
    return found[0] if found else None


def _files_in(folder: Path) -> list[Path]:
    files = [path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES]
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(8), path.name))
