"""The `selftest` command."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from vgpubench.cli.options import AsJson
from vgpubench.errors import VgpubenchError
from vgpubench.wording import printable_lines

_OUTCOME_WORDS = {"pass": "ok", "fail": "FAULT", "skip": "skipped"}


def selftest(
    as_json: AsJson = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            metavar="FILE.zip",
            help="Keep the logs and readings in this file, with nothing private in them. Default: keep none.",
        ),
    ] = None,
    lab: Annotated[
        Path | None,
        typer.Option(
            "--lab", metavar="FILE", help="Test one tenant of each of this lab's machines. Default: test this computer."
        ),
    ] = None,
) -> None:
    """Try each part that faces a GPU, on this computer."""
    from vgpubench.api.selftest.running import PartResult, run_selftest
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab
    from vgpubench.spec.lab import Lab

    def show(result: PartResult) -> None:
        line = printable_lines(f"{_OUTCOME_WORDS[result.outcome]:8}{result.part}: {result.detail}")
        print(line, file=sys.stderr if as_json else sys.stdout, flush=True)

    progress = Progress()
    # Unlike the other commands, this one reads no ./lab.yaml unasked: it tests this computer.
    tested_lab = Lab() if lab is None else load_lab(lab)
    results = run_selftest(tested_lab, output, show, progress)
    if as_json:
        print(json.dumps([result.model_dump() for result in results], indent=1))

    counts = Counter(result.outcome for result in results)
    summary = f"{counts['pass']} passed, {counts['fail']} failed and {counts['skip']} were skipped."
    if output is not None:
        summary += f" The logs are in {output}."
    elif counts["fail"] > 0:
        summary += " `--output FILE.zip` keeps the logs."
    if counts["fail"] > 0:
        raise VgpubenchError(summary)
    if not any(result.shows_computing for result in results):
        raise VgpubenchError(f"{summary} Nothing was computed, so the self-test has not passed.")
    progress.note(summary)
