"""Puts names that came from files and labs into messages and reports."""

import re
from collections.abc import Iterable

_AFTER_PASSWORD_KEY = re.compile(r"((?:password|passwd|secret|token)\s*[:= ]\s*).+", re.IGNORECASE | re.DOTALL)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
"""Control characters, lone surrogates, and the two code points that XML forbids."""


def printable(text: str) -> str:
    """The text with `?` for each character that could steer a terminal or break a file's format."""
    return _UNPRINTABLE.sub("?", text)


def printable_lines(text: str) -> str:
    """Like `printable`, but line breaks stay."""
    return "\n".join(printable(line) for line in text.split("\n"))


def without_password(text: str) -> str:
    """The text with `***` for all that may be a login or a password, as in `***@vcenter/sdk` and `password=***`."""
    text = _AFTER_PASSWORD_KEY.sub(r"\1***", text)
    login, _, address = text.rpartition("@")
    return f"***@{address}" if ":" in login else text


def password_variable(name: str, lab_key: str) -> str:
    """Words for the variable that a lab's key names. A name that is not in capitals may be the password itself."""
    if re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        return f"the variable {name}"
    return f"the variable that `{lab_key}` names"


def listed(names: Iterable[str], most: int) -> str:
    """The first `most` distinct names and a count of the rest, such as `a, b and 3 more`."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(distinct[:most])
    if len(distinct) <= most:
        return shown
    return f"{shown} and {len(distinct) - most} more"
