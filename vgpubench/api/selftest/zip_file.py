"""The self-test's zip file: its results and logs, with no secret, address or user name."""

import io
import json
import platform
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from vgpubench._version import __version__
from vgpubench.api.selftest.redaction import Redactor
from vgpubench.errors import InputError
from vgpubench.store.campaign import write_atomically


def check_destination(output: Path) -> None:
    """Refuse a file that cannot be written, so that a mistyped name shows before the minutes are spent."""
    if output.suffix.lower() != ".zip":
        raise InputError(f"--output writes a zip file, so its name must end in .zip, and {output} does not.")
    if output.is_dir():
        raise InputError(f"Cannot write {output}: it is a folder.")
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write into {output.parent}: {error.strerror}.") from error


def write_zip(output: Path, results: Sequence[Mapping[str, str]], logs: Path, redactor: Redactor) -> None:
    """Write the results, this computer's software versions, and every file under `logs`."""
    redacted_results = []
    for result in results:
        part = redactor.redact(result["part"])
        detail = redactor.redact(result["detail"])
        redacted_results.append({**result, "part": part, "detail": detail})
    software = {"vgpubench": __version__, "python": platform.python_version(), "system": platform.platform()}

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("results.json", json.dumps(redacted_results, indent=1))
        archive.writestr("software.json", redactor.redact(json.dumps(software, indent=1)))
        for file in sorted(logs.rglob("*")):
            if file.is_file():
                text = file.read_text(encoding="utf-8", errors="replace")
                archive.writestr(file.relative_to(logs).as_posix(), redactor.redact(text))
    write_atomically(output, content.getvalue())
