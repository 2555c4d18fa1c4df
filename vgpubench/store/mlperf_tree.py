"""Finds the result runs in an MLPerf results repository, or any part of one, and reads their paths."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError

_SUMMARY = re.compile(r"[^.].*summary.*\.txt|summary.*\.txt", re.IGNORECASE)
_NOT_A_RESULT = re.compile(r"ranging|accuracy|test[0-9]{2}.*", re.IGNORECASE)
_MODE_FOLDERS = ("offline", "server", "singlestream", "multistream", "interactive")
_ROUND = re.compile(r"(?:.*[_ -])?(v[0-9]+\.[0-9]+)(?:[_ -].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    """What a summary's path says. A log outside MLPerf's layout has only its file."""

    summary: Path
    system: str | None = None
    model: str | None = None
    interactive: bool = False
    round: str | None = None
    submitter: str | None = None
    division: str | None = None
    system_file: Path | None = None
    accuracy_file: Path | None = None
    shown: str = ""
    """The part of the path that is the same on every computer."""


def find_summaries(path: Path) -> tuple[list[Path], int]:
    """The result runs' summaries, and the number of ranging, accuracy and compliance runs."""
    if path.is_file():
        beside = path.with_name(path.name.replace("detail", "summary"))
        found = [beside if beside.is_file() else path]
    elif path.is_dir():
        found = []
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
            named = (name for name in sorted(files) if _SUMMARY.fullmatch(name) and "mlperf" in name.lower())
            found += [Path(folder, name) for name in named]
    else:
        raise InputError(f"There is no file or folder {path}.")
    results = [summary for summary in found if _is_result(_absolute(summary))]
    return results, len(found) - len(results)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - submitters link one run into several models' folders


def _mode_folder(summary: Path) -> Path | None:
    near = list(summary.parents)[:5]
    return next((one for one in near if re.sub(r"[ _-]", "", one.name.lower()) in _MODE_FOLDERS), None)


def _is_result(summary: Path) -> bool:
    if (mode := _mode_folder(summary)) is None or len(mode.parents) < 3:
        return not _NOT_A_RESULT.fullmatch(summary.parent.name)
    below = summary.parent.relative_to(mode).parts
    return mode.parents[2].name.lower() not in ("compliance", "audit") and not any(map(_NOT_A_RESULT.fullmatch, below))


def locate(summary: Path, root: Path) -> Place:
    """`root` is what the user named."""
    full = _absolute(summary)
    if (mode := _mode_folder(full)) is None or len(mode.parents) < 3:
        return Place(summary, shown=summary.relative_to(root).as_posix() if root.is_dir() else summary.name)
    model, system, results, *above = mode.parents
    submitter = division = None
    if results.name.lower() == "results" and len(above) > 1:
        if above[1].name.lower() in ("closed", "open", "network"):
            submitter, division = above[0], above[1]
        elif _child(above[0], "systems"):
            submitter = above[0]
    rounds = [found[1].lower() for folder in above[1:3] if submitter and (found := _ROUND.fullmatch(folder.name))]
    return Place(
        summary=summary,
        system=system.name,
        model=model.name,
        interactive=mode.name.lower() == "interactive",
        round=rounds[0] if rounds else None,
        submitter=submitter.name if submitter else None,
        division=division.name.lower() if division else None,
        system_file=_child(_child(submitter, "systems"), f"{system.name}.json")
        or _child(system, f"{system.name}.json"),
        accuracy_file=_child(_child(mode, "accuracy"), "accuracy.txt"),
        shown=full.relative_to((division or submitter or system).parent).as_posix(),
    )


def _child(folder: Path | None, name: str) -> Path | None:
    """Submitters vary the case of names."""
    if folder is None or not folder.is_dir():
        return None
    if (folder / name).exists():
        return folder / name
    return next((one for one in folder.iterdir() if one.name.lower() == name.lower()), None)
