"""Where scenarios take their turns, and which run side by side."""

from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vgpubench.campaign.lanes import Lanes, length_s, most_at_once
from vgpubench.campaign.rounds import PlannedTurn, Rounds, ScenarioWork
from vgpubench.hosts.places import ALL_OF_IT, THE_CONTROLLER, Place, fit_together

ANYWHERE = Place(holds={"the cores of a": ALL_OF_IT, "the cores of b": ALL_OF_IT})


def cards(count, host="a", cores=Fraction(1, 100), likeness=None):
    places = []
    for number in range(count):
        name = f"{host}{number}"
        holds = {name: ALL_OF_IT, f"the cores of {host}": cores}
        places.append(Place(name=name, host=host, holds=holds, likeness=likeness))
    return places


def lanes_of(names, places, limit=None):
    return Lanes(dict.fromkeys(names, (*places, ANYWHERE)), dict.fromkeys(names, 10), limit)


def timetable(lanes, names, rotation=0):
    return lanes.timetable([PlannedTurn(1, name, 1, estimate_s=10) for name in names], rotation)


def cards_used(lanes, names):
    return {lanes.place_of(name, rotation).name for name in names for rotation in range(8)}


@pytest.mark.parametrize("count", range(2, 10))
def test_every_scenario_has_each_card_once_before_it_has_any_twice(count):
    names = "abcdefghi"[:count]
    lanes = lanes_of(names, cards(count))

    for name in names:
        assert len({lanes.place_of(name, rotation) for rotation in range(count)}) == count
    for rotation in range(count):
        assert length_s(timetable(lanes, names, rotation)) == 10


@given(
    st.lists(st.tuples(st.integers(1, 100), st.integers(1, 4)), min_size=1, max_size=9),
    st.integers(1, 5),
    st.none() | st.integers(1, 4),
    st.integers(0, 9),
)
def test_turns_overlap_only_where_all_that_they_hold_has_room(work, count, limit, rotation):
    work_s = {str(number): seconds for number, (seconds, _) in enumerate(work)}
    places = {str(number): cards(count, cores=Fraction(quarters, 4)) for number, (_, quarters) in enumerate(work)}

    turns = [PlannedTurn(1, name, 1, seconds) for name, seconds in work_s.items()]

    slots = Lanes(places, work_s, limit).timetable(turns, rotation)

    assert sorted(slot.turn.scenario for slot in slots) == sorted(work_s)
    assert most_at_once(slots) <= (limit or count)
    for slot in slots:
        running = [other.place for other in slots if other.start_s <= slot.start_s < other.end_s]
        assert sum(place.holds["the cores of a"] for place in running) <= 1
        assert all(one.name != other.name for one, other in combinations(running, 2))


@pytest.mark.parametrize(
    ("names", "places", "limit", "expected"),
    [
        ("xyz", cards(8), None, 3),
        ("wxyz", cards(8), 2, 2),
        ("wxyz", cards(8), 1, 1),
        ("wxyz", cards(8, cores=Fraction(1, 2)), None, 2),
        ("wxyz", cards(8, cores=ALL_OF_IT), None, 1),
    ],
)
def test_no_more_cards_are_used_than_save_time(names, places, limit, expected):
    assert len(cards_used(lanes_of(names, places, limit), names)) == expected


def test_an_unlike_host_is_used_only_when_the_alike_ones_are_lost():
    lanes = lanes_of("xyz", [*cards(2, "a"), *cards(2, "b", likeness="SXM")])
    before = cards_used(lanes, "xyz")

    lanes.lose_host("a")
    after_one = cards_used(lanes, "xyz")
    lanes.lose_host("b")

    assert (before, after_one, cards_used(lanes, "xyz")) == ({"a0", "a1"}, {"b0", "b1"}, {None})


def test_a_lost_host_stays_a_peer_so_that_its_series_go_on():
    lanes = lanes_of("xy", [*cards(1, "a"), *cards(1, "b")])

    lanes.lose_host("a")

    assert lanes.peer_hosts("x", lanes.place_of("x", 0)) == ("a", "b")


def test_a_scenario_that_every_card_refuses_does_not_try_them_all():
    lanes = lanes_of("xy", cards(8))

    for _ in range(3):
        lanes.refuse("x", lanes.place_of("x", 0))

    assert lanes.place_of("x", 0) is ANYWHERE
    assert lanes.place_of("y", 0).name is not None


def test_nothing_in_the_lab_runs_beside_a_scenario_on_the_controller():
    assert not fit_together([*cards(1), Place(holds={"its cores": ALL_OF_IT}, scope=THE_CONTROLLER)])


def test_refusals_with_finished_turns_between_them_do_not_make_a_scenario_run_alone():
    lanes = lanes_of("xy", cards(8))

    for _ in range(3):
        lanes.refuse("x", lanes.place_of("x", 0))
        lanes.confirm("x", lanes.place_of("x", 0))

    assert lanes.place_of("x", 0) is not ANYWHERE


def test_a_host_is_blamed_for_two_silent_guests_in_a_row_and_at_once_for_its_own_silence():
    with_guests = Place(name="a0", host="a", holds={}, has_guests=True)
    lanes = lanes_of("x", [with_guests])

    first = lanes.blames_host(with_guests)
    lanes.confirm("x", with_guests)

    assert (first, lanes.blames_host(with_guests), lanes.blames_host(with_guests)) == (False, False, True)
    assert lanes.blames_host(cards(1, "b")[0])


@pytest.mark.parametrize(("count", "expected_s"), [(1, 1000 + 1060), (2, 1060)])
def test_a_scenario_that_ends_one_round_and_begins_the_next_is_provisioned_again_if_it_moves(count, expected_s):
    rounds = Rounds([ScenarioWork(name, "any", repeats=2, repeat_s=1000, provision_s=60) for name in "xy"])

    slots = lanes_of("xy", cards(count)).timetable(rounds.by_round()[2], rotation=1)

    assert (length_s(slots), slots[0].end_s) == (expected_s, 1000 if count == 1 else 1060)


@pytest.mark.parametrize(
    ("order", "count", "mixed_s"),
    [("xym", 3, 10 + 30), ("xym", 1, 10), ("mxy", 1, 10 + 20 + 30)],
    ids=["beside both", "after both", "before both"],
)
def test_a_turn_waits_for_the_longest_of_the_searches_that_others_make_beside_it(order, count, mixed_s):
    turns = {name: PlannedTurn(1, name, 1, estimate_s=40) for name in "xy"}
    turns["m"] = PlannedTurn(1, "m", 1, estimate_s=10, shared_searches_s={"x": 20, "y": 30})

    slots = lanes_of("xym", cards(count)).timetable([turns[name] for name in order], rotation=0)

    assert [slot.end_s - slot.start_s for slot in slots if slot.turn.scenario == "m"] == [mixed_s]
