"""Builds Python environments in the user's cache, with uv."""

import os
import subprocess

from uv import find_uv_bin

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError

PYTHON = "env/bin/python"
"""In an environment's cache entry. It links to an interpreter outside it, which may be removed."""


class InstallFailed(VgpubenchError):
    """Something could not be installed into the cache, most often for want of a network."""


def uv(*arguments: str, **environment: str) -> str:
    """Returns what it printed, which `--quiet` would silence too."""
    try:
        program = find_uv_bin()
    except FileNotFoundError as error:
        raise InstallFailed("Nothing can be installed, because this copy of vgpubench lacks uv's program.") from error
    done = subprocess.run(
        [program, "--no-progress", "--color=never", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        cwd=cache_root(),  # away from any project whose settings uv would read
    )
    if done.returncode:
        raise InstallFailed(f"Installing into {cache_root()} failed:\n{done.stderr.strip()[-1500:]}")
    return done.stdout
