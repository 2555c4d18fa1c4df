"""Commands that look at or change the lab."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from vgpubench.cli.options import Gpu, LabFile, ResultsToRead, dry_run_option, scenarios_argument
from vgpubench.errors import VgpubenchError

_OUTCOME_WORDS = {"pass": "ok", "fail": "FAULT", "warn": "warning", "unverified": "unknown"}


def provision(
    scenario: Annotated[str, scenarios_argument("A scenario's file or name.")],
    dry_run: Annotated[bool, dry_run_option("Print the plan and change nothing.")] = False,
    vms_only: Annotated[
        bool, typer.Option("--vms-only", help="Stop once the VMs are on, and install nothing in them.")
    ] = False,
    gpu: Gpu = None,
    lab: LabFile = None,
) -> None:
    """Make the lab match a scenario.

    `run` does this itself. Use this command to look at a layout, or to set it up ahead of time.
    """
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


def status(lab: LabFile = None, results: ResultsToRead = None) -> None:
    """Show a run's progress, and what vgpubench has in the lab."""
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
    yes: Annotated[bool, typer.Option("--yes", help="Remove it without asking.")] = False, lab: LabFile = None
) -> None:
    """Remove what vgpubench has made in the lab.

    It lists everything and asks first. Results are kept.
    """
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
    action: Annotated[
        str,
        typer.Argument(
            metavar="ACTION",
            help="What to change: `driver` installs NVIDIA's host driver, `graphics` sets the graphics type to "
            "Shared Direct, and `mig-on` and `mig-off` set a GPU's MIG mode.",
        ),
    ],
    name: Annotated[
        str | None,
        typer.Option("--host", metavar="NAME", help="The ESXi host. Default: the lab's host, if it has only one."),
    ] = None,
    gpu_address: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="The GPU's PCI address. Default: every GPU for `graphics`, and for MIG, the one that the lab file "
            "names or the host's only one.",
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing, and exit with 1 unless the host is already set so.")
    ] = False,
    lab: LabFile = None,
) -> None:
    """Change an ESXi host's driver, graphics type or MIG mode.

    It never reboots the host, and says when you must.
    """
    from vgpubench.api import labs
    from vgpubench.platforms.interface import HostChange
    from vgpubench.progress import Progress
    from vgpubench.spec.files import load_lab

    change = HostChange(action, name, gpu_address, check)
    print(labs.change_host(change, load_lab(lab), Progress()))
