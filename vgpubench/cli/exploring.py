"""The `explore` command."""

import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vgpubench.cli.choices import LLM_PRECISIONS, PLATFORMS, PRECISIONS, PROVIDERS, RULESETS, SERVED_MODELS, either
from vgpubench.cli.help_pages import HOW, LENGTH, OUTPUT, WHERE, WORKLOAD
from vgpubench.cli.options import (
    SEE_BOARDS,
    Detach,
    LatencyBound,
    LatencyPercentile,
    Parallel,
    ResultsToWrite,
    TpotBound,
    TtftBound,
    dry_run_option,
    lab_option,
)
from vgpubench.errors import InputError

if TYPE_CHECKING:
    from vgpubench.api.exploring.request import ExploreRequest


def explore(
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="NAME",
            help=f"The model: {either(SERVED_MODELS)}, or your own as a file, a folder or a Hugging Face name. "
            "It is required, except with --resume.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="End within this time, set-up and report included, such as 4h or 1h30m. "
            "It is required, except with --dry-run or --resume.",
            rich_help_panel=LENGTH,
        ),
    ] = None,
    mode: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The mode: offline or server. Default: server if a latency bound is given, or else offline.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    latency_bound_ms: LatencyBound = None,
    latency_percentile: LatencyPercentile = None,
    ttft_ms: TtftBound = None,
    tpot_ms: TpotBound = None,
    input_tokens: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="The length of a language model's prompts, such as 1024 or 512-2048. Default: as in --dataset.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    output_tokens: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="The length of its replies, in the same form. Default: as in --dataset.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"The precision: {either(PRECISIONS)}, or for a language model, {either(LLM_PRECISIONS)}. "
            "Default: chosen for the model and the hardware.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    provider: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"What computes behind Triton: {either(PROVIDERS)}. Default: the lab's.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="The samples or prompts: a path, `synthetic`, or one of the lab's `datasets`. "
            "Default: the lab's data for a built-in model, or else synthetic.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    further_keys: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Set any other key of a workload, as in batch_size=8. Can be repeated.",
            rich_help_panel=WORKLOAD,
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="Two layouts within this count as equal. Default: 2%.", rich_help_panel=LENGTH
        ),
    ] = None,
    ruleset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"The durations, latency bounds and accuracy targets: {either(RULESETS)}. "
            "Default: screen on GPUs and quick on CPUs.",
            rich_help_panel=LENGTH,
        ),
    ] = None,
    gpu: Annotated[
        str | None,
        typer.Option(
            metavar="BOARD",
            help=f"Which of the lab's boards to explore. {SEE_BOARDS} Default: the first that is found.",
            rich_help_panel=WHERE,
        ),
    ] = None,
    platform: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"The platform: {either(PLATFORMS)}. Default: the first of these that the lab has.",
            rich_help_panel=WHERE,
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the campaign's last exploration.", rich_help_panel=HOW)
    ] = False,
    dry_run: Annotated[
        bool, dry_run_option("Print the plan and the least budget that it needs. Change nothing.", HOW)
    ] = False,
    detach: Detach = False,
    parallel: Parallel = None,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to write the recommended scenario. Default: in the campaign's advice/.",
            rich_help_panel=OUTPUT,
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON instead of text.", rich_help_panel=OUTPUT)
    ] = False,
    results: ResultsToWrite = None,
    lab_file: Annotated[Path | None, lab_option(WHERE)] = None,
) -> None:
    """Find the best way to share the GPU for a model.

    It screens the layouts, measures the likely ones in rounds, and writes the best as a scenario.
    """
    from vgpubench.api.exploring.request import ExploreRequest
    from vgpubench.spec.stopping import parse_budget_s

    if models and len(models) > 1:
        raise InputError("An exploration has one model. Give --model once.")
    if dry_run and as_json:
        raise InputError("--json gives the answer, and --dry-run has none. Leave out one of them.")
    flags = {
        "model": models[0] if models else None,
        "latency_bound_ms": latency_bound_ms,
        "latency_percentile": latency_percentile,
        "ttft_ms": ttft_ms,
        "tpot_ms": tpot_ms,
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "precision": precision,
        "provider": provider,
        "dataset": dataset,
    }
    workload_keys: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    for setting in further_keys or ():
        key, value = _key_and_value(setting)
        if key in workload_keys:
            raise InputError(f"--set: {key} is given twice.")
        workload_keys[key] = value
    request = ExploreRequest(
        workload_keys=workload_keys,
        mode=mode,
        budget_s=None if budget is None else parse_budget_s(budget),
        until=until,
        ruleset=ruleset,
        gpu=gpu,
        platform=platform,
        resume=resume,
        results_folder=results,
        output=output,
        parallel=parallel,
    )
    try:
        carry_out(request, lab_file, dry_run=dry_run, detach=detach, as_json=as_json)
    except InputError as error:
        raise InputError(_in_terms_of_flags(str(error), flags)) from error


def carry_out(
    request: "ExploreRequest", lab_file: Path | None, *, dry_run: bool, detach: bool, as_json: bool = False
) -> None:
    """Preview the exploration, start it in the background, or make it and print its answer."""
    from vgpubench.api import background
    from vgpubench.api.exploring.preview import preview
    from vgpubench.api.exploring.session import explore_request
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    lab = load_lab(lab_file)
    progress = Progress()
    if dry_run:
        print(*preview(request, lab, progress), sep="\n")
        return
    if detach:
        arguments = [argument for argument in sys.argv[1:] if argument != "--detach"]
        print(background.detach_exploration(request, arguments, lab, progress))
        return
    try:
        exploration = explore_request(request, lab, progress)
    except KeyboardInterrupt:
        command = "explore --resume"
        if request.results_folder is not None:
            command += f" --results {shlex.quote(str(request.results_folder))}"
        progress.note(f"Interrupted. Finished measurements are kept, and `{command}` goes on.")
        raise typer.Exit(130) from None
    print(exploration.as_json() if as_json else exploration.as_text(), end="")


def _in_terms_of_flags(message: str, keys: Iterable[str]) -> str:
    """A message about a scenario's workload, for a user who has no file. Each of these keys has a flag."""
    message = message.replace("`modes: offline`", "--mode offline")
    message = re.sub(r"^(workloads\[0\]: |workload\.\w+\[0\]: )", "", message, flags=re.MULTILINE)
    for key in keys:
        flag = f"--{key.replace('_', '-')}"
        message = re.sub(rf"`{key}`|^{key}(?=: )|(?<=Leave out ){key}\b", flag, message, flags=re.MULTILINE)
    return message


def _key_and_value(setting: str) -> tuple[str, Any]:
    """A value stays text, as in a file, unless it is a list or a mapping in YAML's brackets."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    key, has_value, value = (part.strip() for part in setting.partition("="))
    if not key or not has_value:
        raise InputError(f"--set: {setting!r} must be KEY=VALUE, as in batch_size=8.")
    if not value.startswith(("[", "{")):
        return key, value
    try:
        return key, YAML(typ="base").load(value)
    except YAMLError as error:
        raise InputError(f"--set: the value of {key} is not valid YAML.") from error
