"""Builds Python environments in the user's cache, with uv."""

import configparser
import os
import subprocess
import sys
from pathlib import Path

from platformdirs import site_config_path, user_config_path
from uv import find_uv_bin

from vgpubench.cache import cache_root
from vgpubench.errors import VgpubenchError

PYTHON = "env/bin/python"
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


def pip_find_links() -> list[str]:
    """The folders and pages of wheels that pip's `find-links` setting names. uv does not read that setting."""
    setting = os.environ.get("PIP_FIND_LINKS") or _find_links_in_pip_files()
    links = []
    for link in setting.split():
        path = Path(link).expanduser().absolute()  # uv runs in another folder
        if "://" in link:
            links.append(link)
        elif path.exists():  # pip passes over a missing folder, and uv would fail
            links.append(str(path))
    return links


def _find_links_in_pip_files() -> str:
    settings = configparser.RawConfigParser()
    try:
        settings.read(_pip_files(), encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError):
        return ""  # pip itself says what is wrong with the file
    for section in ("install", "global"):
        for spelling in ("find-links", "find_links"):
            if settings.has_option(section, spelling):
                return settings.get(section, spelling)
    return ""


def _pip_files() -> list[Path]:
    """pip's configuration files on Linux. A later one overrides an earlier one."""
    named_file = os.environ.get("PIP_CONFIG_FILE")
    if named_file == os.devnull:
        return []
    system_files = [site_config_path("pip") / "pip.conf", Path("/etc/pip.conf")]
    user_files = [Path.home() / ".pip/pip.conf", user_config_path("pip") / "pip.conf"]
    environment_file = Path(sys.prefix, "pip.conf")
    if named_file and Path(named_file).exists():
        return [*system_files, environment_file, Path(named_file)]
    return [*system_files, *user_files, environment_file]
