import math

import pytest

from vgpubench.kinds.common.serving.details import Trial
from vgpubench.kinds.common.serving.serving_search import FINALISTS, winner_of
from vgpubench.kinds.inference.runner.job import Serving
from vgpubench.kinds.inference.steps.triton_search import TritonSearch

START = Serving(batch_size=32, instances=2, in_flight=4)


def searched(score, fixed=(), budget=12, **limits):
    search, trials = TritonSearch(START, fixed, budget, **limits), []
    while (serving := search.next_serving(trials)) is not None:
        trials.append(Trial(serving=serving, score=score(serving)))
    return trials


def peak_at(batch_size, instances):
    return lambda s: 100 - 5 * abs(math.log2(s.batch_size / batch_size)) - 4 * abs(s.instances - instances)


@pytest.mark.parametrize(("batch_size", "instances"), [(512, 2), (8, 1), (32, 2), (128, 3)])
def test_every_device_gets_the_same_budget_and_reaches_its_peak(batch_size, instances):
    trials = searched(peak_at(batch_size, instances))

    assert (len(trials), len({trial.serving for trial in trials})) == (12 + FINALISTS, 12)
    assert (winner_of(trials).serving.batch_size, winner_of(trials).serving.instances) == (batch_size, instances)


@pytest.mark.parametrize("room", [256, 16])
def test_running_out_of_memory_bounds_the_search(room):
    trials = searched(lambda s: None if s.batch_size * s.instances > room else s.batch_size * s.instances)

    assert winner_of(trials).score == room
    out_of_memory = [trial for trial in trials if trial.score is None]
    assert out_of_memory[0] != trials[-1]
    for failed in out_of_memory:
        later = trials[trials.index(failed) + 1 :]
        assert not [
            trial for trial in later if all(size >= getattr(failed.serving, key) for key, size in trial.serving)
        ]


def test_a_fixed_setting_is_never_moved():
    trials = searched(lambda s: s.batch_size * s.instances, fixed=["batch_size"])

    assert {trial.serving.batch_size for trial in trials} == {32}
    assert winner_of(trials).serving.instances > 2


@pytest.mark.parametrize("second_score", [80, None], ids=["slower", "out of memory"])
def test_a_lucky_trial_does_not_win(second_score):
    lucky = START.model_copy(update={"batch_size": 64})
    its_scores = [150, second_score]
    others = peak_at(32, 2)

    trials = searched(lambda s: its_scores.pop(0) if s == lucky else others(s))

    assert its_scores == []
    assert winner_of(trials) == Trial(serving=START, score=100)


def test_finalists_are_measured_until_one_runs_twice():
    seen = set()

    def score(serving):
        is_second = serving in seen
        seen.add(serving)
        return None if is_second and serving.batch_size > 32 else serving.batch_size

    assert winner_of(searched(score, budget=3)).serving == START


def test_a_search_of_an_earlier_release_keeps_its_winner():
    trials = searched(peak_at(64, 2))[:-FINALISTS]

    assert winner_of(trials).serving.batch_size == 64


@pytest.mark.parametrize(
    ("score", "options", "expected"),
    [
        (peak_at(4096, 2), {"budget": 4}, ["the highest batch size that it tried (256)"]),
        (peak_at(4096, 2), {}, ["the highest batch size that it tried (2048)"]),
        (peak_at(1, 2), {"budget": 4}, ["the lowest batch size that it tried (8)"]),
        (peak_at(32, 8), {"budget": 6}, ["the highest number of instances that it tried (5)"]),
        (peak_at(64, 2), {}, []),
        (peak_at(1, 1), {}, []),
        (peak_at(4096, 2), {"largest_batch": 100}, []),
        (peak_at(32, 8), {"cores": 3}, []),
        (peak_at(32, 8), {"fixed": ["in_flight"]}, []),
        (lambda s: None if s.batch_size > 64 else s.batch_size, {"budget": 3}, []),
    ],
)
def test_a_winner_at_the_edge_is_named_unless_that_is_a_natural_limit(score, options, expected):
    trials = searched(score, **options)

    assert TritonSearch(START, **{"fixed": (), "budget": 12} | options).edges(trials) == expected
