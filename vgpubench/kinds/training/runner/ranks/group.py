"""One rank's place among the others, and the files by which it keeps in step with its agent."""

import multiprocessing
import os
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from vgpubench.kinds.training.runner.image_files import bytes_read_from_storage
from vgpubench.kinds.training.runner.job import HEARTBEAT_FILE, TrainingJob
from vgpubench.kinds.training.runner.nccl import nccl_variables

T = TypeVar("T")

_COLLECTIVE_LIMIT = timedelta(minutes=10)
_HEARTBEAT_S = 1


class Group:
    """The ranks of one job, as one of them sees them. All must call its collective methods together."""

    def __init__(self, job: TrainingJob, folder: Path) -> None:
        """Take a device, and join the other ranks."""
        self.folder = folder
        self._local_rank = int(os.environ["LOCAL_RANK"])
        self._last_heartbeat = 0.0
        torch.set_num_threads(job.settings.threads)
        if job.settings.device == "cuda":
            self.device = torch.device("cuda", self._local_rank)
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
            os.environ.update(nccl_variables(job.settings.nccl, torch.cuda.nccl.version()))
            backend = "nccl"
        else:
            self.device = torch.device("cpu")
            backend = "gloo"
        distributed.init_process_group(backend, timeout=_COLLECTIVE_LIMIT)
        self.rank: int = distributed.get_rank()
        self.size: int = distributed.get_world_size()

    # Collective methods

    def value_of_rank_0(self, own_value: float) -> float:
        """All ranks must take the same number of steps, so rank 0 decides for them."""
        shared = torch.tensor([own_value], dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, src=0)
        return float(shared.item())

    def object_of_rank_0(self, own: T) -> T:
        shared = [own]
        distributed.broadcast_object_list(shared, src=0)
        return shared[0]

    def sum(self, own_value: float) -> float:
        total = torch.tensor([own_value], dtype=torch.float64, device=self.device)
        distributed.all_reduce(total)
        return float(total.item())

    def gather(self, own: list[T]) -> list[T]:
        """The items of all ranks."""
        of_each: list[Any] = [None] * self.size
        distributed.all_gather_object(of_each, own)
        return [item for items in of_each for item in items]

    def wait_for_all(self) -> None:
        self.sum(0)

    def is_told(self, marker_file: str) -> bool:
        """Whether the agent of rank 0 has written this file."""
        return bool(self.value_of_rank_0((self.folder / marker_file).exists()))

    def leave(self) -> None:
        self.value_of_rank_0(0)  # no rank leaves while rank 0 still needs its connections
        distributed.destroy_process_group()

    # This rank alone

    def tell_agent(self, marker_file: str, text: str = "") -> None:
        """Write a marker file, if this is the node's first rank."""
        if self._local_rank == 0:
            draft = self.folder / f"{marker_file}.new"
            draft.write_text(text)
            draft.replace(self.folder / marker_file)

    def with_heartbeat(self, batches: Iterable[T]) -> Iterator[T]:
        """Pass batches on, and `beat` before each."""
        for batch in batches:
            self.beat()
            yield batch

    def beat(self) -> None:
        """Show the agent that the work goes on."""
        if time.monotonic() - self._last_heartbeat > _HEARTBEAT_S:
            self._last_heartbeat = time.monotonic()
            (self.folder / HEARTBEAT_FILE).touch()


class StorageMeter:
    """Counts what a rank and its loader workers read from storage, from the moment when it is made."""

    def __init__(self) -> None:
        self._before = self._read()

    def bytes_so_far(self) -> int | None:
        now = self._read()
        if now is None or self._before is None:
            return None
        return now - self._before

    @staticmethod
    def _read() -> int | None:
        workers = [worker.pid for worker in multiprocessing.active_children() if worker.pid]
        return bytes_read_from_storage([os.getpid(), *workers])
