"""Gives imported MLPerf systems names that a reader can take in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vgpubench.analysis.result import Result


def with_readable_names(results: Sequence[Result]) -> list[Result]:
    """The results, with a readable name for each imported system. Systems that would share one keep their own too."""
    named = [result for result in results if _is_named_by_mlperf(result)]
    has_several_rounds = len({result.evidence.mlperf_round for result in named}) > 1
    names: dict[tuple[str, str | None], str] = {}
    for result in named:
        names.setdefault(_system(result), _readable_name(result, with_round=has_several_rounds))
    uses = Counter(names.values())

    renamed = []
    for result in results:
        name_of_system = names.get(_system(result))
        if name_of_system is not None and result.evidence.is_imported:
            unique_name = name_of_system if uses[name_of_system] == 1 else f"{name_of_system} [{result.scenario}]"
            result = replace(result, subject=replace(result.subject, readable_name=unique_name))
        renamed.append(result)
    return renamed


def _system(result: Result) -> tuple[str, str | None]:
    return result.scenario, result.evidence.mlperf_round


def _is_named_by_mlperf(result: Result) -> bool:
    """Whether it has a system file, and goes by the name of its folder and not by one that the user gave."""
    origin = result.evidence.latest.origin
    if origin is None or "system_name" not in origin.system:
        return False
    return result.scenario in origin.path.split("/")


def _readable_name(result: Result, with_round: bool) -> str:
    """Such as `NVIDIA DGX A100 (8 GPUs as 7 × 1g.10gb, Triton)`."""
    allocation = result.allocation
    parts = []
    if allocation.gpus:
        gpus = "1 GPU" if allocation.gpus == 1 else f"{allocation.gpus} GPUs"
        parts.append(f"{gpus} as {allocation.layout_of_one_gpu}" if allocation.is_mig else gpus)
    if allocation.platform.uses_vms:
        parts.append(f"on {allocation.platform.label}")
    if result.conditions["harness"] != "plain":
        parts.append(result.conditions["harness"])
    if allocation.has_unlisted_neighbours:
        parts.append("busy neighbours")
    if with_round and result.evidence.mlperf_round:
        parts.append(result.evidence.mlperf_round)
    server = result.conditions["server"]
    return f"{server} ({', '.join(parts)})" if parts else server
