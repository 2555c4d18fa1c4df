"""Reads from NCCL's logs which transports carried a job's gradients, and on how many channels."""

import re
from collections.abc import Iterable
from pathlib import Path

from vgpubench.kinds.training.runner.job import NCCL_LOGS

GPUDIRECT = "GDRDMA"
_CHANNEL = re.compile(r"NCCL INFO (?:Channel|Ring) .* via (\S+)")
_CHANNEL_COUNT = re.compile(r"NCCL INFO ([0-9]+) coll channels")
_ADAPTER_NUMBER = re.compile(r"/[0-9]+(\([0-9]+\))?(?=/|$)")


def read_transports(folders: Iterable[Path]) -> list[str]:
    """The transports that the logs in these nodes' folders name."""
    return transports(read_logs(folders))


def read_logs(folders: Iterable[Path]) -> str:
    logs = []
    for folder in folders:
        logs += [log.read_text(errors="replace") for log in folder.glob(NCCL_LOGS)]
    return "\n".join(logs)


def channel_counts(log: str) -> set[int]:
    """How many channels the ranks' collectives have."""
    return {int(count) for count in _CHANNEL_COUNT.findall(log)}


def transports(log: str) -> list[str]:
    """Each transport once, such as `NET/IB/GDRDMA`, `NET/Socket` or `P2P/CUMEM`, without the adapters' numbers."""
    return sorted({_ADAPTER_NUMBER.sub("", transport) for transport in _CHANNEL.findall(log)})
