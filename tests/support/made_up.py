"""Whole runs in which only the tenants are made up, so that their values can be chosen."""

import random
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace

from tests.support.records import measurement
from vgpubench.hosts.tenants import Deployment, ReadyTenant
from vgpubench.kinds.inference.kind import InferenceKind
from vgpubench.kinds.interface import Plan
from vgpubench.kinds.step import EndedJob, Step
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.schema.base import Cause, Check
from vgpubench.schema.jobs import JobOutcome
from vgpubench.schema.records import Tenant


class MadeUpLab:
    """Says what each measurement gives, and keeps what the run did."""

    def __init__(self):
        noise = random.Random(1)
        self.levels = {"whole": 100, "same": 100, "better": 140}
        self.value = lambda name: self.levels[name] * noise.gauss(1, 0.02)
        self.is_disturbed = lambda name: False
        self.before_deploying = lambda name: None
        self.deployed = []
        self.measured = []


@dataclass(frozen=True, kw_only=True)
class MadeUpStep(Step):
    lab: MadeUpLab
    state: object

    @property
    def tenants(self):
        return self.state.deployment.tenants

    def write_jobs(self, measurement_id):
        return ["a job"]

    def judge(self, ended):
        name = self.state.scenario.name
        checks = [Check.that("undisturbed", not self.lab.is_disturbed(name), "busy", cause=Cause.DISTURBANCE)]
        jobs = measurement(name, [self.lab.value(name)], checks=checks).jobs
        self.lab.measured.append(name)
        return jobs


class MadeUpPlan(Plan):
    workloads = (measurement("any", [1]).jobs[0].workload,)

    def __init__(self, lab):
        self._lab = lab

    def next_step(self, state):
        point = state.scenario.points[0]
        repeat = state.next_repeat(state.history.repeats_of(state.scenario, point, "offline"))
        if repeat is None:
            return None
        series = state.scenario.name
        return MadeUpStep(
            series=series, workload_title="bert", purpose="result", mode="offline", title="", lab=self._lab, state=state
        )


def install(lab, monkeypatch):
    """Put the lab in the place of this computer, and of the inference kind's plans."""

    @contextmanager
    def deploy(self, scenario, software):
        lab.before_deploying(scenario.name)
        lab.deployed.append(scenario.name)
        tenant = Tenant(name="tenant1", profile="cpu", host="here", cores=2, share=1)
        yield Deployment((ReadyTenant(tenant, link=None, on_gpu=False),), "cpu")

    def run_jobs(tenants, jobs, folder, update):
        return [EndedJob("tenant1", None, JobOutcome(), None, folder)]

    monkeypatch.setattr(LocalPlatform, "obstacle", lambda *_: None)
    monkeypatch.setattr(LocalPlatform, "deploy", deploy)
    monkeypatch.setattr(InferenceKind, "plan", lambda *_: MadeUpPlan(lab))
    monkeypatch.setattr("vgpubench.api.turns.Barrier", lambda _: nullcontext(SimpleNamespace(run=run_jobs)))
    return lab


def scenarios(*names, **keys):
    workload = {"model": "bert", "modes": "offline"}
    return [
        {"name": name, "platform": "local", "tenants": {"profile": "cpu"}, "workloads": workload, **keys}
        for name in names
    ]


def rows_by_name(campaign):
    return {row.scenario: row for row in campaign.rows}
