"""Prints what a pod sees of its image and its node, as JSON."""

import json
import os
import platform
import sys
from importlib.util import find_spec
from pathlib import Path

_PROCESSORS = Path("/sys/devices/system/cpu")


def main(*modules: str) -> None:
    """`modules` are those of which to say whether the image has them."""
    allowed = sorted(os.sched_getaffinity(0))
    facts = {
        "python": sys.version_info[:2],
        "machine": platform.machine(),
        "libc": platform.libc_ver(),
        "cuda": os.environ.get("CUDA_VERSION"),
        "modules": [module for module in modules if find_spec(module)],
        "processor": _first_value("/proc/cpuinfo", "model name") or platform.machine(),
        "memory_kib": int(_first_value("/proc/meminfo", "MemTotal").split()[0]),
        "cores": _physical_cores() or [[thread] for thread in allowed],
        "allowed_threads": allowed,
    }
    print(json.dumps(facts))


def _first_value(file: str, key: str) -> str:
    for line in Path(file).read_text(errors="replace").splitlines():
        if line.startswith(key):
            return line.partition(":")[2].strip()
    return ""


def _physical_cores() -> list[list[int]]:
    """Each one's hardware threads."""
    by_siblings: dict[str, list[int]] = {}
    for file in _PROCESSORS.glob("cpu[0-9]*/topology/thread_siblings_list"):
        thread = int(file.parent.parent.name.removeprefix("cpu"))
        by_siblings.setdefault(file.read_text(), []).append(thread)
    return sorted(sorted(threads) for threads in by_siblings.values())
