"""Forward, backward and optimizer steps under DistributedDataParallel, and where their time goes."""

import math
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from vgpubench.kinds.training.runner.job import TrainingSettings
from vgpubench.kinds.training.runner.ranks.batches import batches
from vgpubench.kinds.training.runner.ranks.networks import Translator, resnet50


@dataclass(frozen=True)
class Steps:
    seconds: float
    data_s: float
    communication_s: float
    loss: float | None
    """Of the last step. None if it is not finite."""


class Trainer:
    def __init__(self, settings: TrainingSettings, device: Any, rank: int) -> None:
        self._device = device
        self._images = settings.model == "resnet50"
        torch.manual_seed(settings.seed)
        if self._images:
            layout = torch.channels_last if device.type == "cuda" else torch.contiguous_format
            network = resnet50().to(device, memory_format=layout)
            self._optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
        else:
            network = Translator(settings).to(device)
            self._optimizer = torch.optim.Adam(network.parameters(), lr=1e-4, betas=(0.9, 0.98), fused=True)
        self.model = torch.nn.parallel.DistributedDataParallel(
            network,
            device_ids=[device] if device.type == "cuda" else None,
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
        )
        self._gradients_ready: Any = None

        def reduce(group: Any, bucket: distributed.GradBucket) -> torch.futures.Future[torch.Tensor]:
            if bucket.is_last():
                self._gradients_ready = self._mark()
            return allreduce_hook(group, bucket)

        self.model.register_comm_hook(None, reduce)
        half = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(settings.precision)
        self._autocast = torch.autocast(device.type, half, enabled=half is not None)
        self._scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")
        torch.manual_seed(settings.seed + 1 + rank)
        self._batches = batches(settings, device)
        self.items_per_step = settings.batch_size * (1 if self._images else settings.input_size)

    def run(self, steps: int) -> Steps:
        self._finish()
        began, data, communication = time.perf_counter(), [], []
        for _ in range(steps):
            asked = self._mark()
            inputs, targets = next(self._batches)
            data.append((asked, self._mark()))
            with self._autocast:
                logits = self.model(*inputs).flatten(0, -2)
                loss = torch.nn.functional.cross_entropy(logits, targets.flatten(), label_smoothing=0.1)
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()
            communication.append((self._gradients_ready, self._mark()))
            self._scaler.step(self._optimizer)
            self._scaler.update()
        self._finish()
        seconds, last = time.perf_counter() - began, loss.item()
        return Steps(seconds, self._total_s(data), self._total_s(communication), last if math.isfinite(last) else None)

    def _finish(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.synchronize()

    def _mark(self) -> Any:
        """On a GPU, a point in its own queue: waits that it hides behind other work cost nothing."""
        if self._device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def _total_s(self, spans: list[tuple[Any, Any]]) -> float:
        on_gpu = self._device.type == "cuda"
        return float(sum(start.elapsed_time(end) / 1000 if on_gpu else end - start for start, end in spans))
