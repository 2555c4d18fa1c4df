"""Measures the bandwidth between the ranks, before they train."""

import time

import torch
from torch import distributed

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.training.runner.ranks.group import Group

_MESSAGE_BYTES = {"cuda": 256 * 2**20, "cpu": 16 * 2**20}
_TIMED_EXCHANGES = 5


def bus_bandwidth_gb_s(group: Group) -> float:
    """The bus bandwidth of an all-reduce, as nccl-tests define it: comparable with one link's, at any size of job."""
    message_bytes = _MESSAGE_BYTES[group.device.type]
    message = torch.ones(message_bytes // 4, dtype=torch.float32, device=group.device)
    distributed.all_reduce(message)  # the first also sets the connections up
    if not bool((message == group.size).all()):
        raise JobFailed("the all-reduce test gave a wrong sum")

    group.wait_for_all()
    began = time.perf_counter()
    for _ in range(_TIMED_EXCHANGES):
        distributed.all_reduce(message)
    message[0].item()  # waits for a GPU
    exchange_s = (time.perf_counter() - began) / _TIMED_EXCHANGES
    bytes_on_each_link = message_bytes * 2 * (group.size - 1) / group.size
    return bytes_on_each_link / exchange_s / 1e9
