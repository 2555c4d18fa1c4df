"""The check that a worker kept to its tenant's cores."""

import os
import subprocess
from types import SimpleNamespace

from vgpubench.agent.devices import DeviceWatch, Worker


def test_a_thread_that_has_just_ended_does_not_hide_the_others(tmp_path):
    ended = subprocess.Popen(["true"])
    ended.wait()
    process = SimpleNamespace(threads=lambda: [SimpleNamespace(id=ended.pid), SimpleNamespace(id=os.getpid())])
    watch = DeviceWatch(Worker("the engine", on_cpu=True, processes=lambda: [process]), None, tmp_path / "t.csv")

    (check,) = watch.checks()
    watch.stop()

    assert (check.name, check.outcome) == ("device", "pass")
