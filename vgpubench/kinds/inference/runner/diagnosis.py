"""Names the cause and the mend of the failures that the GPU's software is known to have. Pure."""

import re

from vgpubench.agent.errors import JobFailed
from vgpubench.schema.base import Cause

_MAX_CAUSE_CHARACTERS = 1500
_ENTRY_START = re.compile(r"^(?=[IWEF][0-9]{4} |\+-+\+)", re.MULTILINE)
"""Where an entry of Triton's log, or one of its tables, begins. An entry can have many lines."""
_ENTRY_PREFIX = re.compile(r"^[IWEF][0-9]{4} [^]]*\] ")
_IMPORT_FRAME = re.compile(r"<frozen importlib[\w.]*>\([0-9]+\): \w+")
_NO_MEMORY = re.compile(
    r"out ?of ?memory|bad_alloc|failed to allocate memory|ALLOC_FAILED|MemoryError|failed to increase the shared",
    re.IGNORECASE,
)
_MENDS_BY_SYMPTOM = {
    "no associated shape profiles": (
        "TensorRT cannot take this model whole, because it lacks one of its operators. `provider: cuda` can serve it."
    ),
    "TensorRT could not build a plan": "If TensorRT lacks one of the model's operators, `provider: cuda` can serve it.",
    "int8 is not configured in the builder": (
        "This TensorRT needs a flag for INT8 that Triton cannot set beside FP16. Use `provider: tensorrt-plan`."
    ),
    "no kernel image is available": (
        "This build has no kernels for this GPU. In a lab, set a newer `container.triton_tag`; "
        "on this computer, try another `provider`."
    ),
    "driver version is insufficient": (
        "The driver is too old for this CUDA. Update it, or in a lab set an older `container.triton_tag`."
    ),
    "invalid or unsupported gpu id": (
        "CUDA sees no GPU that Triton can use. Check that the driver's libcuda.so.1 is installed, and that a machine "
        "with NVSwitch runs the Fabric Manager."
    ),
    "No module named": (
        "A Python model finds only its Triton's packages. Put others beside its model.py, or in the image."
    ),
    "system not yet initialized": "A machine with NVSwitch needs the Fabric Manager of its driver's version running.",
}
_CUDA_GRAPHS_MEND = (
    "Some Triton releases fail with CUDA graphs, or answer with an earlier request's outputs. "
    "Set another `container.triton_tag`, or the workload's `cuda_graphs: off`."
)
_PINNED_MEMORY_FAILURE = re.compile(r"(pinned system memory|CUDA memory pool).*operation not supported")
_PINNED_MEMORY_MEND = (
    "This GPU refuses Triton's memory pools, as some vGPUs do. "
    "Set the lab's `container.pinned_memory_mb` and `container.cuda_memory_mb` to 0."
)


def cause_in_log(log: str) -> str:
    """The entry of Triton's log that says why it ended, on one line."""
    entries = [entry for entry in _ENTRY_START.split(log) if entry.strip()]
    if not entries:
        return "its log is empty"
    load_failures = [entry for entry in entries if "failed to load" in entry]
    last_line = entries[-1].strip().splitlines()[-1]
    cause = load_failures[0] if load_failures else last_line
    cause = _ENTRY_PREFIX.sub("", cause)
    cause = cause.replace("\\n", " ")  # newer servers escape the line ends within an entry
    cause = _IMPORT_FRAME.sub("", cause)
    return " ".join(cause.split())[:_MAX_CAUSE_CHARACTERS]


def explain(failure: JobFailed, log: str, cuda_graphs: bool = False) -> JobFailed:
    """The failure, with what it and Triton's log say of its cause and mend.

    TensorRT, CUDA and ONNX Runtime tell of a lack of memory only in words, each in its own. Here those become a cause.
    """
    if failure.cause is Cause.OUT_OF_MEMORY:
        return failure
    error_lines = [line for line in log.splitlines() if _is_error_line(line)]
    evidence = "\n".join([str(failure), *error_lines])
    if _NO_MEMORY.search(evidence):
        return JobFailed(f"out of memory: {failure}", Cause.OUT_OF_MEMORY)
    for symptom, mend in _MENDS_BY_SYMPTOM.items():
        if symptom.lower() in evidence.lower():
            return _with_mend(failure, mend)
    if cuda_graphs and (failure.cause is Cause.WRONG_OUTPUT or "CUDA graph" in evidence):
        return _with_mend(failure, _CUDA_GRAPHS_MEND)
    if _PINNED_MEMORY_FAILURE.search(log):  # only a warning in the log, and what fails later does not name it
        return _with_mend(failure, _PINNED_MEMORY_MEND)
    return failure


def _is_error_line(line: str) -> bool:
    """Whether Triton or ONNX Runtime has marked the line as an error."""
    return line.startswith("E") or "[E:" in line


def _with_mend(failure: JobFailed, mend: str) -> JobFailed:
    return JobFailed(f"{str(failure).rstrip('.')}. {mend}", failure.cause)
