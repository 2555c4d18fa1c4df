"""Reads an MLPerf submission's system file and accuracy file."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.gpus.boards import BOARDS, USUAL_COMPUTE_SLICES, Board
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Accuracy, ScenarioInfo, Tenant
from vgpubench.text import read_text

_MAX_SYSTEM_BYTES = 1024 * 1024
_MAX_TENANTS = 10_000
_FREE_TEXT_KEYS = ("system_name", "sw_notes", "hw_notes", "operating_system")
_HYPERVISOR = re.compile(r"vmware|vsphere|esxi|vgpu|\bgrid[ _-]", re.IGNORECASE)
_MIG_SLICES = re.compile(r"(?:(?P<count>[0-9]{1,4})x)?(?P<compute>[1-7])g\.(?P<gb>[0-9]{1,3})gb", re.IGNORECASE)
"""Such as `7x1g.10gb`."""
_MIG_SUFFIX = re.compile(r"\s*\(.*MIG.*\)|[ _-]MIG.*")
"""What follows the card's own name in `NVIDIA A100-SXM-80GB (7x1g.10gb MIG)`."""
_PERCENT = re.compile(r"[0-9]{1,3}(\.[0-9]+)?")
_SCORES = {
    "top-1": r"^accuracy=([0-9.]+)%",
    "F1": r"""["']f1["']: *([0-9.]+)""",
    "mAP": r"^mAP=([0-9.]+)%",
    "AUC": r"^AUC=([0-9.]+)%",
    "BLEU": r"^BLEU: *([0-9.]+)",
    "word accuracy": r"^Word Error Rate.*accuracy=([0-9.]+)%",
    "ROUGE-1": r"""["']rouge1["']: *["']?(?:np\.float64\()?([0-9.]+)""",
}
"""By metric, how MLPerf's accuracy scripts print the score."""


@dataclass(frozen=True)
class _Split:
    """A system's equal tenants."""

    profile: str
    tenants: int
    share: float
    """Each tenant's part of all the system's GPUs."""


def read_system(path: Path) -> dict[str, str]:
    """A system file's entries as text, without the empty ones."""
    try:
        entries = json.loads(read_text(path, max_bytes=_MAX_SYSTEM_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error
    if not isinstance(entries, dict):
        raise InputError(f"{path} is not a system file.")
    return {key: str(value).strip() for key, value in entries.items() if value not in (None, "")}


def read_accuracy(path: Path) -> Accuracy | None:
    """The score in an `accuracy.txt`, or None if it has none that we know."""
    text = read_text(path)
    for metric, pattern in _SCORES.items():
        score = re.search(pattern, text, re.MULTILINE)
        if score and _PERCENT.fullmatch(score[1]):
            return Accuracy(metric=metric, percent=float(score[1]))
    return None


def describe_system(name: str, system: Mapping[str, str]) -> tuple[ScenarioInfo, tuple[Tenant, ...]]:
    """The scenario and the tenants that a system stands for. `system` is empty where there is no system file.

    A system file counts physical GPUs. The MIG layout and the hypervisor are only in its free text.
    """
    card = system.get("accelerator_model_name", "")
    notes = [system.get(key, "") for key in _FREE_TEXT_KEYS]
    free_text = " ".join([name, *notes])
    platform = _platform(system, f"{free_text} {card}")
    gpus = _gpu_count(system)
    if gpus == 0:
        scenario = ScenarioInfo(name=name, platform=platform, gpu=None, gpus=None)
        return scenario, (Tenant(name="tenant1", profile="system", host=name),)

    board = _board(card, system.get("accelerator_memory_capacity", ""))
    scenario = ScenarioInfo(name=name, platform=platform, gpu=board.name if board else None, gpus=gpus)
    split = _split(card, free_text, board, gpus)
    device = Device(kind="gpu", name=_MIG_SUFFIX.sub("", card) or "unknown")
    tenants = []
    for number in range(1, min(split.tenants, _MAX_TENANTS) + 1):
        tenant = Tenant(name=f"tenant{number}", profile=split.profile, host=name, share=split.share, device=device)
        tenants.append(tenant)
    return scenario, tuple(tenants)


def _platform(system: Mapping[str, str], text: str) -> str:
    if _HYPERVISOR.search(text):
        return "vsphere"
    return "bare-metal" if system else "unknown"


def _gpu_count(system: Mapping[str, str]) -> int:
    per_node = _leading_number(system.get("accelerators_per_node", ""))
    nodes = _leading_number(system.get("number_of_nodes", "")) or 1
    return min(per_node * nodes, _MAX_TENANTS)


def _leading_number(text: str) -> int:
    """The whole number that starts the text, or 0."""
    digits = re.match(r"[0-9]{1,6}", text)
    return int(digits[0]) if digits else 0


def _split(card: str, free_text: str, board: Board | None, gpus: int) -> _Split:
    """MIG slices if the card's name or the free text names some, and otherwise one tenant for each GPU."""
    in_card = _MIG_SLICES.search(card)
    slices = in_card or _MIG_SLICES.search(free_text)
    if slices is None:
        return _Split("whole", tenants=gpus, share=1 / gpus)
    count = int(slices["count"] or 1)
    # A card's name counts the slices of one GPU, where a system's name counts those of all.
    tenants = count * gpus if in_card else max(count, gpus)
    compute_slices = board.compute_slices if board and board.slices else USUAL_COMPUTE_SLICES
    share = int(slices["compute"]) / compute_slices / gpus
    return _Split(f"{slices['compute']}g.{slices['gb']}gb", tenants, share)


def _board(card: str, memory: str) -> Board | None:
    """The first board whose name's parts, such as `a100` and `80gb`, are all in the card's name or its memory size."""
    text = _MIG_SLICES.sub("", f"{card} {memory}".lower())
    text = re.sub(r"(?<=[0-9]) (?=gb)", "", text)  # `80 gb` becomes `80gb`
    words_with_digits = set(re.findall(r"[a-z]*[0-9]+[a-z]*", text))
    for board in BOARDS.values():
        if words_with_digits.issuperset(board.name.split("-")):
            return board
    return None
