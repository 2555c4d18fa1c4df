"""Builds Python environments in the user's cache, with uv."""

import os
import subprocess

from uv import find_uv_bin

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError

VENV_PYTHON = "env/bin/python"
"""Where a cache entry has its environment's interpreter. It links to one outside the cache, which may be removed."""

_ERROR_CHARACTERS = 1500
"""How much of the end of uv's complaint the user is shown."""


class InstallFailed(VgpubenchError):
    """Something could not be installed into the cache, most often for want of a network."""


def uv(*arguments: str, **environment: str) -> str:
    """Run uv with these further environment variables, and return its standard output."""
    try:
        program = find_uv_bin()
    except FileNotFoundError as error:
        raise InstallFailed("Nothing can be installed, because this copy of vgpubench lacks uv's program.") from error
    result = subprocess.run(
        [program, "--no-progress", "--color=never", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        cwd=cache_root(),  # away from any project whose settings uv would read
    )
    if result.returncode != 0:
        complaint = result.stderr.strip()[-_ERROR_CHARACTERS:]
        raise InstallFailed(f"Installing into {cache_root()} failed:\n{complaint}")
    return result.stdout
