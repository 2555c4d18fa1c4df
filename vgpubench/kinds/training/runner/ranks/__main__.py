"""One rank: warm up, train until told to begin, time a fixed number of steps, and train until told to stop."""

import hashlib
import math
import os
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed

from vgpubench.kinds.training.runner import job as files
from vgpubench.kinds.training.runner.job import TrainingJob, TrainingResult
from vgpubench.kinds.training.runner.ranks.trainer import Trainer


def main(folder: Path) -> None:
    job = TrainingJob.model_validate_json((folder / files.SETTINGS_FILE).read_bytes())
    settings, local_rank = job.settings, int(os.environ["LOCAL_RANK"])
    torch.set_num_threads(settings.threads)
    device = torch.device("cuda", local_rank) if settings.device == "cuda" else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(seconds=600))
    rank = distributed.get_rank()
    trainer = Trainer(settings, device, rank)

    def agreed(value: float) -> float:
        """Rank 0's, so that all take the same number of steps."""
        shared = torch.tensor([value], dtype=torch.float64, device=device)
        distributed.broadcast(shared, 0)
        return float(shared.item())

    def announce(name: str, text: str = "") -> None:
        if local_rank == 0:
            (folder / f"{name}.new").write_text(text)
            (folder / f"{name}.new").replace(folder / name)

    def train_until(name: str) -> None:
        while not agreed((folder / name).exists()):
            trainer.run(1)

    first_loss = trainer.run(1).loss  # it also picks kernels and builds the gradient buckets
    loaded_from = time.time()
    step_s = agreed(trainer.run(settings.warmup_steps).seconds / settings.warmup_steps)
    steps = max(settings.min_steps, math.ceil(settings.min_duration_s / step_s))
    announce(files.LOADED_FILE, str(steps * step_s))
    train_until(files.GO_FILE)
    began = time.time()
    timed = trainer.run(steps)
    ended = time.time()
    announce(files.FINISHED_FILE)
    train_until(files.STOP_FILE)
    loaded_until, digest = time.time(), hashlib.sha256()
    for parameter in trainer.model.parameters():
        digest.update(parameter.detach().cpu().contiguous().numpy())
    versions = {"torch": str(torch.__version__)}
    if device.type == "cuda":
        versions |= {"cuda": torch.version.cuda, "nccl": ".".join(map(str, torch.cuda.nccl.version()))}
    result = TrainingResult(
        steps=steps,
        seconds=timed.seconds,
        items=steps * trainer.items_per_step,
        data_s=timed.data_s,
        communication_s=timed.communication_s,
        first_loss=first_loss,
        last_loss=timed.loss,
        weights=digest.hexdigest()[:16],
        began=began,
        ended=ended,
        loaded_from=loaded_from,
        loaded_until=loaded_until,
        versions=versions,
    )
    (folder / files.rank_file(rank)).write_text(result.model_dump_json(indent=1), encoding="utf-8")
    agreed(0)
    distributed.destroy_process_group()


def _end_with(agent: int) -> None:
    """Our session is our own, so nothing else would end us if the agent or `torchrun` were killed."""
    parent = os.getppid()
    while os.getppid() == parent and Path(f"/proc/{agent}/cwd").exists():
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=(int(sys.argv[2]),), daemon=True).start()
    try:
        main(Path(sys.argv[1]))
    except Exception as error:
        text = f"rank {os.environ['RANK']} failed: {type(error).__name__}: {' '.join(str(error).split())[:400]}"
        Path(sys.argv[1], files.error_file(os.environ["RANK"])).write_text(text, encoding="utf-8")
        raise
