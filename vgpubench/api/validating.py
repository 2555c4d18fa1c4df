"""Checks scenario and lab files without contacting any machine of the lab."""

from dataclasses import dataclass

from vgpubench.errors import InputError
from vgpubench.spec.files import load_either, load_lab
from vgpubench.spec.lab import Lab
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.scenario import Scenario
from vgpubench.wording import printable


@dataclass(frozen=True)
class ValidFile:
    """A file that passed, and what there is to say of it."""

    scenario: Scenario | None
    """None for a lab file."""
    description: str


def validate_file(file: str, gpu: str | None) -> ValidFile:
    """Check a scenario, moved to the board `gpu` if one is given, or a lab file. Raises `InputError` if it is wrong."""
    content = load_either(file)
    if isinstance(content, Lab):
        return ValidFile(None, f"{file}: a valid lab file.")
    scenario = Overrides(gpu=gpu).apply(content)
    layout = scenario.layout
    if scenario.board is not None:
        layout += f", on the {scenario.board.title}" if scenario.sharing else f" of the {scenario.board.title}"
    lines = [f"{file}: valid. {scenario.name} is {layout}, on {scenario.platform}."]
    if scenario.sharing is None and scenario.profiles[0].type == "whole" and len(scenario.per_host) > 1:
        lines.append(f"{file}: it needs {scenario.gpus} GPUs. To put its tenants on one, set `sharing`.")
    if scenario.board is None and scenario.profiles[0].type == "mig":
        lines.append(f"{file}: it names no board, so `run` checks on the GPU that the slices fit.")
    lines += [f"{file}: {warning}" for warning in scenario.warnings]
    return ValidFile(scenario, "\n".join(lines))


def forecast(file: str, scenario: Scenario) -> list[str]:
    """What the scenario's kind can tell of its run, such as whether a model fits. Raises `InputError` as that does."""
    try:
        lab = load_lab()
    except InputError:  # that is the lab file's fault, and shows when it is validated
        lab = Lab()
    try:
        lines = scenario.workloads[0].forecast(scenario, lab)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    return [f"{file}: {printable(line)}" for line in lines]
