"""Builds Python environments in the user's cache, with uv."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from uv import find_uv_bin

from vgpubench.cache import cache_root, cached
from vgpubench.errors import VgpubenchError

PYTHON = "env/bin/python"
"""In an environment's cache entry."""


def cached_environment(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """Built again if the interpreter that it links to has been removed."""
    if not ((folder := cached(kind, key, build)) / PYTHON).exists():
        shutil.rmtree(folder)
    return cached(kind, key, build)


def uv(*arguments: str, **environment: str) -> str:
    done = subprocess.run(
        [find_uv_bin(), "--quiet", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        cwd=cache_root(),  # away from any project whose settings uv would read
    )
    if done.returncode:
        raise VgpubenchError(f"Installing into {cache_root()} failed:\n{done.stderr.strip()[-1500:]}")
    return done.stdout
