from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.support.records import measurement
from vgpubench.kinds.common.serving.ceiling import search_ceiling
from vgpubench.kinds.common.serving.server_rate import ServerRate, next_server_rate
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.reader import READER
from vgpubench.kinds.inference.runner.job import HarnessCounters
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.spec.rulesets import RULESETS

RULES = RULESETS["mlperf-v4.1"]
TRACE = HarnessCounters(**dict.fromkeys(HarnessCounters.model_fields, 0) | {"samples": 30_000})


def run(purpose, rates, tails_ms):
    record = measurement("split", rates, mode="server")
    jobs = []
    for job, qps, ms in zip(record.jobs, rates, tails_ms, strict=True):
        logged = LoadGenResult(valid=ms <= 15, latency_ms={"p99": ms, "p99.9": ms, "max": ms})
        settings = details_of(job).settings.model_copy(update={"qps": qps})
        details = details_of(job).model_copy(update={"settings": settings, "loadgen": logged, "trace": TRACE})
        jobs.append(READER.with_shared_fields(job.with_details(details)))
    return record.model_copy(update={"purpose": purpose, "jobs": tuple(jobs)})


def plans(history):
    return [next_server_rate(history, [0], 4000, 15, RULES), next_server_rate(history, [1], 1000, 15, RULES)]


@pytest.fixture
def searched():
    history = []
    while not all(plan.is_settled for plan in plans(history)):
        big, small = (plan.qps for plan in plans(history))
        history.append(run("probe", [big, small], [2 / (1 - big / 4000), 7 / (1 - small / 1000)]))
    return history


def test_each_profile_finds_its_own_rate_in_the_same_probes(searched):
    big, small = plans(searched)

    assert len(searched) <= RULES.probes
    assert big.qps == pytest.approx(4000 * 13 / 15, rel=0.021)
    assert small.qps == pytest.approx(1000 * 8 / 15, rel=0.021)


def test_a_failed_confirmation_lowers_only_the_profile_that_failed(searched):
    big, small = plans(searched)

    after = plans([*searched, run("result", [big.qps, small.qps], [14, 16])])

    assert (after[0].qps, after[0].limit_qps) == (big.qps, big.limit_qps)
    assert after[1].qps < small.qps == after[1].limit_qps


def test_a_failure_at_a_rate_that_was_confirmed_before_does_not_narrow_the_bracket(searched):
    big, small = plans(searched)
    rates = [big.qps, small.qps]

    _, after = plans([*searched, run("result", rates, [14, 14]), run("result", rates, [14, 16])])

    assert after.qps < small.qps < small.limit_qps == after.limit_qps


def test_failed_confirmations_at_most_halve_the_rate_and_end_at_the_lowest_rate(searched):
    history, rates = list(searched), []
    while (qps := plans(history)[0].qps) and len(rates) < 20:
        rates.append(qps)
        history.append(run("result", [qps, 1], [16, 1]))

    assert plans(history)[0] == ServerRate(None, is_settled=False)
    assert min(lower / higher for higher, lower in pairwise(rates)) > 0.47
    assert rates[-1] == 4000 / 64


def test_a_harness_that_fell_behind_within_a_loose_bound_has_the_ceiling_that_it_reached():
    (job, _) = run("ceiling", [300, 300], [9, 9]).jobs
    logged = details_of(job).loadgen.model_copy(update={"scheduled_per_s": 330, "completed_per_s": 110})
    job = job.with_details(details_of(job).model_copy(update={"loadgen": logged}))
    workload = TritonWorkload(None, SimpleNamespace(model_rules=RULES.models["resnet50"]), RULES, None)

    assert search_ceiling(workload, "server", [job], offline_qps=100).ceiling == pytest.approx(100)
