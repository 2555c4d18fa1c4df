import math

import pytest

from vgpubench.kinds.inference.details import Trial
from vgpubench.kinds.inference.runner.job import Serving
from vgpubench.kinds.inference.steps.serving_search import ServingSearch, best_trial

START = Serving(batch_size=32, instances=2, in_flight=4)


def searched(score, fixed=()):
    search, trials = ServingSearch(START, fixed, max_batch_size=2048, max_instances=8, budget=12), []
    while (serving := search.next_serving(trials)) is not None:
        trials.append(Trial(serving=serving, score=score(serving)))
    return trials


@pytest.mark.parametrize(("batch_size", "instances"), [(512, 2), (8, 1), (32, 2), (128, 3)])
def test_every_device_gets_the_same_budget_and_reaches_its_peak(batch_size, instances):
    trials = searched(lambda s: 100 - 5 * abs(math.log2(s.batch_size / batch_size)) - 4 * abs(s.instances - instances))

    assert len(trials) == len({trial.serving for trial in trials}) == 12
    assert (best_trial(trials).serving.batch_size, best_trial(trials).serving.instances) == (batch_size, instances)


@pytest.mark.parametrize("room", [256, 16])
def test_running_out_of_memory_bounds_the_search(room):
    trials = searched(lambda s: None if s.batch_size * s.instances > room else s.batch_size * s.instances)

    assert best_trial(trials).score == room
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
    assert best_trial(trials).serving.instances > 2
