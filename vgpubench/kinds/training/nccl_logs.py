"""Reads from NCCL's logs which transports carried a job's gradients."""

import re
from collections.abc import Iterable
from pathlib import Path

from vgpubench.kinds.training.runner.job import NCCL_LOGS

GPUDIRECT = "GDRDMA"
_CHANNEL = re.compile(r"NCCL INFO (?:Channel|Ring) .* via (\S+)")
_ADAPTER_NUMBER = re.compile(r"/[0-9]+(\([0-9]+\))?(?=/|$)")


def read_transports(folders: Iterable[Path]) -> list[str]:
    """The transports that the logs in these nodes' folders name."""
    logs = []
    for folder in folders:
        logs += [log.read_text(errors="replace") for log in folder.glob(NCCL_LOGS)]
    return transports("\n".join(logs))


def transports(log: str) -> list[str]:
    """Each transport once, such as `NET/IB/GDRDMA`, `NET/Socket` or `P2P/CUMEM`, without the adapters' numbers."""
    return sorted({_ADAPTER_NUMBER.sub("", transport) for transport in _CHANNEL.findall(log)})
