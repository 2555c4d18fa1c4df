"""API calls and time to provision scenario 7, on a small and a large simulated vCenter."""

import contextlib
import tempfile
import time

from tests.support.lab import provision
from tests.support.simulator import TEMPLATE, Simulator

print("VMs in vCenter  calls to plan  seconds to plan  calls to provision")
for total in (10, 1000):
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.closing(Simulator("-vms", total // 2)) as lab,
    ):
        lab.write_lab(host=lab.vm(TEMPLATE).runtime.host.name)  # the simulator puts clones beside the template
        lab.calls()  # starts the count anew
        started = time.perf_counter()
        provision("scenario7", dry_run=True)
        plan_s = time.perf_counter() - started
        calls_to_plan = len(lab.calls())

        provision("scenario7")
        calls_to_provision = len(lab.calls())
        print(f"{total:14}  {calls_to_plan:13}  {plan_s:15.1f}  {calls_to_provision:18}")
