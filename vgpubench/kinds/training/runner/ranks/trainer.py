"""Forward, backward and optimizer steps under DistributedDataParallel, and where their time goes."""

import hashlib
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from vgpubench.kinds.training.runner.job import TrainingSettings
from vgpubench.kinds.training.runner.ranks.batches import Batch
from vgpubench.kinds.training.runner.ranks.networks import network_for
from vgpubench.kinds.training.runner.ranks.optimizers import optimizer_for

IGNORED_TARGET = -100
"""Stands for padding among a batch's targets."""

_USUAL_LABEL_SMOOTHING = 0.1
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
    items: int
    mean_loss: float
    last_loss: float


class Trainer:
    """One rank's model and optimizer."""

    def __init__(self, settings: TrainingSettings, device: Any) -> None:
        self._on_gpu = device.type == "cuda"
        torch.manual_seed(settings.seed)
        self._network = network_for(settings, device)
        self._optimizer = optimizer_for(self._network, settings)
        smoothing = settings.recipe.label_smoothing if settings.recipe else _USUAL_LABEL_SMOOTHING
        self._cross_entropy = torch.nn.CrossEntropyLoss(ignore_index=IGNORED_TARGET, label_smoothing=smoothing)

        self._model = torch.nn.parallel.DistributedDataParallel(
            self._network,
            device_ids=[device] if self._on_gpu else None,
            broadcast_buffers=False,
            gradient_as_bucket_view=True,
        )
        self._backward_ended: Timestamp = None
        self._model.register_comm_hook(None, self._reduce_gradients)

        autocast_type = _AUTOCAST_TYPES.get(settings.precision)
        self._autocast = torch.autocast(device.type, autocast_type, enabled=autocast_type is not None)
        self._scaler = torch.amp.GradScaler(device.type, enabled=settings.precision == "fp16")

    def train(self, batches: Iterator[Batch], steps: int, learning_rates: Sequence[float] = ()) -> StepTimes:
        """Take this many steps, each at its own learning rate if those are given. Every rank must do so together."""
        data_waits = []
        communication_waits = []
        losses = []
        items = 0
        self._wait_for_device()
        began = time.perf_counter()
        for step in range(steps):
            batch_wanted = self._timestamp()
            batch = next(batches)
            data_waits.append((batch_wanted, self._timestamp()))
            items += batch.items

            with self._autocast:
                logits = self._model(*batch.inputs).flatten(0, -2)
                loss = self._cross_entropy(logits, batch.targets.flatten())
            losses.append(loss.detach())
            self._optimizer.zero_grad()
            self._scaler.scale(loss).backward()
            communication_waits.append((self._backward_ended, self._timestamp()))

            if learning_rates:
                for parameter_group in self._optimizer.param_groups:
                    parameter_group["lr"] = learning_rates[step]
            self._scaler.step(self._optimizer)
            self._scaler.update()
        self._wait_for_device()
        seconds = time.perf_counter() - began

        return StepTimes(
            seconds=seconds,
            data_s=self._total_s(data_waits),
            communication_s=self._total_s(communication_waits),
            items=items,
            mean_loss=self._mean_of(torch.stack(losses)),
            last_loss=losses[-1].item(),
        )

    @contextmanager
    def evaluating(self) -> Iterator[Any]:
        """The network, ready to be scored. The ranks average their batch statistics, so that all score one model."""
        for module in self._network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                for statistic in (module.running_mean, module.running_var):
                    distributed.all_reduce(statistic)
                    statistic /= distributed.get_world_size()
        self._network.eval()
        with torch.no_grad(), self._autocast:
            yield self._network
        self._network.train()

    def state(self) -> dict[str, Any]:
        """All that training changes. Its tensors are the trainer's own, and no copies."""
        return {
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._scaler.load_state_dict(state["scaler"])

    def weights_norm(self) -> float:
        """The norm of all weights, without the biases and the normalisations' parameters."""
        weights = [parameter.detach() for parameter in self._network.parameters() if parameter.ndim > 1]
        return float(torch.stack(torch._foreach_norm(weights)).norm())

    def weights_digest(self) -> str:
        digest = hashlib.sha256()
        for parameter in self._network.parameters():
            digest.update(parameter.detach().cpu().contiguous().numpy())
        return digest.hexdigest()[:16]

    def _reduce_gradients(self, group: Any, bucket: distributed.GradBucket) -> torch.futures.Future[torch.Tensor]:
        """The usual all-reduce, which also notes when the last gradients are ready for it."""
        if bucket.is_last():
            self._backward_ended = self._timestamp()
        return allreduce_hook(group, bucket)

    def _mean_of(self, losses: Any) -> float:
        """In FP16 a batch may overflow, and its step is skipped. The mean is then not finite only if all did."""
        if self._scaler.is_enabled():
            losses = losses[losses.isfinite()]
        return float(losses.mean())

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


def finite_or_none(loss: float) -> float | None:
    return loss if math.isfinite(loss) else None
