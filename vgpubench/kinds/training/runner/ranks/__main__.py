"""One rank: warm up, train until told to begin, make the timed run, and train until told to stop.

Its arguments are the job's folder and the agent's process id.
"""

import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path

import torch

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.training.runner.job import JOB_FILE, TrainingJob, TrainingResult, error_file, result_file
from vgpubench.kinds.training.runner.ranks.all_reduce import bus_bandwidth_gb_s
from vgpubench.kinds.training.runner.ranks.group import Group
from vgpubench.kinds.training.runner.ranks.throughput import measure_throughput
from vgpubench.schema.base import Cause

_PARENT_POLL_S = 0.5
_MAX_ERROR_CHARACTERS = 400


def _run(job: TrainingJob, folder: Path) -> None:
    """Join the other ranks, train, write the result file, and leave."""
    group = Group(job, folder)
    bandwidth_gb_s = bus_bandwidth_gb_s(group) if job.nodes > 1 else None
    result = _measure(job, group)
    result = result.model_copy(update={"all_reduce_gb_s": bandwidth_gb_s, "versions": _versions(job)})
    (folder / result_file(group.rank)).write_text(result.model_dump_json(indent=1), encoding="utf-8")
    group.leave()


def _measure(job: TrainingJob, group: Group) -> TrainingResult:
    if job.settings.recipe is None:
        return measure_throughput(job.settings, group)
    from vgpubench.kinds.training.runner.ranks.quality import QualityRun  # it needs packages that throughput does not

    return QualityRun(job, group).measure()


def _versions(job: TrainingJob) -> dict[str, str]:
    versions = {"torch": str(torch.__version__)}
    if job.settings.device == "cuda":
        versions["cuda"] = torch.version.cuda
        versions["nccl"] = ".".join(map(str, torch.cuda.nccl.version()))
    if job.settings.dali is not None:
        versions["dali"] = sys.modules["nvidia.dali"].__version__
    if job.settings.sentences is not None:
        versions["sacrebleu"] = sys.modules["sacrebleu"].__version__
    return versions


def _exit_when_orphaned(agent_pid: int) -> None:
    """A rank has a session of its own, so nothing else would end it if the agent or `torchrun` were killed."""
    torchrun_pid = os.getppid()
    agent_folder = Path(f"/proc/{agent_pid}/cwd")  # unlike /proc/PID, a zombie has none
    while os.getppid() == torchrun_pid and agent_folder.exists():
        time.sleep(_PARENT_POLL_S)
    os._exit(1)


def _failure(rank: str, error: Exception) -> JobFailed:
    words = " ".join(str(error).split())[:_MAX_ERROR_CHARACTERS]
    message = f"rank {rank} failed: {type(error).__name__}: {words}"
    if isinstance(error, torch.cuda.OutOfMemoryError):
        return JobFailed(message, Cause.OUT_OF_MEMORY)
    return JobFailed.from_error(error, message)


def _exit_at_once() -> None:
    """End a rank that has finished. Gloo's threads abort the process if they free a tensor while Python shuts down."""
    for loader_worker in multiprocessing.active_children():
        loader_worker.terminate()  # it takes this signal from its parent for a normal end
        loader_worker.join()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def main(folder: Path, agent_pid: int) -> None:
    """Be one rank of the job in the folder. An error is left there for the agent."""
    threading.Thread(target=_exit_when_orphaned, args=(agent_pid,), daemon=True).start()
    try:
        job = TrainingJob.model_validate_json((folder / JOB_FILE).read_bytes())
        _run(job, folder)
        _exit_at_once()
    except Exception as error:
        rank = os.environ["RANK"]
        draft = folder / f"rank{rank}-error.new"  # torchrun may end this rank while it writes
        draft.write_text(_failure(rank, error).outcome().model_dump_json(exclude_defaults=True), encoding="utf-8")
        draft.replace(folder / error_file(rank))
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
