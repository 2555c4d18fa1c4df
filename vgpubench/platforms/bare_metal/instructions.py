"""How to split a bare-metal machine's GPU by hand, with `nvidia-smi` or with mig-parted. Pure."""

from collections import Counter

from vgpubench.gpus.placement import place
from vgpubench.platforms.instructions import process_instructions
from vgpubench.schema.instructions import Instruction
from vgpubench.spec.scenario import Scenario

_CONFIG_NAME = "vgpubench"
_REMOVE_SLICES = "sudo nvidia-smi mig -i 0 -dci; sudo nvidia-smi mig -i 0 -dgi"


def machine_instructions(scenario: Scenario) -> list[Instruction]:
    """The MIG state of GPU 0, and how the tenants' processes get their shares."""
    if scenario.profiles[0].type == "mig":
        if scenario.sharing is not None:
            return [*_mig_instructions(scenario), *process_instructions(scenario)]
        sentence = "Give each server one of the MIG UUIDs that `nvidia-smi -L` lists, in CUDA_VISIBLE_DEVICES."
        return [*_mig_instructions(scenario), Instruction(sentence=sentence)]
    if scenario.board is None or not scenario.board.slices:
        return process_instructions(scenario)
    mig_off = Instruction(sentence="If MIG is on, turn it off:", text=f"{_REMOVE_SLICES}\nsudo nvidia-smi -i 0 -mig 0")
    return [mig_off, *process_instructions(scenario)]


def _mig_instructions(scenario: Scenario) -> list[Instruction]:
    """Two ways to make the scenario's slices on GPU 0."""
    commands = (
        "sudo nvidia-smi -i 0 -mig 1",
        _REMOVE_SLICES,
        f"sudo nvidia-smi mig -i 0 -cgi {','.join(_profile_tuples(scenario))} -C",
    )
    applying = f"sudo nvidia-mig-parted apply -f mig.yaml -c {_CONFIG_NAME}"
    return [
        Instruction(sentence="Replace the slices of GPU 0, while nothing runs on it:", text="\n".join(commands)),
        Instruction(sentence="If MIG mode stays pending, reboot and repeat that. Slices do not outlast a reboot."),
        Instruction(sentence=f"Or save this as mig.yaml, and run `{applying}`:", text=_mig_parted_config(scenario)),
    ]


def _slice_names(scenario: Scenario) -> list[str]:
    return [profile.name for profile in scenario.devices_per_host]


def _profile_tuples(scenario: Scenario) -> list[str]:
    """Each slice with its start, as in `3g.40gb:4`. The driver places those of a board that the catalogue lacks."""
    if scenario.board is None:
        return _slice_names(scenario)
    by_name = {mig_slice.name: mig_slice for mig_slice in scenario.board.slices}
    placed = place(scenario.board, [by_name[name] for name in _slice_names(scenario)])
    assert placed is not None, "a scenario's slices fit its board"
    return [f"{each.slice.name}:{each.start}" for each in placed]


def _mig_parted_config(scenario: Scenario) -> str:
    lines = [
        "version: v1",
        "mig-configs:",
        f"  {_CONFIG_NAME}:",
        "    - devices: [0]",
        "      mig-enabled: true",
        "      mig-devices:",
    ]
    for name, count in Counter(_slice_names(scenario)).items():
        lines.append(f'        "{name}": {count}')
    return "\n".join(lines)
