"""A run that survives logout."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from vgpubench.api.exploring.request import ExploreRequest
from vgpubench.api.exploring.start import prepare
from vgpubench.api.selection import Request, select
from vgpubench.errors import VgpubenchError
from vgpubench.kinds.interface import open_kinds
from vgpubench.platforms.interface import Platform
from vgpubench.platforms.registry import open_platforms
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab
from vgpubench.store.campaign import Campaign

_LOG = "run.log"
_EARLY_S = 3
"""A run that fails this soon is reported at once."""
_WINDOWS_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
"""Windows has no sessions: there, a hidden console of its own keeps the run from ending with the user's."""


def detach(request: Request, arguments: Sequence[str], lab: Lab, progress: Progress) -> str:
    """Check the request, and start `vgpubench` with its arguments in a session of its own. Returns what to say."""
    with open_platforms(lab, progress) as platforms:
        selection = select(request, lab, platforms, progress)
        secrets = _secrets(platforms.values())
    return _start(arguments, selection.results_folder, secrets)


def detach_exploration(request: ExploreRequest, arguments: Sequence[str], lab: Lab, progress: Progress) -> str:
    """The same for an exploration. Its answer ends the log."""
    with open_platforms(lab, progress) as platforms:
        start = prepare(request, platforms, open_kinds(lab, progress))
        start.checked_budget_s()
        secrets = _secrets(platforms.values())
    return _start(arguments, start.results_folder, secrets)


def _secrets(platforms: Iterable[Platform]) -> dict[str, str]:
    secrets: dict[str, str] = {}
    for platform in platforms:
        secrets |= platform.secrets()
    return secrets


def _start(arguments: Sequence[str], results_folder: Path | None, secrets: dict[str, str]) -> str:
    campaign = Campaign.for_writing(results_folder)
    with campaign.locked():  # refuses a campaign that another run is writing to
        log = campaign.folder / _LOG
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vgpubench", *arguments, "--results", str(campaign.folder)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | secrets,
            start_new_session=True,
            creationflags=_WINDOWS_FLAGS,
        )
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_EARLY_S)
    if process.returncode:
        last_lines = log.read_text(errors="replace").splitlines()[-5:]
        raise VgpubenchError("\n".join(last_lines))
    return f"Running as process {process.pid}, logging to {log}. `vgpubench status` shows its progress."
