"""Finds the result runs in an MLPerf results repository, or in any part of one, and reads what their paths say.

A repository is laid out like this, and submitters vary the letter case:

    <round>/<division>/<submitter>/systems/<system>.json
    <round>/<division>/<submitter>/results/<system>/<model>/<mode>/performance/run_1/mlperf_log_summary.txt
    <round>/<division>/<submitter>/results/<system>/<model>/<mode>/accuracy/accuracy.txt
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError

_DIVISIONS = ("closed", "open", "network")
_MODE_FOLDERS = ("offline", "server", "singlestream", "multistream", "interactive")
_MAX_LEVELS_BELOW_MODE = 5
_ROUND = re.compile(r"(?:.*[_ -])?(?P<round>v[0-9]+\.[0-9]+)(?:[_ -].*)?", re.IGNORECASE)
"""Such as `v1.1` or `inference_results_v1.1-main`."""
_OTHER_RUN = re.compile(r"ranging|accuracy|test[0-9]{2}.*", re.IGNORECASE)
"""The folder of a run that is no result: a power meter's ranging, an accuracy run, or a compliance test."""


@dataclass(frozen=True)
class Place:
    """A summary log, and what its path says. For a log outside MLPerf's layout, the path says nothing."""

    summary: Path
    """LoadGen's summary, or the log of a training run."""
    system: str | None = None
    model: str | None = None
    interactive: bool = False
    round: str | None = None
    submitter: str | None = None
    division: str | None = None
    system_file: Path | None = None
    accuracy_file: Path | None = None
    portable_path: str = ""
    """The part of the summary's path that is the same on every computer."""


def find_summaries(path: Path) -> tuple[list[Path], int]:
    """The summary logs of the result runs, and the number of ranging, accuracy and compliance runs beside them."""
    if path.is_file():
        summaries = [_summary_for(path)]
    elif path.is_dir():
        summaries = [file for file in files_below(path) if _is_summary_name(file.name.lower())]
    else:
        raise InputError(f"There is no file or folder {path}.")
    results = [summary for summary in summaries if _is_result(absolute_path(summary))]
    return results, len(summaries) - len(results)


def locate(summary: Path, root: Path) -> Place:
    """Read a summary's path, and find its system and accuracy files. `root` is the path that the user named."""
    absolute = absolute_path(summary)
    mode = _mode_folder(absolute)
    if mode is None:
        portable_path = summary.relative_to(root).as_posix() if root.is_dir() else summary.name
        return Place(summary, portable_path=portable_path)
    model, system, *above_system = mode.parents
    submitter, division = _submitter_and_division(above_system)
    system_json = f"{system.name}.json"
    top_folder = division or submitter or system
    return Place(
        summary=summary,
        system=system.name,
        model=model.name,
        interactive=mode.name.lower() == "interactive",
        round=round_above(submitter) if submitter else None,
        submitter=submitter.name if submitter else None,
        division=division.name.lower() if division else None,
        system_file=find_in_any_case(submitter, "systems", system_json) or find_in_any_case(system, system_json),
        accuracy_file=find_in_any_case(mode, "accuracy", "accuracy.txt"),
        portable_path=absolute.relative_to(top_folder.parent).as_posix(),
    )


def _summary_for(file: Path) -> Path:
    """The file itself, or the summary beside it if it is a detail log."""
    summary = file.with_name(file.name.replace("detail", "summary"))
    return summary if summary.is_file() else file


def files_below(root: Path) -> Iterator[Path]:
    """All files in the folder and below it, in order, without hidden folders."""
    for folder, subfolders, files in os.walk(root):
        # `os.walk` goes on only into those that stay in the list.
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(files):
            yield Path(folder, name)


def _is_summary_name(name: str) -> bool:
    """LoadGen can put a prefix and a suffix around `mlperf_log_summary`."""
    return "mlperf" in name and "summary" in name and name.endswith(".txt") and not name.startswith(".")


def absolute_path(path: Path) -> Path:
    """The absolute path, with links left as they are: submitters link one run into several models' folders."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _mode_folder(summary: Path) -> Path | None:
    """The folder such as `Offline` above a summary, or None if the path does not follow MLPerf's layout."""
    for folder in summary.parents[:_MAX_LEVELS_BELOW_MODE]:
        if re.sub(r"[ _-]", "", folder.name.lower()) in _MODE_FOLDERS:
            has_model_and_system = len(folder.parents) >= 3
            return folder if has_model_and_system else None
    return None


def _is_result(summary: Path) -> bool:
    """Whether the summary is a performance run's, and not a ranging, accuracy or compliance run's."""
    mode = _mode_folder(summary)
    if mode is None:
        return not _OTHER_RUN.fullmatch(summary.parent.name)
    _model, _system, section = mode.parents[:3]
    if section.name.lower() in ("compliance", "audit"):
        return False
    folders_below_mode = summary.parent.relative_to(mode).parts
    return not any(_OTHER_RUN.fullmatch(name) for name in folders_below_mode)


def _submitter_and_division(above_system: Sequence[Path]) -> tuple[Path | None, Path | None]:
    """Their folders, as far as the folders above a system's, nearest first, follow the layout."""
    if len(above_system) < 3:
        return None, None
    results, submitter, division = above_system[:3]
    if results.name.lower() != "results":
        return None, None
    if division.name.lower() in _DIVISIONS:
        return submitter, division
    if find_in_any_case(submitter, "systems"):
        return submitter, None
    return None, None


def round_above(submitter: Path) -> str | None:
    """The round that one of the two folders above a submitter's names. The division's folder may be missing."""
    for folder in submitter.parents[:2]:
        match = _ROUND.fullmatch(folder.name)
        if match:
            return match["round"].lower()
    return None


def find_in_any_case(folder: Path | None, *names: str) -> Path | None:
    """The path `folder/name/name...` in any letter case, or None if there is none."""
    path = folder
    for name in names:
        if path is None or not path.is_dir():
            return None
        path = _child(path, name)
    return path


def _child(folder: Path, name: str) -> Path | None:
    if (folder / name).exists():
        return folder / name
    for child in folder.iterdir():
        if child.name.lower() == name.lower():
            return child
    return None
