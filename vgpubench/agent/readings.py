"""A runner that takes every NVML reading of a tenant's GPU once, for the self-test."""

import contextlib
import json
import subprocess
from pathlib import Path

from vgpubench.agent.nvml import NvmlDevice
from vgpubench.agent.runners import BaseRunner, JobContext
from vgpubench.schema.jobs import JobOutcome, Telemetry

_SMI_LIMIT_S = 60


class Runner(BaseRunner):
    """Its job has no details and no stages."""

    def run(self, context: JobContext) -> JobOutcome:
        """The readings as they came stay in the job's folder, beside what `nvidia-smi` says of the same GPU."""
        _save_nvidia_smi(context.folder / "nvidia-smi.txt")

        gpu = NvmlDevice.by_uuid(context.gpu_uuids[0])
        device = gpu.identity()
        readings = gpu.readings()
        process_ids = gpu.process_ids()
        licence = gpu.licence_check("before")
        raw = {
            "device": device.model_dump(),
            "readings": readings,
            "throttles": sorted(gpu.throttle_reasons()),
            "processes": None if process_ids is None else len(process_ids),
            "licence": None if licence is None else licence.model_dump(),
            "missing": gpu.missing,
        }
        (context.folder / "nvml.json").write_text(json.dumps(raw, indent=1), encoding="utf-8")

        working = {name: value for name, value in readings.items() if value is not None}
        checks = () if licence is None else (licence,)
        return JobOutcome(device=device, checks=checks, telemetry=Telemetry(mean=working, missing=gpu.missing))


def _save_nvidia_smi(file: Path) -> None:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired), file.open("wb") as output:
        subprocess.run(["nvidia-smi", "--query"], stdout=output, stderr=output, timeout=_SMI_LIMIT_S)
