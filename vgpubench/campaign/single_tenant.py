"""Runs jobs on one tenant and stores no record of them, for the self-test and for `doctor`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vgpubench.campaign.barrier import Barrier
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.kinds.self_test import TenantUnderTest
from vgpubench.kinds.step import EndedJob
from vgpubench.schema.jobs import Job


@contextmanager
def under_test(tenant: ReadyTenant, logs: Path) -> Iterator[TenantUnderTest]:
    """Keep the tenant's agent until the block ends. Each job leaves its outcome and files in a folder of `logs`."""
    with Barrier([tenant]) as barrier:

        def run(job: Job, folder_name: str) -> EndedJob:
            folder = logs / folder_name
            folder.mkdir()
            (ended,) = barrier.run([tenant], [job], folder, update=lambda done, total: None)
            (folder / "outcome.json").write_text(ended.outcome.model_dump_json(indent=1), encoding="utf-8")
            return ended

        yield TenantUnderTest(tenant, run)
