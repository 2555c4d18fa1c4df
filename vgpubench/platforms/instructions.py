"""How processes on one machine get their shares of its GPU, one MIG slice or its cores. Pure."""

from collections import Counter

from vgpubench.schema.instructions import Instruction
from vgpubench.schema.mps import limit_variables
from vgpubench.spec.scenario import Scenario

_MIB_IN_GB = 1024


def process_instructions(scenario: Scenario) -> list[Instruction]:
    """What to start, and what to set for each tenant."""
    count = len(scenario.per_host)
    if scenario.sharing == "mps":
        return _mps_instructions(scenario)
    if scenario.sharing is not None:
        return [_time_slice_instruction(scenario)]
    if count == 1:
        hardware = "all the cores" if scenario.on_cpu else "the whole GPU"
        return [Instruction(sentence=f"Run one server, on {hardware}.")]
    if scenario.on_cpu:
        sentence = (
            f"Run {count} servers, each on its own equal part of the physical cores, with `taskset -c` or Docker's "
            "`--cpuset-cpus`. `lscpu -e` lists each core's threads."
        )
        return [Instruction(sentence=sentence)]
    return [Instruction(sentence=f"Run {count} servers, each on a GPU of its own.")]


def _time_slice_instruction(scenario: Scenario) -> Instruction:
    count = len(scenario.per_host)
    if scenario.on_cpu:
        return Instruction(sentence=f"Run {count} servers on all the cores, and pin none of them.")
    sentence = (
        f"Run {count} servers with the same CUDA_VISIBLE_DEVICES, and no MPS daemon. The driver has them take turns. "
        f"Nothing limits their memory, so hold each to 1/{count} of it in its own settings."
    )
    return Instruction(sentence=sentence)


def _mps_instructions(scenario: Scenario) -> list[Instruction]:
    """The daemon, and the limits of each sort of client."""
    daemon = Instruction(
        sentence="Start the MPS daemon as the user who will run the servers, with a UUID that `nvidia-smi -L` lists:",
        text="CUDA_VISIBLE_DEVICES=UUID nvidia-cuda-mps-control -d",
    )
    instructions = [daemon]
    for profile, count in Counter(scenario.per_host).items():
        part = profile.sharing
        assert part is not None and part.thread_percent is not None, "every tenant under MPS has one"
        memory_gb = profile.memory_gb or (scenario.board.memory_gb if scenario.board else 0)
        variables = limit_variables(part.thread_percent, int(memory_gb * _MIB_IN_GB * part.memory_percent / 100))
        text = "\n".join(f"export {name}={value}" for name, value in variables.items())
        servers = "one server" if count == 1 else f"{count} servers"
        sentence = f"Start {servers} with these limits"
        if not memory_gb:
            sentence += f", after putting {part.memory_percent:g}% of the device's memory in place of 0MB"
        instructions.append(Instruction(sentence=f"{sentence}:", text=text))
    in_containers = "In a container, a server needs `--ipc=host`, and the daemon's folder /tmp/nvidia-mps mounted."
    return [*instructions, Instruction(sentence=in_containers)]
