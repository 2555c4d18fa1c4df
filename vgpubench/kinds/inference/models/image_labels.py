"""Finds and reads the file that gives each image's class, such as MLPerf's `val_map.txt` or Caffe's `val.txt`."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.kinds.common.datasets import IMAGE_SUFFIXES
from vgpubench.text import read_text

USUAL_NAME = "val_map.txt"

_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_JSON_SUFFIXES = (".json", ".jsonl")
_FIRST_LINES = 10
_MAX_BYTES = 256 * 1024 * 1024
_START_BYTES = 4096
_IMAGE_SUFFIX = re.compile("|".join(rf"{re.escape(suffix)}\b" for suffix in IMAGE_SUFFIXES), re.IGNORECASE)
_IMAGE_WITH_CLASS = re.compile(
    rf"""({_IMAGE_SUFFIX.pattern})["' ]*[ \t,;|]+["']?[0-9]|^["']?[0-9]+["']?[ \t,;|].*({_IMAGE_SUFFIX.pattern})""",
    re.IGNORECASE | re.MULTILINE,
)
_NAME_OF_LABELS = re.compile("val|label", re.IGNORECASE)
_IMAGENETS_OWN_FILE = re.compile("ground_truth|_solution", re.IGNORECASE)
"""The devkit's and Kaggle's labels, which number the classes otherwise than the models do."""
_AROUND_FIELDS = " \t,;|\"'\N{NO-BREAK SPACE}\ufeff"
_CLASS = re.compile(r"(?P<label>[0-9]{1,9})(?:\.0+)?")
_FILE_THEN_CLASS = re.compile(rf"""(?P<file>.*?\S)["']?\s*[\s,;|]\s*["']?{_CLASS.pattern}""")
_FILE_COLUMN = re.compile(r"(image|img|file)[ _]?(file)?[ _]?(name|path|id)?|path|name")
_CLASS_COLUMN = re.compile(r"(label|class|target|category)[ _]?(id|idx|index|number)?")
_MAX_LINE_LENGTH = 1000


@dataclass(frozen=True)
class _Columns:
    """Where a table's header has the file and the class."""

    delimiter: str
    file: int
    label: int


def find_label_file(folder: Path) -> Path | None:
    """The file that lists a folder's images: one in it, or else one of its name beside it, as `val.txt` for `val`."""
    text_files = sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in _TEXT_SUFFIXES)
    lists = [file for file in text_files if _names_images(file)]
    if len(lists) > 1:
        names = ", ".join(file.name for file in lists)
        raise InputError(f"{folder} has several lists of images: {names}. Name the one to use as the data set.")
    if lists:
        return lists[0]

    for suffix in _TEXT_SUFFIXES:
        beside = folder.parent / f"{folder.name}{suffix}"
        if _names_images(beside):
            return beside
    for file in sorted(folder.glob("[!.]*")):
        problem = _why_unusable(file)
        if problem is not None:
            raise InputError(f"{file} {problem}. Add a {USUAL_NAME} with a file name and a class from 0 on each line.")
    return None


def read_label_file(path: Path, classes: int) -> tuple[list[Path], list[int]]:
    """The images that the file lists, and the class of each."""
    labels: dict[Path, int] = {}
    columns = None
    for number, raw_line in enumerate(read_text(path, _MAX_BYTES).split("\n"), start=1):
        line = raw_line.strip(_AROUND_FIELDS)
        if not line or line.startswith("#"):
            continue
        raw_line = raw_line[:_MAX_LINE_LENGTH]
        if not labels and not _IMAGE_SUFFIX.search(line) and not _names_a_file(line, path):
            columns = _columns_in(raw_line) or columns  # or else it is a title
            continue
        fields = _fields_by_columns(raw_line, columns) if columns else _two_fields(line)
        if fields is None:
            raise InputError(f"{path}:{number}: expected a file name and a class number, not {line[:80]!r}.")

        name, label = fields
        file = _image_named(name, path)
        if file is None:
            raise InputError(f"{path}:{number}: there is no image {path.parent / name}.")
        if label >= classes:
            raise InputError(f"{path}:{number}: the model's classes are 0 to {classes - 1}, so there is no {label}.")
        if file in labels:
            raise InputError(f"{path}:{number}: {file.name} is listed twice.")
        labels[file] = label

    if not labels:
        raise InputError(f"{path} lists no image. Each line needs a file name and a class number.")
    return list(labels), list(labels.values())


def _names_images(file: Path) -> bool:
    """Whether a file starts like a list of images with labels. Class names, credits and a README do not."""
    if not file.is_file():
        return False
    pattern = _IMAGE_SUFFIX if _NAME_OF_LABELS.search(file.name) else _IMAGE_WITH_CLASS
    start = _start_of(file)
    if pattern.search(start):
        return True
    # Kaggle's lists name their images without an ending.
    return any(_names_a_file(line.strip(_AROUND_FIELDS), file) for line in start.splitlines()[:_FIRST_LINES])


def _why_unusable(file: Path) -> str | None:
    """What is wrong with a file that is meant to hold labels, and is no list of images. None for any other file."""
    suffix = file.suffix.lower()
    if suffix not in (*_TEXT_SUFFIXES, *_JSON_SUFFIXES) or not file.is_file():
        return None
    start = _start_of(file).strip()
    if suffix in _JSON_SUFFIXES:
        has_labels = _NAME_OF_LABELS.search(file.name) or '"label' in start
        return "has its labels in JSON, which is not read" if has_labels and _IMAGE_SUFFIX.search(start) else None
    if _IMAGENETS_OWN_FILE.search(file.name):
        return "does not number the classes as the model does"
    if file.stem.lower() not in ("val", "labels"):
        return None
    lines = start.splitlines()
    if len(lines) <= 1:
        return "lists no image"
    after_header = [line.strip(_AROUND_FIELDS) for line in lines[1:_FIRST_LINES]]
    if all(_CLASS.fullmatch(line) for line in after_header):
        return "has classes without the names of their images"
    return None


def _start_of(file: Path) -> str:
    """A file's first bytes, for a search for ASCII. Unlike `read_text`, this takes any file."""
    with file.open("rb") as opened:
        return opened.read(_START_BYTES).replace(b"\0", b"").decode("latin-1")


def _names_a_file(line: str, label_file: Path) -> bool:
    """Whether the line is the entry of an image that exists, whatever that file's ending."""
    fields = _two_fields(line)
    return fields is not None and _image_named(fields[0], label_file) is not None


def _two_fields(line: str) -> tuple[str, int] | None:
    """A file name and a class, with a space, comma, semicolon or bar between them."""
    fields = _FILE_THEN_CLASS.fullmatch(line[:_MAX_LINE_LENGTH])
    return (fields["file"], int(fields["label"])) if fields else None


def _columns_in(header: str) -> _Columns | None:
    """None unless the line names one column of files and one of classes. `label_id` comes before `label`."""
    for delimiter in ",;\t|":
        names = [cell.lower() for cell in _cells(header, delimiter)]
        files = [name for name in names if _FILE_COLUMN.fullmatch(name)]
        classes = [name for name in names if _CLASS_COLUMN.fullmatch(name)]
        numbers = [name for name in classes if name.endswith(("id", "idx", "index", "number"))] or classes
        if files and len(numbers) == 1:
            return _Columns(delimiter, file=names.index(files[0]), label=names.index(numbers[0]))
    return None


def _fields_by_columns(line: str, columns: _Columns) -> tuple[str, int] | None:
    cells = _cells(line, columns.delimiter)
    if len(cells) <= max(columns.file, columns.label):
        return None
    label = _CLASS.fullmatch(cells[columns.label])
    return (cells[columns.file], int(label["label"])) if label else None


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip(_AROUND_FIELDS) for cell in row]


def _image_named(name: str, label_file: Path) -> Path | None:
    """An image beside the label file, or in a folder of that file's name."""
    for spelling in _spellings_of(name.strip(_AROUND_FIELDS).replace("\\", "/")):
        for folder in (label_file.parent, label_file.with_suffix("")):
            image = folder / spelling
            if os.path.isfile(image):  # noqa: PTH113 - unlike `Path.is_file`, it never raises
                return image
    return None


def _spellings_of(name: str) -> Iterator[str]:
    """The name as it is, with its accents as Linux and as macOS store them, and with each ending that it may lack."""
    yield name
    yield unicodedata.normalize("NFC", name)
    yield unicodedata.normalize("NFD", name)
    for suffix in IMAGE_SUFFIXES:
        yield name + suffix
        yield name + suffix.upper()
