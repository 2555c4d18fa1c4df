"""Commands that look at or change the lab."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from vgpubench.cli.options import DryRun, Gpu, LabFile, Results, scenario_names
from vgpubench.errors import VgpubenchError

_OUTCOME_WORDS = {"pass": "ok", "fail": "FAULT", "warn": "warning", "unverified": "unknown"}


def provision(
    scenario: Annotated[
        str, typer.Argument(metavar="SCENARIO", help="A scenario file or name.", autocompletion=scenario_names)
    ],
    dry_run: DryRun = False,
    vms_only: Annotated[bool, typer.Option("--vms-only", help="Stop once the VMs are on.")] = False,
    gpu: Gpu = None,
    lab: LabFile = None,
) -> None:
    """Make the lab match a scenario."""
    from vgpubench.api import labs
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab, load_scenario
    from vgpubench.spec.overrides import Overrides

    chosen = Overrides(gpu=gpu).apply(load_scenario(scenario))
    if dry_run:
        lines = labs.plan(chosen, vms_only, load_lab(lab), Progress())
    else:
        lines = labs.provision(chosen, vms_only, load_lab(lab), Progress())
    print(*lines, sep="\n")


def status(lab: LabFile = None, results: Results = None) -> None:
    """Show a run's progress, and what we own in the lab."""
    from vgpubench.api import activity, labs
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    run_lines = activity.run_status(results)
    if not run_lines:
        Progress().note("There is no campaign under results/. --results names one elsewhere.")
    for line in run_lines:
        print(line, flush=True)
    for line in labs.status(load_lab(lab), Progress()):
        print(line, flush=True)


def teardown(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False, lab: LabFile = None
) -> None:
    """Remove what we own in the lab."""
    from vgpubench.api import labs
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    def confirm(listing: Sequence[str]) -> None:
        print(*listing, sep="\n", flush=True)
        if yes:
            return
        print("Remove these? [y/N] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip().lower()
        if answer not in ("y", "yes"):
            raise VgpubenchError("Nothing was removed. To go ahead without the question, give --yes.")

    print(labs.teardown(confirm, load_lab(lab), Progress()))


def doctor(gpu: Gpu = None, lab: LabFile = None) -> None:
    """Check the lab, and say how to mend each fault."""
    from vgpubench.api.doctor import examine
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    faults = 0
    for check in examine(load_lab(lab), gpu, Progress()):
        print(f"{_OUTCOME_WORDS[check.outcome]:8}{check.name}: {check.detail}", flush=True)
        if check.outcome == "fail":
            faults += 1
    if faults == 1:
        raise VgpubenchError("1 fault to mend.")
    if faults > 1:
        raise VgpubenchError(f"{faults} faults to mend.")


def host(
    action: Annotated[str, typer.Argument(metavar="ACTION", help="driver, graphics, mig-on or mig-off.")],
    name: Annotated[str | None, typer.Option("--host", help="Default: the lab's one host.")] = None,
    gpu_address: Annotated[str | None, typer.Option(help="The GPU's PCI address, if there are several.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only say whether it holds.")] = False,
    lab: LabFile = None,
) -> None:
    """Change an ESXi host's driver, graphics type or MIG mode. It is never rebooted."""
    from vgpubench.api import labs
    from vgpubench.platforms.interface import HostChange
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    change = HostChange(action, name, gpu_address, check)
    print(labs.change_host(change, load_lab(lab), Progress()))
