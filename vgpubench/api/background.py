"""A run that survives logout."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from vgpubench.errors import VgpubenchError
from vgpubench.store.campaign import Campaign

_LOG = "run.log"
_EARLY_S = 3
"""A run that fails this soon is reported at once."""
_WINDOWS_FLAGS = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
"""Windows has no sessions: there, a hidden console of its own keeps the run from ending with the user's."""


def detach(arguments: Sequence[str], results: Path | None, secrets: dict[str, str]) -> str:
    """Start `vgpubench` with these arguments in a session of its own. `secrets` go through its environment."""
    campaign = Campaign.for_writing(results)
    with campaign.locked():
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
    deadline = time.monotonic() + _EARLY_S
    while time.monotonic() < deadline and process.poll() is None:
        time.sleep(0.1)
    if process.poll():
        raise VgpubenchError("\n".join(log.read_text(errors="replace").splitlines()[-5:]))
    return f"Running as process {process.pid}, logging to {log}. `vgpubench status` shows its progress."
