"""`make rehearsal`: the real commands, for the whole study, in a lab of stand-ins."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.rehearsal.lab import Rehearsal
from tests.rehearsal.servers import DockerDaemon
from tests.support.product import COMMAND

LOOSE_BOUND = {"latency_bound_ms": 8000}
"""All guests share two cores, so a bound that followed from one's unloaded latency would often break."""

reason = DockerDaemon.obstacle()
if reason:
    sys.exit(f"Cannot rehearse: {reason}.")
results = Path("results", time.strftime("rehearsal-%Y-%m-%d-%H%M%S")).absolute()
print("A rehearsal on the CPU, with a simulated vCenter and a stand-in for NVML. It gives no GPU result.")
with Rehearsal() as lab, tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    lab.write_lab()
    lab.write_scenarios([f"scenario{n}" for n in range(1, 9)], ["offline"], 2, **LOOSE_BOUND)
    lab.write_scenarios(["baseline-bare-metal", "scenario1", "scenario7"], ["offline", "server"], 2, **LOOSE_BOUND)
    lab.write_llm_scenario("llm-8b-2x3g", 2)
    for command in (
        ["provision", "scenario7"],
        ["run", "--all", "--llm", "--results", str(results)],
        ["report", "--results", str(results), "--output", str(results / "report.csv")],
        ["teardown", "--yes"],
    ):
        print("\n$ vgpubench", *command, flush=True)
        done = subprocess.run([*COMMAND, *command], env=lab.environment)
        if done.returncode:
            sys.exit(done.returncode)
