"""Names the cause and the mend of the failures that engines are known to have. Pure."""

import re

from vgpubench.agent.errors import JobFailed
from vgpubench.schema.base import Cause

_MAX_CAUSE_CHARACTERS = 1000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_EXCEPTION = re.compile(r"\b[\w.]*(?:Error|Exception): \S.*")
_ERROR_LINE = re.compile(r"\b(?:error|fatal|failed|couldn't|unable)\b|^[0-9.]* ?E ", re.IGNORECASE)
_WARNING_LINE = re.compile(r"\b(?:WARNING|INFO|DEBUG|[Ww]arning)\b|^[0-9.]* ?[WID] ")
_ONLY_A_SYMPTOM = re.compile(r"See root cause above|EngineDeadError|CancelledError|exiting due to", re.IGNORECASE)
_NO_PORT = re.compile(r"address already in use|couldn't bind", re.IGNORECASE)
_NO_MEMORY = re.compile(
    r"out ?of ?memory|MemoryError|bad_alloc|ALLOC_FAILED|(?:failed|unable) to allocate|cannot allocate memory"
    r"|No available memory for the cache blocks|larger than the available KV cache memory"
    r"|larger than the maximum number of tokens that can be stored in KV cache"
    r"|is less than desired GPU memory utilization|Not enough memory",
    re.IGNORECASE,
)
_MENDS_BY_SYMPTOM = {
    "invalid literal for int() with base 10: 'MIG-": (
        "This vLLM cannot take a MIG slice by its name. Run it in a lab, where its container sees only that slice."
    ),
    "no kernel image is available": "This build of the engine has no kernels for this GPU. Use a newer image.",
    "driver version is insufficient": "The driver is too old for the engine's CUDA. Update it, or use an older image.",
    "NVIDIA driver on your system is too old": "Update the driver, or use an older image of the engine.",
    "Bfloat16 is only supported on GPUs": "This GPU has no BF16. Set the workload's `precision: fp16`.",
    "system not yet initialized": "A machine with NVSwitch needs the Fabric Manager of its driver's version running.",
}


def cause_in_log(log: str) -> str:
    """The line of an engine's log that says why it ended.

    In a Python engine that is the last exception, unless it only points to another. In others it is the first error.
    """
    lines = _plain_lines(log)
    if not lines:
        return "its log is empty"
    errors = [line for line in _error_lines(lines) if not _ONLY_A_SYMPTOM.search(line)]
    exceptions = [match[0] for match in map(_EXCEPTION.search, errors) if match]
    if exceptions:
        cause = exceptions[-1]
    elif errors:
        cause = errors[0]
    else:
        cause = lines[-1]
    return cause[:_MAX_CAUSE_CHARACTERS]


def lost_its_port(log: str) -> bool:
    """Whether the engine found its port taken."""
    return _NO_PORT.search(log) is not None


def explain(failure: JobFailed, log: str) -> JobFailed:
    """The failure, with what it and the engine's log say of its cause and mend.

    Engines tell of a lack of memory only in words, each in its own. Here those become a cause.
    """
    if failure.cause is Cause.OUT_OF_MEMORY:
        return failure
    evidence = "\n".join([str(failure), *_error_lines(_plain_lines(log))])
    if _NO_MEMORY.search(evidence):
        return JobFailed(f"out of memory: {failure}", Cause.OUT_OF_MEMORY)
    for symptom, mend in _MENDS_BY_SYMPTOM.items():
        if symptom.lower() in evidence.lower():
            return JobFailed(f"{str(failure).rstrip('.')}. {mend}", failure.cause)
    return failure


def _plain_lines(log: str) -> list[str]:
    lines = _COLOUR.sub("", log).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]


def _error_lines(lines: list[str]) -> list[str]:
    """A warning may speak of failing or of memory, and still do no harm."""
    unmarked = [line for line in lines if not _WARNING_LINE.search(line)]
    return [line for line in unmarked if _EXCEPTION.search(line) or _ERROR_LINE.search(line) or _NO_MEMORY.search(line)]
