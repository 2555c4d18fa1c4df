"""The keys of a run to a target quality, its learning rates, and when it has diverged."""

import math
import subprocess

import numpy as np
import pytest

from tests.support.product import ROOT, write_scenario
from vgpubench.errors import InputError
from vgpubench.kinds.training.judging import channels_check
from vgpubench.kinds.training.keys import TrainingWorkload
from vgpubench.kinds.training.nccl_logs import channel_counts
from vgpubench.kinds.training.points import recipe_of_point, shape_of
from vgpubench.kinds.training.recipes import recipe_of
from vgpubench.kinds.training.runner.divergence import DivergenceWatch, guessing_loss
from vgpubench.kinds.training.runner.job import NcclSettings
from vgpubench.kinds.training.runner.nccl import nccl_variables
from vgpubench.kinds.training.runner.schedule import Schedule
from vgpubench.spec.files import load_scenario
from vgpubench.spec.scenario import Scenario

RESNET = {"model": "resnet50", "modes": "time-to-quality", "dataset": "imagenet_splits"}
TRANSLATOR = {"model": "transformer-big", "modes": "time-to-quality", "dataset": "wmt"}


def scenario_of(workload):
    return Scenario(name="s", platform="local", tenants={"profile": "cpu"}, workloads=workload)


def test_resnet50_follows_mlperf_unless_told_otherwise():
    scenario = scenario_of(RESNET)
    (point,) = scenario.points_as(TrainingWorkload)

    recipe = recipe_of_point(point)

    assert (scenario.repeats, 8 * shape_of(point, scenario.profiles).rank_batch_size) == (5, 3264)
    assert (recipe.target, recipe.optimizer, recipe.learning_rate, recipe.max_epochs) == (75.9, "lars", 10.5, 37)
    assert (recipe.warmup, recipe.warmup_unit, recipe.weight_decay, recipe.label_smoothing) == (2, "epochs", 5e-5, 0.1)


def test_keys_as_people_type_them_give_the_same_scenario():
    tidy = {"model": "resnet8", "target": 97, "warmup": ["2 epochs", "4000 steps"], "schedule": "inverse-square-root"}
    typed = {"model": "ResNet-8", "target": "97 %", "warmup": [2, "4_000Steps"], "schedule": "Inverse sqrt"}

    assert scenario_of(RESNET | typed | {"modes": "Time to quality"}) == scenario_of(RESNET | tidy)
    assert scenario_of(TRANSLATOR | {"languages": ["EN", "fr"]}) == scenario_of(TRANSLATOR | {"languages": "en-fr"})


@pytest.mark.parametrize(
    ("workload", "reason"),
    [
        (RESNET | {"dataset": "synthetic"}, "a target needs real data"),
        (RESNET | {"dataset": "gettext"}, "gettext is text"),
        (RESNET | {"target": 0.759}, "Write 75.9%"),
        (TRANSLATOR | {"target": "0.25 BLEU"}, "Write 25."),
        (RESNET | {"lr": 0.1}, "the key is `learning_rate`"),
        (RESNET | {"max_epochs": 1}, "That is the default"),
        (RESNET | {"model": "resnet8"}, "MLPerf sets no target for resnet8"),
        (RESNET | {"warmup": 4000}, "a warm-up of 4000 epochs leaves none of the 37"),
        (RESNET | {"warmup": "soon"}, "is no warm-up"),
        (RESNET | {"modes": ["training", "time-to-quality"]}, "a workload each"),
        (RESNET | {"modes": "training", "optimizer": "lars"}, "only for `modes: time-to-quality`"),
        (RESNET | {"dali_threads": 4}, "with `pipeline: dali`"),
        (RESNET | {"pipeline": "dali", "dali_cpu_percent": 30}, "the CPU decodes all"),
        (RESNET | {"nccl_channels": 4}, "NCCL needs GPUs"),
        ({"model": "resnet50", "modes": "training", "page_cache": "cold"}, "neither read nor decoded"),
        (TRANSLATOR | {"batch_size": 64}, "Use `batch_tokens`"),
        (TRANSLATOR | {"batch_tokens": 100}, "must hold the longest sentence"),
        (TRANSLATOR | {"languages": "German"}, "no pair of languages"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(workload, reason):
    with pytest.raises(InputError, match=rf"wrong\.yaml:\d+: .*{reason}"):
        load_scenario(write_scenario("wrong", workloads=workload))


def test_the_polynomial_schedule_warms_up_and_then_falls_with_the_square():
    schedule = Schedule(recipe_of("resnet50", 75.9, {"learning_rate": 10, "max_epochs": 6}), steps_per_epoch=10)

    rates = [schedule.learning_rate(step) for step in (0, 9, 19, 20, 40, 60)]

    assert rates == pytest.approx([0.5, 5, 10, 10, 2.500075, 0.0001])


def test_the_inverse_square_root_halves_the_rate_after_four_warm_ups():
    schedule = Schedule(recipe_of("transformer-big", 25, {}), steps_per_epoch=10)

    assert [schedule.learning_rate(step) for step in (1999, 3999, 15_999)] == pytest.approx([0.0005, 0.001, 0.0005])


@pytest.mark.parametrize(
    ("losses", "stops_at"),
    [
        ([7, 6, math.nan], 2),
        ([7, 6, 71], 2),
        ([7] + [4] * 20 + [6] * 20, 30),
        ([7] + [12] * 9 + [9] * 20, None),
        ([7] + [4] * 20 + [20] * 9 + [4] * 20, None),
        ([7] + [6.5, 7.5] * 50, None),
        ([2.3] + [0.01] * 20 + [0.05] * 20, None),
    ],
    ids=[
        "not finite",
        "explodes",
        "falls back",
        "comes down from a spike",
        "recovers",
        "stands still",
        "wavers near zero",
    ],
)
def test_divergence_is_told_from_noise_and_from_slow_progress(losses, stops_at):
    watch = DivergenceWatch(steps_per_epoch=500, steps_per_reading=50, guessing_loss=6)

    diverged = [position for position, loss in enumerate(losses) if watch.divergence_after(loss)]

    assert next(iter(diverged), None) == stops_at


@pytest.mark.parametrize(
    ("losses", "weight_growth", "steps_per_reading", "stops_at"),
    [
        ([8] + [6.1] * 30, 50, 50, 10),
        ([8, 5] + [6.1] * 30, 50, 50, 12),
        ([8] + [6.1] * 30, 50, 10, 20),
        ([8] + [7.9] * 30, 1.01, 50, None),
        ([8] + [5.5] * 30, 50, 50, None),
    ],
    ids=["never learns", "forgets", "short epochs", "too low a rate", "learns a little"],
)
def test_a_model_has_collapsed_if_it_only_guesses_though_its_weights_have_grown(
    losses, weight_growth, steps_per_reading, stops_at
):
    watch = DivergenceWatch(10 * steps_per_reading, steps_per_reading, guessing_loss=6)

    diverged = [position for position, loss in enumerate(losses) if watch.divergence_after(loss, weight_growth)]

    assert next(iter(diverged), None) == stops_at


def test_guessing_costs_the_entropy_of_the_smoothed_targets():
    assert guessing_loss(np.array([5, 5, 0, 0]), label_smoothing=0) == pytest.approx(math.log(2))
    assert guessing_loss(np.array([7, 0]), label_smoothing=0.5) == pytest.approx(0.5623, abs=1e-4)  # 3/4 and 1/4


_LARS_STEPS = """
import torch
from types import SimpleNamespace
from vgpubench.kinds.training.runner.ranks.optimizers import optimizer_for
weights = torch.tensor([[3.0, 4.0]], dtype=torch.float64)
bias = torch.tensor([1.0], dtype=torch.float64)
network = SimpleNamespace(parameters=lambda: [weights, bias])
lars = optimizer_for(network, SimpleNamespace(recipe=SimpleNamespace(optimizer="lars", weight_decay=0.1)))
for group in lars.param_groups:
    group["lr"] = 10
for gradient, bias_gradient in (([[1.2, -0.9]], [0.01]), ([[0.0, 0.5]], [0.02])):
    weights.grad = torch.tensor(gradient, dtype=torch.float64)
    bias.grad = torch.tensor(bias_gradient, dtype=torch.float64)
    lars.step()
    print(*weights[0].tolist(), bias.item())
"""


def test_lars_takes_the_steps_of_the_papers_formula(pytorch):
    printed = subprocess.run([pytorch.python, "-c", _LARS_STEPS], cwd=ROOT, capture_output=True, check=True).stdout

    # |w| = 5 and |g| = 1.5, so the local rate is 0.001 × 5 / (1.5 + 0.1 × 5) = 0.0025.
    # The velocity is 10 × 0.0025 × ((1.2, -0.9) + 0.1 × (3, 4)) = (0.0375, -0.0125). The bias's is 10 × 0.01.
    first = [2.9625, 4.0125, 0.9]
    # |w| = 4.9876410 and |g| = 0.5, so the local rate is 0.0049876410 / 0.99876410 = 0.0049938129.
    # The velocity is 0.9 × (0.0375, -0.0125) + 0.049938129 × (0.29625, 0.90125) = (0.0485442, 0.0337567).
    second = [2.9139558, 3.9787433, 0.61]
    assert [float(word) for word in printed.split()] == pytest.approx(first + second, abs=1e-7)


def test_nccls_settings_need_a_job_with_several_ranks():
    keys = {"platform": "bare-metal", "gpu": "a100-80gb", "tenants": {"profile": "whole", "gpus": 2}}
    workload = {"model": "resnet50", "modes": "training", "nccl_channels": 4}

    assert len(load_scenario(write_scenario("two", workloads=workload | {"ranks": [1, 2]}, **keys)).points) == 2
    with pytest.raises(InputError, match="a job of one rank exchanges nothing"):
        load_scenario(write_scenario("one", workloads=workload | {"ranks": 1}, **keys))


def test_nccl_is_given_its_settings_in_the_words_of_its_version():
    settings = NcclSettings(channels=8, algorithm="tree", protocol="ll128")
    expected = {"NCCL_MIN_NCHANNELS": "8", "NCCL_MAX_NCHANNELS": "8", "NCCL_NVLS_ENABLE": "0", "NCCL_PROTO": "LL128"}

    assert nccl_variables(settings, (2, 23, 4)) == expected | {"NCCL_ALGO": "tree"}
    assert nccl_variables(settings, (2, 27, 3)) == expected | {"NCCL_ALGO": "allreduce:tree"}
    assert nccl_variables(NcclSettings(), (2, 27, 3)) == {}


def test_a_run_counts_only_on_the_channels_that_it_asked_for():
    counts = channel_counts("h:1:2 [0] NCCL INFO 32 coll channels, 32 collnet channels, 0 nvls channels")

    outcomes = [channels_check(counts, 32), channels_check(counts, 64), channels_check(set(), 32)]

    assert [check.outcome for check in outcomes] == ["pass", "fail", "unverified"]
