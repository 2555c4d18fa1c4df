"""The pure parts of an LLM's steps: the two bounds, the tuning, the greedy check, and the estimates."""

import pytest

from tests.support import llm
from vgpubench.errors import InputError
from vgpubench.kinds.common.serving.details import Trial
from vgpubench.kinds.common.serving.serving_search import FINALISTS, winner_of
from vgpubench.kinds.llm.details import LlmDetails
from vgpubench.kinds.llm.kind import LlmKind
from vgpubench.kinds.llm.models.fit import GIB, MemoryNeed
from vgpubench.kinds.llm.runner.job import Serving
from vgpubench.kinds.llm.steps.engine_search import EngineSearch
from vgpubench.kinds.llm.steps.engine_workload import EngineWorkload
from vgpubench.kinds.llm.steps.greedy import Continuations, greedy_check
from vgpubench.progress import Progress
from vgpubench.schema.loadgen import LoadGenResult, LoadGenSettings, Seeds
from vgpubench.spec.files import load_scenario
from vgpubench.spec.lab import Lab
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.rulesets import RULESETS


@pytest.mark.parametrize(("ttft_ms", "tpot_ms", "keeps_both"), [(1900, 99, True), (2100, 10, False), (100, 101, False)])
def test_one_search_keeps_both_bounds(ttft_ms, tpot_ms, keeps_both):
    settings = LoadGenSettings(
        mode="server",
        min_duration_s=1,
        min_queries=1,
        qps=1,
        latency_bound_ms=None,
        percentile=99,
        seeds=Seeds(library=1, samples=2, schedule=3),
        ttft_bound_ms=2000,
        tpot_bound_ms=100,
    )
    logged = LoadGenResult(valid=True, ttft_ms={"p99": ttft_ms}, tpot_ms={"p99": tpot_ms})

    assert (LlmDetails(settings=settings, loadgen=logged).latency_ms(99) <= 2000) == keeps_both


def test_an_overloaded_probe_gives_the_tokens_that_were_served_and_not_those_asked_for(tiny_llama):
    prepared = llm.prepare(tiny_llama, llm.ON_SLICE, output_tokens=4)
    workload = EngineWorkload.untuned(llm.tenant(20_480), prepared, RULESETS["quick"], None)
    logged = LoadGenResult(valid=False, tokens_per_s=37)

    assert workload.headline(workload.probe(qps=25), logged).value == 37
    assert workload.headline(workload.server_repeat(qps=10, limit_qps=11), logged).value == 40


def searched(search, score):
    trials = []
    while serving := search.next_serving(trials):
        trials.append(Trial(serving=serving, score=score(serving)))
    return trials


@pytest.mark.parametrize(("start", "fitting"), [(8, 8), (128, 128), (256, 3000)])
def test_every_profile_gets_the_same_number_of_trials_and_finds_its_peak(start, fitting):
    def score(serving):
        return 1000 - abs(serving.sequences - start // 2) - abs(serving.batched_tokens - 8192) / 100

    trials = searched(EngineSearch(Serving(sequences=start, batched_tokens=4096), (), 12, fitting), score)

    assert len(trials) == 12 + FINALISTS
    assert winner_of(trials).serving.batched_tokens == 8192
    assert max(trial.serving.sequences for trial in trials) <= 2 * fitting


def test_a_fixed_setting_is_not_searched_and_a_lack_of_memory_shrinks_the_others():
    search = EngineSearch(Serving(sequences=256, batched_tokens=4096), ["batched_tokens"], 6)

    trials = searched(search, lambda serving: serving.sequences if serving.sequences <= 32 else None)

    assert winner_of(trials).serving == Serving(sequences=32, batched_tokens=4096)
    assert {trial.serving.batched_tokens for trial in trials} == {4096}


@pytest.mark.parametrize(
    ("texts", "outcome"),
    [
        ([" a small town", " the sea is", " we went home"], "pass"),
        ([" a small town", " the sea was", " they left"], "pass"),
        ([" a girl who", " it rained", " we had to"], "fail"),
        (["", "", ""], "fail"),
    ],
)
def test_rounding_may_change_a_token_but_another_model_fails(texts, outcome):
    reference = Continuations("whole", (" a small town", " the sea is", " we went home"))

    assert greedy_check(texts, reference).outcome == outcome


def test_the_model_flag_keeps_the_scenarios_lengths_and_bounds():
    (workload,) = Overrides(models=("org/Other-1B",)).apply(load_scenario("llm-local-whole")).workloads

    assert (workload.model, workload.source) == ("Other-1B", "org/Other-1B")
    assert workload.variant == "32 in, 6-10 out, TTFT 3000 ms, TPOT 500 ms"


def test_a_vgpu_holds_fewer_sequences_than_the_same_memory_on_bare_metal():
    memory = MemoryNeed(15 * GIB, sequence_bytes=GIB // 8, tokens=1152)

    assert (memory.on_gpu(20 * GIB).sequences, memory.on_gpu(20 * GIB, is_vgpu=True).sequences) == (12, 4)


def test_the_ruleset_whose_server_runs_would_take_days_is_refused():
    with pytest.raises(InputError, match="has no language models"):
        Overrides(ruleset="mlperf-v1.1").apply(load_scenario("llm-8b-whole"))


def test_a_small_slice_is_expected_to_take_as_long_as_its_requests_need():
    scenarios = [Overrides(ruleset="screen").apply(load_scenario(name)) for name in ("llm-8b-whole", "llm-8b-3x2g")]

    whole_s, slices_s = LlmKind(Lab(), Progress(quiet=True)).estimates_s(scenarios)

    assert slices_s > 1.5 * whole_s


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"modes": "single-stream"}, "only the modes offline, server and isolation"),
        ({"engine": "sglang"}, "an `image` and a `command`"),
        ({"engine": {"command": "serve {port}"}, "sequences": [1, 2]}, "a sweep would change nothing"),
    ],
)
def test_a_workload_that_cannot_be_measured_names_the_mend(keys, problem):
    with pytest.raises(ValueError, match=problem):
        llm.scenario_of("org/model", **keys)
