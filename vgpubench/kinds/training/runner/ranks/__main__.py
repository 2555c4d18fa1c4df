"""One rank: warm up, train until told to begin, time a fixed number of steps, and train until told to stop.

Its arguments are the job's folder and the agent's process id.
"""

import hashlib
import math
import multiprocessing
import os
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.training.runner.job import (
    BEGIN_FILE,
    FINISHED_FILE,
    JOB_FILE,
    LOADED_FILE,
    STOP_FILE,
    TrainingJob,
    TrainingResult,
    TrainingSettings,
    error_file,
    result_file,
)
from vgpubench.kinds.training.runner.ranks.trainer import Trainer
from vgpubench.schema.base import Cause

_COLLECTIVE_LIMIT = timedelta(minutes=10)
_PARENT_POLL_S = 0.5
_MAX_ERROR_CHARACTERS = 400


class Rank:
    """Trains without a pause, and times the steps between the agent's orders to begin and to stop."""

    def __init__(self, settings: TrainingSettings, folder: Path) -> None:
        """Join the other ranks, and build the model."""
        self._settings = settings
        self._folder = folder
        self._local_rank = int(os.environ["LOCAL_RANK"])
        torch.set_num_threads(settings.threads)
        if settings.device == "cuda":
            self._device = torch.device("cuda", self._local_rank)
            torch.cuda.set_device(self._device)
            torch.backends.cudnn.benchmark = True
            backend = "nccl"
        else:
            self._device = torch.device("cpu")
            backend = "gloo"
        distributed.init_process_group(backend, timeout=_COLLECTIVE_LIMIT)
        self._rank = distributed.get_rank()
        self._trainer = Trainer(settings, self._device, self._rank)

    def run(self) -> None:
        """Train, write the result file, and leave the other ranks."""
        result = self._train()
        (self._folder / result_file(self._rank)).write_text(result.model_dump_json(indent=1), encoding="utf-8")
        self._value_of_rank_0(0)  # no rank leaves while rank 0 still needs its connections
        distributed.destroy_process_group()

    def _train(self) -> TrainingResult:
        settings = self._settings
        trainer = self._trainer
        first_step = trainer.train(steps=1)  # it also picks kernels and builds the gradient buckets

        loaded_from = time.time()
        warm_up = trainer.train(settings.warmup_steps)
        step_s = self._value_of_rank_0(warm_up.seconds / settings.warmup_steps)
        steps = max(settings.min_steps, math.ceil(settings.min_duration_s / step_s))
        self._tell_agent(LOADED_FILE, text=str(steps * step_s))
        self._train_until(BEGIN_FILE)

        began = time.time()
        timed = trainer.train(steps)
        ended = time.time()
        self._tell_agent(FINISHED_FILE)
        self._train_until(STOP_FILE)
        loaded_until = time.time()

        return TrainingResult(
            steps=steps,
            seconds=timed.seconds,
            items=steps * trainer.items_per_step,
            data_s=timed.data_s,
            communication_s=timed.communication_s,
            first_loss=first_step.loss,
            last_loss=timed.loss,
            weights=_weights_digest(trainer.model),
            began=began,
            ended=ended,
            loaded_from=loaded_from,
            loaded_until=loaded_until,
            versions=_versions(self._device),
        )

    def _train_until(self, marker_file: str) -> None:
        """Take untimed steps until the agent of rank 0 has written this file."""
        marker = self._folder / marker_file
        while not self._value_of_rank_0(marker.exists()):
            self._trainer.train(steps=1)

    def _value_of_rank_0(self, own_value: float) -> float:
        """All ranks must take the same number of steps, so rank 0 decides for them."""
        shared = torch.tensor([own_value], dtype=torch.float64, device=self._device)
        distributed.broadcast(shared, src=0)
        return float(shared.item())

    def _tell_agent(self, marker_file: str, text: str = "") -> None:
        """Write a marker file, if this is the node's first rank."""
        if self._local_rank == 0:
            draft = self._folder / f"{marker_file}.new"
            draft.write_text(text)
            draft.replace(self._folder / marker_file)


def _weights_digest(model: Any) -> str:
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().cpu().contiguous().numpy())
    return digest.hexdigest()[:16]


def _versions(device: Any) -> dict[str, str]:
    versions = {"torch": str(torch.__version__)}
    if device.type == "cuda":
        versions["cuda"] = torch.version.cuda
        versions["nccl"] = ".".join(map(str, torch.cuda.nccl.version()))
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
        Rank(job.settings, folder).run()
        _exit_at_once()
    except Exception as error:
        rank = os.environ["RANK"]
        draft = folder / f"rank{rank}-error.new"  # torchrun may end this rank while it writes
        draft.write_text(_failure(rank, error).outcome().model_dump_json(exclude_defaults=True), encoding="utf-8")
        draft.replace(folder / error_file(rank))
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
