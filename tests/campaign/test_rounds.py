"""The order in which scenarios take their turns."""

from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from vgpubench.campaign.rounds import Rounds, ScenarioWork


def rounds_of(names, repeats=3, **options):
    return Rounds([ScenarioWork(name, "lab", repeats, repeat_s=100, **options) for name in names])


def orders(rounds):
    by_number = {}
    for turn in rounds.planned:
        by_number.setdefault(turn.round_number, []).append(turn.scenario)
    return list(by_number.values())


def test_rounds_alternate_and_rotate():
    rounds = rounds_of("abc", repeats=6)

    assert ["".join(order) for order in orders(rounds)] == ["abc", "cba", "bca", "acb", "cab", "bac"]


@given(scenarios=st.integers(2, 19), repeats=st.integers(2, 9), layout_change_s=st.sampled_from([0, 10, 180]))
def test_every_pair_is_measured_in_both_orders_and_gets_its_repeats(scenarios, repeats, layout_change_s):
    names = [str(number) for number in range(scenarios)]
    rounds = rounds_of(names, repeats, layout_change_s=layout_change_s)

    for first, second in permutations(names, 2):
        assert any(order.index(first) < order.index(second) for order in orders(rounds))
    assert {turn.scenario: turn.repeats_due for turn in rounds.planned} == dict.fromkeys(names, repeats)


def test_costly_layout_changes_leave_one_pass_in_each_direction():
    rounds = rounds_of("abcd", repeats=5, layout_change_s=180)

    assert [(turn.scenario, turn.repeats_due) for turn in rounds.planned] == [
        *[(name, 3) for name in "abcd"],
        *[(name, 5) for name in "dcba"],
    ]
    assert rounds.layout_changes_s() == [180] * 7


def test_a_scenario_alone_on_its_platform_never_changes_the_layout():
    rounds = Rounds([ScenarioWork(name, name, 4, repeat_s=10, layout_change_s=180) for name in ("vms", "metal")])

    assert rounds.count == 4
    assert rounds.layout_changes_s() == [180, 180]


def test_a_resumed_run_plans_only_what_is_left():
    rounds = Rounds(
        [
            ScenarioWork("a", "lab", 3, repeat_s=10, provision_s=5, searches_s=1000, repeats_made=2),
            ScenarioWork("b", "lab", 3, repeat_s=10, provision_s=5, searches_s=1000, repeats_made=1),
        ]
    )

    assert [(turn.scenario, turn.repeats_due, turn.estimate_s) for turn in rounds.planned] == [
        ("b", 2, 15),
        ("b", 3, 10),
        ("a", 3, 15),
    ]
