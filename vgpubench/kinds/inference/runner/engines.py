"""TensorRT engines: each is built once, by one tenant, on the device that will run it."""

import fcntl
import hashlib
import json
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import MODEL_FILE, PLAN_FILE, Engine
from vgpubench.schema.base import Check

BUILD_LIMIT_S = 3600
BUILD_LOG = "engine-build.log"

_DIGESTS_FILE = "digests.json"
"""Written when a build has ended. An engine that lacks it, or no longer matches it, is built again."""
_TRTEXEC_FOLDERS = "/usr/src/tensorrt/bin:/opt/tensorrt/bin"
"""NVIDIA's images keep trtexec here, and not all have it on the PATH."""

Tick = Callable[[], None]


def ensure_engine(folder: Path, build: Callable[[], None], tick: Tick) -> None:
    """Call `build` to fill the folder, unless it holds an intact engine. `tick` is called while another builds."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _locked(folder.with_name(f"{folder.name}.lock"), tick):
        if is_intact(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        build()
        digests = _digests(folder)
        if not digests:
            raise JobFailed("TensorRT built no engine, so it would not do the work. `provider: cuda` needs none")
        (folder / _DIGESTS_FILE).write_text(json.dumps(digests), encoding="utf-8")


def is_intact(folder: Path) -> bool:
    try:
        return bool(json.loads((folder / _DIGESTS_FILE).read_bytes()) == _digests(folder))
    except (OSError, ValueError):
        return False


def engine_check(folder: Path) -> Check:
    """ONNX Runtime builds anew, in place and beside the other tenants' load, when it cannot use the cached engine."""
    changed = "the TensorRT engine changed while it was served, so it was not the one that was built alone"
    return Check.that("provider", is_intact(folder), changed, "TensorRT served the engine that was built for it")


def build_plan(engine: Engine, model_folder: Path, log: Path, tick: Tick) -> None:
    """Build a native plan with trtexec."""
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
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise JobFailed(f"TensorRT had not built its plan after {BUILD_LIMIT_S} s")
            tick()
    finally:
        process.kill()
        process.wait()
    if process.returncode < 0:
        raise JobFailed(f"trtexec was killed by signal {-process.returncode}")
    if process.returncode:
        raise JobFailed(f"TensorRT could not build a plan: {_first_errors(log)}")


def plan_precision_checks(engine: Engine) -> list[Check]:
    """TensorRT 11 takes every layer's type from the model, and ours keeps what is not INT8 in FP32."""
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
    usage = subprocess.run([trtexec, "--help"], stdin=subprocess.DEVNULL, capture_output=True)
    return any(line.split()[:1] == [b"--fp16"] for line in usage.stdout.splitlines())


def _first_errors(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    errors = [line.partition("[E]")[2].strip() for line in lines if "[E]" in line]
    return " ".join(errors[:3] or lines[-1:])


def _digests(folder: Path) -> dict[str, str]:
    digests = {}
    for file in sorted(folder.iterdir()):
        if file.suffix in (".engine", ".profile", ".plan"):
            with file.open("rb") as content:
                digests[file.name] = hashlib.file_digest(content, "sha256").hexdigest()
    return digests


@contextmanager
def _locked(path: Path, tick: Tick) -> Iterator[None]:
    """Equal slices of one machine share an engine, and their containers share this file."""
    with path.open("w") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                tick()
        yield
