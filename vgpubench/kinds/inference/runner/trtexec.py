"""Builds the `tensorrt-plan` provider's engine with trtexec, TensorRT's command."""

import shutil
import subprocess
import time
from pathlib import Path

from vgpubench.agent.errors import JobFailed, cause_of_exit
from vgpubench.agent.stages import Tick
from vgpubench.kinds.inference.runner.engines import BUILD_LIMIT_S
from vgpubench.kinds.inference.runner.job import MODEL_FILE, PLAN_FILE, Engine
from vgpubench.schema.base import Check

_TRTEXEC_FOLDERS = "/usr/src/tensorrt/bin:/opt/tensorrt/bin"
"""NVIDIA's images keep trtexec here, and not all have it on the PATH."""
_ERROR_MARK = "[E]"
_ERRORS_SHOWN = 3


def build_plan(engine: Engine, model_folder: Path, log_file: Path, tick: Tick) -> None:
    """Build a plan of the ONNX model, into the engine's folder."""
    trtexec = _find_trtexec()
    command = [
        trtexec,
        f"--onnx={model_folder / MODEL_FILE}",
        f"--saveEngine={Path(engine.folder, PLAN_FILE)}",
        "--skipInference",
        *engine.trtexec_arguments,
    ]
    if _takes_precision_flags(trtexec):
        command += engine.precision_flags

    deadline = time.monotonic() + BUILD_LIMIT_S
    with log_file.open("wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise JobFailed(f"TensorRT had not built its plan after {BUILD_LIMIT_S} s")
            tick()
    finally:
        process.kill()
        process.wait()
    if process.returncode < 0:
        raise JobFailed(f"trtexec was killed by signal {-process.returncode}", cause_of_exit(process.returncode))
    if process.returncode > 0:
        raise JobFailed(f"TensorRT could not build a plan: {_first_errors(log_file)}")


def precision_checks(engine: Engine) -> list[Check]:
    """A warning for INT8 under TensorRT 11. That takes every layer's type from the model, whose others are FP32."""
    if "--int8" not in engine.precision_flags or _takes_precision_flags(_find_trtexec()):
        return []
    detail = "this TensorRT ran the layers that are not INT8 in FP32. An image with TensorRT 10 runs them in FP16"
    return [Check(name="precision", outcome="warn", detail=detail)]


def _find_trtexec() -> str:
    found = shutil.which("trtexec") or shutil.which("trtexec", path=_TRTEXEC_FOLDERS)
    if found is None:
        raise JobFailed(
            "the image has no trtexec to build a plan with. Use NVIDIA's full image, whose tag ends in `-py3`, "
            "or `provider: tensorrt`"
        )
    return found


def _takes_precision_flags(trtexec: str) -> bool:
    """Whether its help lists `--fp16` as an option, and does not merely mention it."""
    usage = subprocess.run([trtexec, "--help"], stdin=subprocess.DEVNULL, capture_output=True)
    return any(line.split()[:1] == [b"--fp16"] for line in usage.stdout.splitlines())


def _first_errors(log_file: Path) -> str:
    """The log's first errors, or if it has none, its last line."""
    lines = log_file.read_text(errors="replace").splitlines()
    errors = [line.partition(_ERROR_MARK)[2].strip() for line in lines if _ERROR_MARK in line]
    return " ".join(errors[:_ERRORS_SHOWN] or lines[-1:])
