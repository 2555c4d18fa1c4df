"""The ends of a bracket, as confirmations and limit checks move them."""

from dataclasses import replace

import pytest

from vgpubench.kinds.common.rate_bracket import RateBracket, RunAtRate
from vgpubench.kinds.common.rate_search import Probe, RateSearch

BOUND_MS = 15


def after(bracket, qps, tail_ms, is_confirmation=False):
    run = RunAtRate(Probe(qps, tail_ms), is_confirmation, kept_the_bound=tail_ms <= BOUND_MS)
    return replace(bracket, runs=(*bracket.runs, run))


def confirmed(bracket):
    return after(bracket, bracket.qps, 14, is_confirmation=True)


def checked(bracket, highest_qps):
    """After the limit checks of a tenant that keeps the bound up to this rate."""
    while bracket.check_qps:
        bracket = after(bracket, bracket.check_qps, 14 if bracket.check_qps <= highest_qps else 16)
    return bracket


@pytest.fixture
def found():
    """A search that ended between 500 and 510, far below the Offline rate, and its first confirmation."""
    probes = (Probe(500, 14), Probe(510, 16))
    search = RateSearch(1000, BOUND_MS, resolution=0.02, budget=2, probes=probes)
    bracket = RateBracket(search, (), highest_offline_qps=1000)
    for probe in probes:
        bracket = after(bracket, probe.qps, probe.tail_ms)
    return confirmed(bracket)


def test_the_limit_is_checked_until_it_has_failed_twice(found):
    bracket = checked(found, highest_qps=505)

    assert [run.probe.qps for run in bracket.runs[len(found.runs) :]] == [510, 510]
    assert (bracket.qps, bracket.limit_qps) == (500, 510)
    assert confirmed(bracket).check_qps is None


def test_one_lucky_check_raises_the_limit_by_a_step_and_not_to_the_offline_rate(found):
    bracket = checked(found, highest_qps=512)

    assert (bracket.qps, bracket.limit_qps) == pytest.approx((500, 510 * 1.02))


def test_a_check_that_failed_by_bad_luck_is_overruled(found):
    unlucky = after(found, 510, 16)

    assert checked(unlucky, highest_qps=530).limit_qps == pytest.approx(510 * 1.02**3)


def test_checks_that_are_given_up_before_one_fails_leave_the_limit_at_the_offline_rate(found):
    unfinished = after(found, 510, 14)

    assert (unfinished.check_qps, unfinished.limit_qps) == pytest.approx((510 * 1.02, 1020))


@pytest.mark.parametrize("highest_qps", [515, 540, 600, 690, 800, 1000])
def test_the_bracket_of_a_slowed_search_comes_to_hold_the_true_rate(found, highest_qps):
    bracket = checked(found, highest_qps)

    assert bracket.qps == 500
    assert highest_qps < bracket.limit_qps <= 1020
    assert len(bracket.runs) - len(found.runs) <= 6


def test_a_probe_that_only_keeps_a_neighbour_company_is_no_check(found):
    lowered = after(found, 500, 15.1, is_confirmation=True)
    in_company = after(lowered, lowered.qps, 14)
    lowered_again = after(in_company, lowered.qps, 15.1, is_confirmation=True)

    assert lowered_again.qps < lowered.qps < 500
    assert lowered_again.limit_qps == lowered_again.check_qps == 510
