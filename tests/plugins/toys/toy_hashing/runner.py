"""What runs in a tenant: a thread that hashes blocks from the warm-up until the load is stopped."""

import hashlib
import threading
import time

import psutil

from vgpubench.agent.devices import Worker
from vgpubench.agent.runners import BaseRunner
from vgpubench.agent.stages import StagedJob, run_stages
from vgpubench.schema.jobs import JobOutcome, Load


class HashingJob(StagedJob):
    worker = Worker("hashlib", on_cpu=True, processes=lambda: [psutil.Process()])

    def __init__(self, algorithm, block_kb, seconds):
        self._algorithm = algorithm
        self._block = bytes(block_kb * 1024)
        self._seconds = seconds
        self._finish_times = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._hash_blocks)

    def _hash_blocks(self):
        while not self._stopped.is_set():
            hashlib.new(self._algorithm, self._block).digest()
            self._finish_times.append(time.time())

    def warm_up(self, wait_until):
        self._thread.start()
        wait_until(lambda: bool(self._finish_times))
        return self._seconds

    def run_timed(self, wait_until):
        self._began = time.time()
        wait_until(lambda: self._finish_times[-1] > self._began + self._seconds)
        self._ended = self._finish_times[-1]

    def stop_load(self, wait_until):
        self._stopped.set()
        self._thread.join()

    def outcome(self):
        times = self._finish_times
        load = Load(loaded_from=times[0], loaded_until=time.time(), timed_s=self._ended - self._began)
        timed = [finished for finished in times if self._began < finished <= self._ended]
        return JobOutcome(load=load, details={"began": self._began, "finish_times": timed})

    def close(self, failed):
        self._stopped.set()


class Runner(BaseRunner):
    def run(self, context):
        return run_stages(HashingJob(**context.details), context)
