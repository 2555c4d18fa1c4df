"""Results whose repeats ran on different cards and hosts."""

import pytest

from tests.support.records import analyse, compared_result, measurement
from vgpubench.analysis.decision import decide
from vgpubench.analysis.statistics import Family, RepeatValues, ratio_of
from vgpubench.kinds.series_ids import facts_agree, lasting_facts
from vgpubench.schema.records import HostFacts, Tenant

SPEEDS = {"a": 1.0, "b": 1.06, "c": 0.97}


def on_cards(level, cards, bracket=1.0):
    values = [level if bracket != 1 else level * SPEEDS[card] for card in cards]
    return RepeatValues(values, bracket, rounds=[str(number) for number in range(len(cards))], cards=list(cards))


def record(name, value, card, round_id=None, **options):
    """Each card is in a host of its own, and only `a` is on its tenant's NUMA node."""
    plain = measurement(name, [value], **options)
    facts = HostFacts(gpu_numa_node=0, tenant_numa_nodes=(0 if card == "a" else 1,))
    tenant = plain.tenants[0].model_copy(update={"place": card, "host": card, "host_facts": facts})
    return plain.model_copy(update={"tenants": (tenant,), "round_id": round_id})


def test_a_ratio_is_freed_of_cards_that_the_two_did_not_have_equally_often():
    results = [on_cards(100, "abca"), on_cards(102, "bcab"), on_cards(50, "cabc")]

    ratio = ratio_of(results[1], results[0], Family.of(results))

    assert (ratio.estimate.low, ratio.value, ratio.estimate.high) == pytest.approx((1.02, 1.02, 1.02))
    assert ratio_of(results[1], results[0]).value == pytest.approx(1.035, abs=0.001)


def test_cards_that_never_changed_hands_are_named_as_a_cause():
    records = []
    for number in range(4):
        records.append(record("whole", 100 + number / 10, "a", str(number)))
        records.append(record("split", 106 - number / 10, "b", str(number), profiles=["7g.80gb"]))

    assert any("They had no card in common" in finding.sentence for finding in analyse(records).findings)
    assert compared_result("split", records).effects.whole.ratio.value == pytest.approx(1.057, abs=0.001)


@pytest.mark.parametrize(
    ("top_cards", "bottom_cards", "outcome", "goes_on"),
    [("ab", "bc", "open", True), ("abc", "bca", "better", False), ("aaa", "bbb", "open", False)],
)
def test_server_rates_are_alike_only_on_the_same_cards(top_cards, bottom_cards, outcome, goes_on):
    results = [on_cards(106, top_cards, bracket=1.02), on_cards(100, bottom_cards, bracket=1.02)]

    decision = decide(ratio_of(*results, Family.of(results)), 3, higher_is_better=True)

    assert (decision.outcome, decision.needs_another_round) == (outcome, goes_on)


@pytest.mark.parametrize(("later", "has_drifted"), [(100, False), (96, True)])
def test_a_series_over_two_hosts_is_one_result_whose_drift_is_judged_on_one_card(later, has_drifted):
    records = [
        record("whole", 100, "a", "1"),
        record("whole", 94, "b", "2"),
        record("whole", later, "a", purpose="drift"),
    ]

    result = compared_result("whole", records).result

    assert result.summary.repeats == 2
    assert any("drifted by -4.0%" in note for note in result.evidence.notes) == has_drifted


@pytest.mark.parametrize(
    ("host", "peers", "agrees"),
    [("b", ("a", "b", "c"), True), ("b", (), True), ("c", ("c", "d"), False), ("c", (), False)],
)
def test_a_series_goes_on_only_at_a_host_that_it_may_rotate_over(host, peers, agrees):
    first = Tenant(name="tenant1", profile="whole", host="a", peer_hosts=("a", "b"))
    later = Tenant(name="tenant1", profile="whole", host=host, peer_hosts=peers)

    assert facts_agree(lasting_facts(later), lasting_facts(first)) == agrees
