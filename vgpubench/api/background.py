"""A run that survives logout."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence

from vgpubench.api.selection import Request, select
from vgpubench.errors import VgpubenchError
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
    secrets: dict[str, str] = {}
    with open_platforms(lab, progress) as platforms:
        selection = select(request, lab, platforms, progress)
        for platform in platforms.values():
            secrets |= platform.secrets()

    campaign = Campaign.for_writing(selection.results_folder)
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
