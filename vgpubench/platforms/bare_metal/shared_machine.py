"""What the lanes on one machine must agree on: who has which cores, and who may change the machine now."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from vgpubench.hosts.containers import DockerHost
from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Unreachable
from vgpubench.interrupts import pause
from vgpubench.platforms.bare_metal import mig
from vgpubench.platforms.bare_metal.limits import read_capacity
from vgpubench.platforms.claims import SharedClaim
from vgpubench.platforms.cores import Cores
from vgpubench.platforms.host_facts import read_host_settings
from vgpubench.platforms.machine_setup import MachineSetup
from vgpubench.spec.scenario import Scenario


class MachineLock:
    """Lets one lane at a time work on a machine. A lane may enter it again.

    If its holder gives the machine up as unreachable, so do the lanes that waited for it meanwhile. Otherwise each
    would wait out `ssh.timeout_s` in its turn.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._given_up_at = -math.inf
        self._reason = ""

    def __enter__(self) -> None:
        waiting_since = time.monotonic()
        self._lock.acquire()
        if self._given_up_at > waiting_since:
            self._lock.release()
            raise Unreachable(self._reason)

    def __exit__(self, _error_type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Unreachable):
            self._reason = str(error)
            self._given_up_at = time.monotonic()
        self._lock.release()


class SharedMachine:
    """One machine, as all the lanes of this run see it. Each lane has its own login."""

    def __init__(self, name: str, machine_setup: MachineSetup) -> None:
        self._machine_setup = machine_setup
        self._playbooks_checked: set[str] = set()
        self._is_clean = False
        self._taken_threads: set[int] = set()
        self._taking_cores = threading.Lock()
        self.claim = SharedClaim(name, on_release=self._forget)
        self.changing = MachineLock()
        """Held to read or change the GPUs. MIG mode cannot change while any process has the GPU open."""

    def set_up(self, machine: DockerHost, scenario: Scenario, software: Software) -> None:
        """Make the machine ready for a lane. Only the first may take what it finds there for a dead run's."""
        with self.changing:
            pause(0)  # the run may have been interrupted while this lane waited
            playbooks = {playbook.name for playbook in self._machine_setup.playbooks(scenario.profiles[0])}
            if not playbooks <= self._playbooks_checked:
                self._machine_setup.ensure_playbooks(machine, scenario)
                self._playbooks_checked |= playbooks
            if not self._is_clean:
                machine.clear()
            self._machine_setup.bring_image_of(machine, software)
            if not self._is_clean:
                mig.restore(machine)
            self._is_clean = True

    @contextmanager
    def cores(self, machine: DockerHost, count: int, gpu_address: str) -> Iterator[Cores]:
        """Hold so many physical cores, on the GPU's NUMA node as far as those are free."""
        all_cores = read_capacity(machine.workspace).cores
        settings = machine.workspace.patiently(lambda: read_host_settings(machine.docker.host))
        gpu_node = settings.device_nodes.get(gpu_address)
        with self._taking_cores:
            free = [threads for threads in all_cores if self._taken_threads.isdisjoint(threads)]
            free.sort(key=lambda threads: settings.thread_nodes.get(threads[0]) != gpu_node)
            own = free[:count]
            self._taken_threads.update(*own)
        try:
            yield own
        finally:
            with self._taking_cores:
                self._taken_threads.difference_update(*own)

    def _forget(self) -> None:
        """Once no lane holds the machine, another run may change it."""
        self._playbooks_checked = set()
        self._is_clean = False
