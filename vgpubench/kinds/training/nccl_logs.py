"""Reads from NCCL's logs which transports carried a job's gradients."""

import re
from collections.abc import Iterable
from pathlib import Path

from vgpubench.kinds.training.runner.job import NCCL_LOGS

GPUDIRECT = "GDRDMA"
_CHANNEL = re.compile(r"NCCL INFO (?:Channel|Ring) .* via (\S+)")


def read_transports(folders: Iterable[Path]) -> list[str]:
    return transports(log.read_text(errors="replace") for folder in folders for log in folder.glob(NCCL_LOGS))


def transports(logs: Iterable[str]) -> list[str]:
    """Such as `NET/IB/GDRDMA`, `NET/Socket` or `P2P/CUMEM`, without the adapters' numbers."""
    found = {re.sub(r"/[0-9]+(\([0-9]+\))?(?=/|$)", "", via) for log in logs for via in _CHANNEL.findall(log)}
    return sorted(found)
