"""Runs jobs on several tenants at once, with a barrier at each stage."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vgpubench.campaign.courier import Courier
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.tenants import Exchange, ReadyTenant
from vgpubench.interrupts import uninterrupted
from vgpubench.progress import Update
from vgpubench.schema.control import Stage
from vgpubench.schema.jobs import Job, JobOutcome

_POLL_S = 0.05


@dataclass(frozen=True)
class Finished:
    outcome: JobOutcome
    clock: Exchange | None


class Crew:
    """No tenant's timed run starts until all are loaded, and none stops until all have finished."""

    def __init__(self, tenants: Sequence[ReadyTenant]) -> None:
        self._tenants = tenants
        self._couriers: dict[str, Courier] = {}
        self._number = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        def dismiss(tenant: ReadyTenant) -> None:
            if courier := self._couriers.get(tenant.info.name):
                courier.stop()
            tenant.link.stop()

        with uninterrupted(), ThreadPoolExecutor(len(self._tenants)) as pool:
            list(pool.map(dismiss, self._tenants))

    def run(self, tenants: Sequence[ReadyTenant], jobs: Sequence[Job], folder: Path, update: Update) -> list[Finished]:
        """One job for each of `tenants`. Each one's files end up in `folder`, under its name."""
        crew = list(map(self._courier, tenants))
        self._number += 1
        needs_engines = any(job.kind == "inference" and job.engine for job in jobs)
        for courier, job in zip(crew, jobs, strict=True):
            courier.order(number=self._number, job=job, stage=Stage.STARTED, abort=False)
            # TensorRT picks its kernels by timing them, so nothing else may start on the GPU while it builds.
            if needs_engines:
                self._reach(Stage.STARTED, [courier], update)
        for stage in (Stage.STARTED, Stage.LOADED, Stage.FINISHED, Stage.DONE):
            for courier in crew:
                courier.order(stage=stage)
            if stage == Stage.FINISHED:
                update(0, None)
            if not self._reach(stage, crew, update):
                break
        failed = [t.info.name for t, c in zip(tenants, crew, strict=True) if self._failed(c)]
        for courier in crew:
            courier.order(abort=bool(failed))
        while any(not courier.lost and self._stage(courier) < Stage.DONE for courier in crew):
            time.sleep(_POLL_S)
        return [self._finish(t, c, failed, folder) for t, c in zip(tenants, crew, strict=True)]

    def _courier(self, tenant: ReadyTenant) -> Courier:
        name = tenant.info.name
        if name not in self._couriers or self._couriers[name].lost:
            tenant.link.start()
            self._couriers[name] = Courier(tenant.link)
        return self._couriers[name]

    def _stage(self, courier: Courier) -> Stage:
        status = courier.status
        return status.stage if status.number == self._number else Stage.IDLE

    def _outcome(self, courier: Courier) -> JobOutcome | None:
        status = courier.status
        if status.number == self._number and status.outcome:
            return status.outcome
        return JobOutcome(error=courier.lost) if courier.lost else None

    def _failed(self, courier: Courier) -> bool:
        outcome = self._outcome(courier)
        return outcome is not None and outcome.error is not None

    def _reach(self, stage: Stage, crew: Sequence[Courier], update: Update) -> bool:
        """Agents enforce their own deadlines and couriers notice silence, so this wait is bounded."""
        while True:
            arrived = all(self._stage(courier) >= stage for courier in crew)
            if any(map(self._failed, crew)):
                return False
            if arrived:
                return True
            if stage == Stage.FINISHED:
                expected_s = max(courier.status.expected_s or 0 for courier in crew)
                update(min(max(courier.status.elapsed_s for courier in crew), expected_s), expected_s)
            time.sleep(_POLL_S)

    def _finish(self, tenant: ReadyTenant, courier: Courier, failed: list[str], folder: Path) -> Finished:
        outcome = self._outcome(courier)
        assert outcome is not None
        if failed and outcome.error and tenant.info.name not in failed:
            outcome = outcome.model_copy(update={"error": f"stopped because {failed[0]} failed"})
        (folder / tenant.info.name).mkdir()
        try:
            tenant.link.collect(self._number, folder / tenant.info.name)
        except VgpubenchError as error:
            outcome = outcome.model_copy(update={"error": outcome.error or f"its logs were lost: {error}"})
        return Finished(outcome, courier.clock)
