"""What `validate` says of a scenario's language models: which profiles hold them, and with how many sequences."""

from vgpubench.errors import VgpubenchError, os_error_message
from vgpubench.gpus.profiles import Profile
from vgpubench.kinds.llm.keys import ASSUMED_TOKENS, LLAMA_CPP, MAX_TOKENS, LlmPoint, LlmWorkload
from vgpubench.kinds.llm.models.checkpoint import Checkpoint
from vgpubench.kinds.llm.models.choices import memory_need, open_checkpoint, precision_of
from vgpubench.kinds.llm.models.datasets import exchanges_of
from vgpubench.kinds.llm.models.fit import Fit, fit_on_profile
from vgpubench.kinds.llm.models.prompts import check_lengths
from vgpubench.kinds.llm.models.to_gguf import check_convertible
from vgpubench.progress import Progress
from vgpubench.spec.lab import Lab
from vgpubench.spec.platforms import keys_of
from vgpubench.spec.scenario import Scenario


def fit_lines(scenario: Scenario, lab: Lab) -> list[str]:
    """A line for each point on each profile that runs it. No weights are fetched.

    Raises `InputError` for a fault in a model or a data set that is on this computer.
    """
    for point in scenario.points_as(LlmWorkload):
        exchanges_of(point, lab)

    lines = []
    for workload in scenario.workloads:
        assert isinstance(workload, LlmWorkload)
        try:
            checkpoint = open_checkpoint(workload, Progress(quiet=True), lab.download_proxy)
        except (VgpubenchError, OSError) as error:
            if workload.hub_name is None:
                raise
            cause = os_error_message(error) if isinstance(error, OSError) else " ".join(str(error).split())
            lines.append(f"cannot tell whether {workload.model} fits. {cause}")
            continue
        for point in scenario.points_as(LlmWorkload):
            if point.workload is workload:
                lines += _lines_of(point, checkpoint, scenario, lab)
    return list(dict.fromkeys(lines))


def first_misfit(scenario: Scenario, lab: Lab) -> str | None:
    """Why the first profile that cannot hold its model cannot. None if all can, as far as is known."""
    for point in scenario.points_as(LlmWorkload):
        checkpoint = open_checkpoint(point.workload, Progress(quiet=True), lab.download_proxy)
        _, fits = _precision_and_fits(point, checkpoint, scenario, lab)
        for fit in fits.values():
            if fit.sequences == 0:
                return f"the model does not fit. {fit.why}"
    return None


def _lines_of(point: LlmPoint, checkpoint: Checkpoint, scenario: Scenario, lab: Lab) -> list[str]:
    workload = point.workload
    precision, fits = _precision_and_fits(point, checkpoint, scenario, lab)
    caveat = "" if workload.input_tokens and workload.output_tokens else " The data set's lengths may differ."
    return [
        f"{workload.model} in {precision} on {name}: {_verdict(fit)}{fit.why}{caveat}" for name, fit in fits.items()
    ]


def _precision_and_fits(
    point: LlmPoint, checkpoint: Checkpoint, scenario: Scenario, lab: Lab
) -> tuple[str, dict[str, Fit]]:
    """The precision that the point is served in, and by the title of each profile that runs it, what that holds."""
    workload = point.workload
    engine = workload.engine_on("cpu" if scenario.on_cpu else "gpu")
    check_lengths(workload, checkpoint.config.longest_context)
    if engine == LLAMA_CPP and not workload.is_gguf:
        check_convertible(checkpoint)
    precision = precision_of(point, engine, checkpoint, scenario.board)

    tokens = 0
    for lengths in (workload.input_tokens, workload.output_tokens):
        tokens += lengths.longest if lengths else ASSUMED_TOKENS
    need = memory_need(checkpoint, precision, min(tokens, checkpoint.config.longest_context or MAX_TOKENS))
    memory_limit_gb = (lab.vm.memory_gb or scenario.vm.memory_gb) if scenario.uses_containers else None

    fits = {}
    for profile in _profiles_that_run(workload, scenario):
        if scenario.on_cpu:
            fit = need.on_cpu(memory_limit_gb)
        else:
            fit = fit_on_profile(need, profile, scenario.board, keys_of(scenario.platform).uses_vms)
        fits[profile.title] = fit
    return precision, fits


def _profiles_that_run(workload: LlmWorkload, scenario: Scenario) -> list[Profile]:
    return [tenant.profile for tenant in scenario.planned_tenants if tenant.model in (None, workload.model)]


def _verdict(fit: Fit) -> str:
    """A sentence and the space after it, or nothing if there is no verdict."""
    if fit.sequences is None:
        return ""
    if fit.sequences == 0:
        return "It does not fit. "
    return "About 1 sequence fits. " if fit.sequences == 1 else f"About {fit.sequences:,} sequences fit. "
