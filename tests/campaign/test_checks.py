import pytest
from vgpubench.campaign.checks import Load, harness_check, neighbour_check, transport_check

from vgpubench.hosts.tenants import Exchange
from vgpubench.kinds.common.loadgen_logs import loadgen_checks
from vgpubench.kinds.training.nccl_logs import transports
from vgpubench.schema.loadgen import LoadGenResult
from vgpubench.schema.records import Metric


def neighbour(start, end, idle_s=0.0, offset_s=0.0):
    return Load("tenant2", (start, end), Exchange(None, offset_s), idle_s)


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        (neighbour(99, 161), None),
        (neighbour(399, 461, offset_s=300), None),
        (neighbour(99, 161, offset_s=300), "stopped 299.00 s too early"),
        (neighbour(101, 161), "loaded 1.00 s too late"),
        (neighbour(99, 161, idle_s=3), "idle for 3.0 s"),
        (Load("tenant2", None), "did not keep up its load"),
    ],
)
def test_a_neighbour_must_be_loaded_through_the_timed_window(other, problem):
    check = neighbour_check(Load("tenant1", None), 100, 160, [other])

    assert check.outcome == ("fail" if problem else "pass")
    assert (problem or "") in check.detail


def test_a_valid_run_with_a_logged_error_fails_its_checks():
    checks = loadgen_checks(LoadGenResult(valid=True, errors=("clock drift",)))

    assert [check.outcome for check in checks] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("better", "value", "ceiling", "outcome"),
    [
        ("higher", 70, 100, "pass"),
        ("higher", 71, 100, "warn"),
        ("higher", 5, 0, "warn"),
        ("higher", 5, None, "unverified"),
        ("lower", 10, 7, "pass"),
        ("lower", 10, 7.1, "warn"),
    ],
)
def test_a_result_above_70_percent_of_the_ceiling_is_harness_bound(better, value, ceiling, outcome):
    assert harness_check(Metric(name="", unit="", better=better, value=value), ceiling).outcome == outcome


@pytest.mark.parametrize(
    ("vias", "gpudirect", "outcome"),
    [
        (["NET/IB/3/GDRDMA", "P2P/CUMEM"], True, "pass"),
        (["NET/IBext_v8/0(1)/GDRDMA/Shared"], True, "pass"),
        (["NET/IB/0/GDRDMA", "NET/IB/1"], True, "fail"),
        (["NET/Socket/0"], True, "fail"),
        (["SHM/direct/direct"], True, "fail"),
        ([], True, "fail"),
        (["NET/IB/0"], False, "pass"),
        (["NET/IB/0/GDRDMA"], False, "fail"),
        ([], None, "unverified"),
    ],
)
def test_a_run_that_asked_for_gpudirect_and_fell_back_does_not_count(vias, gpudirect, outcome):
    log = "h:1:2 [0] NCCL INFO Channel 00/02 : 0 1\n"
    log += "".join(f"h:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via {via}\n" for via in vias)

    assert transport_check(transports([log]), gpudirect).outcome == outcome
