"""Forward, backward and optimizer steps under DistributedDataParallel, and where their time goes."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from vgpubench.kinds.training.runner.job import TrainingSettings
from vgpubench.kinds.training.runner.ranks.batches import endless_batches
from vgpubench.kinds.training.runner.ranks.networks import Translator, resnet50

_AUTOCAST_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}

Timestamp = Any
"""Seconds on a CPU. On a GPU, an event in its queue, so that a wait that it hides behind other work costs nothing."""


@dataclass(frozen=True)
class StepTimes:
    """How long some steps took in all, and how much of that they waited."""

    seconds: float
    data_s: float
    """For batches."""
    communication_s: float
    """For the other ranks' gradients, after the backward pass had ended."""
    loss: float | None
    """Of the last step. None if it is not finite."""


class Trainer:
    """One rank's model, optimizer and data."""

    def __init__(self, settings: TrainingSettings, device: Any, rank: int) -> None:
        self._on_gpu = device.type == "cuda"
        torch.manual_seed(settings.seed)
        if settings.model == "resnet50":
            memory_format = torch.channels_last if self._on_gpu else torch.contiguous_format
            network = resnet50().to(device, memory_format=memory_format)
            self._optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
            self.items_per_step = settings.batch_size
        else:
            network = Translator(settings).to(device)
            self._optimizer = torch.optim.Adam(network.parameters(), lr=1e-4, betas=(0.9, 0.98), fused=True)
            self.items_per_step = settings.batch_size * settings.input_size

        self.model = torch.nn.parallel.DistributedDataParallel(
            network,
            device_ids=[device] if self._on_gpu else None,
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
        )
        self._backward_ended: Timestamp = None
        self.model.register_comm_hook(None, self._reduce_gradients)

        autocast_type = _AUTOCAST_TYPES.get(settings.precision)
        self._autocast = torch.autocast(device.type, autocast_type, enabled=autocast_type is not None)
        self._scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")

        torch.manual_seed(settings.seed + 1 + rank)  # the ranks have equal weights, and different data
        self._batches = endless_batches(settings, device)

    def train(self, steps: int) -> StepTimes:
        """Take this many steps. Every rank must do so together."""
        data_waits = []
        communication_waits = []
        self._wait_for_device()
        began = time.perf_counter()
        for _ in range(steps):
            batch_wanted = self._timestamp()
            inputs, targets = next(self._batches)
            data_waits.append((batch_wanted, self._timestamp()))

            with self._autocast:
                logits = self.model(*inputs).flatten(0, -2)
                loss = torch.nn.functional.cross_entropy(logits, targets.flatten(), label_smoothing=0.1)
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()
            communication_waits.append((self._backward_ended, self._timestamp()))

            self._scaler.step(self._optimizer)
            self._scaler.update()
        self._wait_for_device()
        seconds = time.perf_counter() - began

        last_loss = loss.item()
        return StepTimes(
            seconds=seconds,
            data_s=self._total_s(data_waits),
            communication_s=self._total_s(communication_waits),
            loss=last_loss if math.isfinite(last_loss) else None,
        )

    def _reduce_gradients(self, group: Any, bucket: distributed.GradBucket) -> torch.futures.Future[torch.Tensor]:
        """The usual all-reduce, which also notes when the last gradients are ready for it."""
        if bucket.is_last():
            self._backward_ended = self._timestamp()
        return allreduce_hook(group, bucket)

    def _wait_for_device(self) -> None:
        if self._on_gpu:
            torch.cuda.synchronize()

    def _timestamp(self) -> Timestamp:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def _total_s(self, spans: list[tuple[Timestamp, Timestamp]]) -> float:
        if self._on_gpu:
            total_ms = sum(start.elapsed_time(end) for start, end in spans)
            return float(total_ms / 1000)
        return float(sum(end - start for start, end in spans))
