"""Reads the score in an MLPerf submission's `accuracy.txt`."""

import re
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.schema.records import Accuracy
from vgpubench.text import read_text

_MAX_BYTES = 64 * 1024 * 1024
_NUMBER = r"([0-9]{1,3}(?:\.[0-9]+)?)(?![0-9.eE])"


@dataclass(frozen=True)
class _Score:
    """How one of MLPerf's accuracy scripts prints its score."""

    metric: str
    pattern: str
    to_percent: int = 1


def _in_a_dictionary(key: str) -> str:
    """The pattern of a value that Python or JSON printed, also as text or as NumPy's number."""
    return rf"""["']{key}["']: *["']?(?:np\.float(?:32|64)\()?{_NUMBER}"""


_SCORES = (
    _Score("top-1", rf"^[ \t]*accuracy *= *{_NUMBER} *%"),
    _Score("F1", _in_a_dictionary("f1")),
    _Score("mAP", rf"^[ \t]*mAP *= *{_NUMBER} *%"),
    _Score("AUC", rf"^[ \t]*AUC *= *{_NUMBER} *%"),
    _Score("BLEU", rf"^[ \t]*BLEU: *{_NUMBER}"),
    _Score("word accuracy", rf"^[ \t]*Word Error Rate.*accuracy *= *{_NUMBER} *%"),
    _Score("ROUGE-1", _in_a_dictionary("rouge1")),
    _Score("ROUGE-L", _in_a_dictionary("rougeL")),
    _Score("exact match", _in_a_dictionary("exact_match")),
    _Score("mean Dice", rf"^[ \t]*Accuracy: *mean *= *{_NUMBER}", to_percent=100),
)
"""A file with several scores gives the first of these."""


def read_accuracy(path: Path) -> Accuracy:
    """The file's score. Raises `InputError` if it has none that we know."""
    text = read_text(path, _MAX_BYTES)
    for score in _SCORES:
        found = re.search(score.pattern, text, re.MULTILINE | re.IGNORECASE)
        if found is None:
            continue
        percent = round(float(found[1]) * score.to_percent, 12)
        if percent <= 100:
            return Accuracy(metric=score.metric, percent=percent)
    known = ", ".join(score.metric for score in _SCORES)
    raise InputError(f"{path} is not understood: it has no percentage of {known}.")
