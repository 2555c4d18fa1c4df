"""Reads the records of a JSON file, whether they stand one after another, as in JSONL, or in one list."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vgpubench.errors import InputError

_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")
"""Files that were joined may have a byte-order mark within them."""
_TABLE_FORMATS = (".parquet", ".arrow")


def refuse_binary_table(path: Path) -> None:
    """Refuse the formats in which the hub keeps data sets, and say how to convert one."""
    if path.suffix.lower() in _TABLE_FORMATS:
        raise InputError(f"{path} is no JSON. Convert it first, as the `datasets` library's `to_json` does.")


def json_records(text: str, path: Path, mend: str) -> Iterator[tuple[int, Any]]:
    """Each record with its offset in the text. Only one is held at a time. `mend` ends the message on bad JSON."""
    decoder = json.JSONDecoder(strict=False)
    offset = _after_gap(text, 0)
    end = len(text)
    while end > offset and text[end - 1].isspace():  # `rstrip` would copy hundreds of megabytes
        end -= 1
    is_one_list = text.startswith("[", offset)
    if is_one_list:
        if not text.endswith("]", 0, end):
            raise InputError(f"{path}: its list is never closed. Was the file cut short?")
        offset = _after_gap(text, offset + 1)
        end -= 1
    while offset < end:
        try:
            record, record_end = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not JSON: {error.msg.removesuffix(' at')}. {mend}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: a record is nested too deeply, or has too long a number.") from error
        yield offset, record
        offset = _after_gap(text, record_end)


def line_at(text: str, offset: int) -> int:
    """The number of the line that holds this offset."""
    return text.count("\n", 0, offset) + 1


def lowered_keys(record: dict[str, Any]) -> dict[str, Any]:
    """The record with its keys in lower case, and without spaces around them."""
    return {key.strip().lower(): value for key, value in record.items()}


def _after_gap(text: str, offset: int) -> int:
    gap = _BETWEEN_RECORDS.match(text, offset)
    assert gap is not None, "it may be empty"
    return gap.end()
