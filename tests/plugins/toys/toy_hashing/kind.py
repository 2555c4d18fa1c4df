"""The plan of a hashing scenario, and its one kind of step."""

from dataclasses import dataclass
from itertools import pairwise

from vgpubench.hosts.software import Software
from vgpubench.hosts.tenants import Deployment
from vgpubench.kinds.interface import Kind, Plan
from vgpubench.kinds.series_ids import Member, SeriesKey
from vgpubench.kinds.step import Step
from vgpubench.schema.jobs import Job
from vgpubench.schema.records import Bound, Metric, NamedMetric, TimedRun
from vgpubench.spec.points import Point


class Hashing(Kind):
    def software(self, scenario):
        return Software()

    def plan(self, scenario):
        return HashingPlan(scenario.points)

    def estimates_s(self, scenarios):
        return [len(scenario.points) * scenario.repeats for scenario in scenarios]


KIND = Hashing


class HashingPlan(Plan):
    def __init__(self, points):
        self._points = points

    @property
    def workloads(self):
        return [point.info() for point in self._points]

    def next_step(self, state):
        for point in state.turn.in_order(self._points):
            repeat = state.next_repeat(state.history.repeats_of(state.scenario, point, "hashing"))
            if repeat is not None:
                members = [Member(tenant.info, point.info()) for tenant in state.deployment.tenants]
                return HashingStep(
                    series=state.series_id(SeriesKey(members)),
                    workload_title=point.title,
                    purpose="result",
                    mode="hashing",
                    title=f"repeat {repeat}",
                    repeat=repeat,
                    point=point,
                    deployment=state.deployment,
                )
        return None


@dataclass(frozen=True, kw_only=True)
class HashingStep(Step):
    point: Point
    deployment: Deployment

    @property
    def tenants(self):
        return self.deployment.tenants

    def write_jobs(self, measurement_id):
        workload = self.point.workload
        details = {"algorithm": workload.model, "block_kb": self.point.values["block_kb"], "seconds": workload.seconds}
        return [Job(runner="toy_hashing.runner", details=details) for _ in self.tenants]

    def judge(self, ended):
        return [self._judge_job(job) for job in ended]

    def _judge_job(self, job):
        record = job.record("hashing", self.point.info())
        if job.outcome.error:
            return record
        times = [job.outcome.details["began"], *job.outcome.details["finish_times"]]
        blocks = len(times) - 1
        slowest_ms = 1000 * max(later - earlier for earlier, later in pairwise(times))
        rate = blocks / (times[-1] - times[0])
        slowest = NamedMetric(name="Slowest block", unit="ms", better="lower", value=slowest_ms, combine="worst")
        measured = {
            "metric": Metric(name="blocks per second", unit="blocks/s", better="higher", value=rate),
            "metrics": {"slowest_block_ms": slowest},
            "bounds": (Bound(name="block time", percentile=100, limit_ms=60_000, measured_ms=slowest_ms),),
            "timed": TimedRun(began=times[0], ended=times[-1]),
        }
        return record.model_copy(update=measured).with_details({"blocks": blocks})
