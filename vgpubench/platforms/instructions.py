"""How processes on one machine get their shares of its GPU or its cores, without MIG. Pure."""

from vgpubench.schema.instructions import Instruction
from vgpubench.spec.scenario import Scenario


def process_instructions(scenario: Scenario) -> list[Instruction]:
    """What to start, and what to set for each tenant."""
    count = len(scenario.per_host)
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
