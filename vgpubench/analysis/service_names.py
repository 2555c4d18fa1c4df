"""Finds the results that a service means by its model's name."""

from collections.abc import Sequence

from vgpubench.analysis.model_names import name_with_target, plain_name
from vgpubench.analysis.result import Result
from vgpubench.errors import InputError
from vgpubench.kinds.reader import TOKENS_PER_S


def _full_name(result: Result) -> str:
    """A result's model as a service names it. MLPerf's Interactive is the same model under tighter bounds."""
    if result.evidence.is_imported:
        return name_with_target(result.subject.model)
    return result.reader.service_name(result.subject.workload).lower()


def _results_named(name: str, results: Sequence[Result]) -> list[Result]:
    """Those that have this full name, or else this model."""
    for spelling in (name.lower(), name_with_target(name)):
        matching = [result for result in results if _full_name(result) == spelling]
        matching = matching or [result for result in results if _model_name(result) == spelling]
        if matching:
            return matching
    return []


def _model_name(result: Result) -> str:
    """A result's model, without its accuracy target or lengths."""
    if result.evidence.is_imported:
        return plain_name(result.subject.model)
    return result.subject.model.lower()


def results_of_model(model: str, results: Sequence[Result]) -> list[Result]:
    """The results of a model at one accuracy target or set of lengths, which need no naming if there is only one."""
    _hub_owner, _, without_owner = model.partition("/")
    matching = _results_named(model, results) or _results_named(without_owner, results)
    if not matching:
        known = sorted({_full_name(result) for result in results if not result.is_distributed})
        raise InputError(f"The campaign has no model {model!r}. It has: {', '.join(known)}.")
    names = sorted({_full_name(result) for result in matching})
    if len(names) > 1:
        several = "lengths" if counts_tokens(matching) else "accuracy targets"
        raise InputError(f"{model} was measured at several {several}. Name one of: {', '.join(names)}.")
    return matching


def counts_tokens(results: Sequence[Result]) -> bool:
    return any(result.unit == TOKENS_PER_S and not result.is_distributed for result in results)
