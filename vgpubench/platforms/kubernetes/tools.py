"""Packs the tools of `in_pod` into the zip file that each pod gets first, and names the folders of a pod."""

import io
import zipfile
from functools import cache
from pathlib import Path

WORK = "/work"
"""The pod's own files."""
STORE = "/store"
"""Models, packages and engines: the node's volume, or else the pod's own copies."""
TOOLS = f"{WORK}/tools.zip"

_OLDEST_PYTHON = (3, 11)
_MAIN = f"""
import importlib, sys
if sys.version_info < {_OLDEST_PYTHON}:
    sys.exit("its image has Python %d.%d, and the agent needs 3.11 or newer" % sys.version_info[:2])
from in_pod.archive import BrokenArchive
try:
    importlib.import_module("in_pod." + sys.argv[1]).main(*sys.argv[2:])
except (OSError, BrokenArchive) as error:
    sys.exit(str(error))
"""


def tool(name: str, *arguments: str) -> list[str]:
    """The command that runs a module of `in_pod`. It heeds none of the image's `PYTHON` variables."""
    return ["python3", "-I", TOOLS, name, *arguments]


@cache
def tools_zip() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", _MAIN)
        for file in sorted((Path(__file__).parent / "in_pod").glob("*.py")):
            archive.writestr(f"in_pod/{file.name}", file.read_bytes())
    return packed.getvalue()
