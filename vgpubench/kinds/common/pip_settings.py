"""Reads the one setting of pip's that uv does not read itself: `find-links`."""

import configparser
import os
import sys
from pathlib import Path

from platformdirs import site_config_path, user_config_path


def pip_find_links() -> list[str]:
    """The folders and pages of wheels that pip's `find-links` setting names."""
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
