"""The `explore` command."""

import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vgpubench.cli.options import (
    AsJson,
    Detach,
    DryRun,
    LabFile,
    LatencyBound,
    LatencyPercentile,
    Parallel,
    Results,
    TpotBound,
    TtftBound,
)
from vgpubench.errors import InputError

if TYPE_CHECKING:
    from vgpubench.api.exploring.request import ExploreRequest


def explore(
    models: Annotated[
        list[str] | None,
        typer.Option("--model", help="A built-in model, or your own as a file, a folder or a hub name."),
    ] = None,
    budget: Annotated[str | None, typer.Option(help="End within this time, set-up and report included: 4h.")] = None,
    mode: Annotated[str | None, typer.Option(help="offline or server. Default: server if a bound is given.")] = None,
    latency_bound_ms: LatencyBound = None,
    latency_percentile: LatencyPercentile = None,
    ttft_ms: TtftBound = None,
    tpot_ms: TpotBound = None,
    input_tokens: Annotated[str | None, typer.Option(help="A prompt's length: 1024 or 512-2048.")] = None,
    output_tokens: Annotated[str | None, typer.Option(help="A reply's length.")] = None,
    precision: Annotated[str | None, typer.Option(help="Such as fp16.")] = None,
    provider: Annotated[str | None, typer.Option(help="cpu, cuda, tensorrt, tensorrt-plan or pytorch.")] = None,
    dataset: Annotated[str | None, typer.Option(help="The samples or prompts, instead of synthetic ones.")] = None,
    further_keys: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other key of a workload. Can be repeated."),
    ] = None,
    until: Annotated[str | None, typer.Option(help="Layouts within this count as equal. Default: 2%.")] = None,
    ruleset: Annotated[str | None, typer.Option(help="Default: screen on GPUs, and quick on CPUs.")] = None,
    gpu: Annotated[str | None, typer.Option(metavar="BOARD", help="Which of the lab's boards to explore.")] = None,
    platform: Annotated[str | None, typer.Option(help="bare-metal, vsphere or local. Default: in this order.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the campaign's exploration.")] = False,
    dry_run: DryRun = False,
    detach: Detach = False,
    parallel: Parallel = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The recommended scenario. Default: in the campaign's advice/.")
    ] = None,
    as_json: AsJson = False,
    results: Results = None,
    lab_file: LabFile = None,
) -> None:
    """Find the best way to share the GPU for a model."""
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
