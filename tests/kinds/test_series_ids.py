"""What changes a series' id and a tuning's key, and what must not."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from vgpubench.hosts.tenants import Deployment, ReadyTenant
from vgpubench.kinds.common.serving import identity
from vgpubench.kinds.common.serving.details import Tuning
from vgpubench.kinds.history import History, ScenarioState
from vgpubench.kinds.inference.details import details_of
from vgpubench.kinds.inference.steps.triton_workload import TritonWorkload
from vgpubench.kinds.training.data.prepared import PreparedPoint
from vgpubench.kinds.training.steps import TrainingPlan
from vgpubench.kinds.turn import Turn
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import HostFacts
from vgpubench.schema.sharing import Sharing
from vgpubench.spec.rulesets import RULESETS, Ruleset
from vgpubench.spec.scenario import Scenario
from vgpubench.store.campaign import Campaign

RELEASE = Path(__file__).parents[1] / "release"
A100 = Device(kind="gpu", name="A100", uuid="GPU-0", pci_id=0x20B5, driver="580.1", power_limit_w=300)
L4 = Device(kind="gpu", name="L4", uuid="GPU-1", pci_id=0x27B8, driver="580.1", power_limit_w=72)


def released(version):
    return Campaign(RELEASE / f"campaign-v{version}").read().measurements


@pytest.fixture
def record():
    """A released Server result."""
    return next(each for each in released(3) if (each.purpose, each.mode) == ("result", "server"))


def state_like(record, earlier=(), scenario_type=Scenario, **keys):
    """The state of a run that measures the record's scenario again, on the same tenants."""
    scenario = scenario_type.model_validate(record.scenario.resolved | keys)
    tenants = tuple(ReadyTenant(tenant, link=None, on_gpu=False) for tenant in record.tenants)
    deployment = Deployment(tenants, record.hardware)
    return ScenarioState(scenario, deployment, History("000009", earlier), Path, Turn("000009-1", repeats_due=1))


def prepared_like(job):
    return SimpleNamespace(
        info=job.workload,
        provider=job.provider,
        cuda_graphs=False,
        folders=(),
        fixed_serving={},
        model_rules=SimpleNamespace(bound_ms=3000),
        has_own_bound="bound" in job.workload.variant,
    )


def ids(record, earlier=(), **options):
    """By name, the ids that such a run would give."""
    state = state_like(record, earlier, **options)
    prepared = [prepared_like(job) for job in record.jobs]
    workloads = [TritonWorkload(state.deployment.tenants[0], prepared[0], state.scenario.rules, serving=None)]
    base_id = identity.base_series_id(state, prepared)
    found = {}
    for mode in ("offline", "server", "single-stream"):
        found[mode] = identity.mode_series_id(state, base_id, prepared, mode)
    for mode in ("offline", "server"):
        found[f"{mode} tuning"] = identity.tuning_key(state, found[mode], workloads, mode)
    return found


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def change_quick(monkeypatch, resnet50=None, **changes):
    quick = RULESETS["quick"]
    if resnet50 is not None:
        changes["models"] = quick.models | {"resnet50": quick.models["resnet50"].model_copy(update=resnet50)}
    monkeypatch.setitem(RULESETS, "quick", quick.model_copy(update=changes))


def use_rules_of(record, monkeypatch):
    """Give `quick` the values that it had for this record."""
    rules = Ruleset.model_validate(RULESETS["quick"].model_dump() | record.rules)
    for name in rules.model_fields_set - set(record.rules):
        rules = rules.model_copy(update={name: None})
    monkeypatch.setitem(RULESETS, "quick", rules)


def on(device, record, **changes):
    tenants = tuple(tenant.model_copy(update={"device": device}) for tenant in record.tenants)
    return record.model_copy(update={"tenants": tenants, **changes})


@pytest.mark.parametrize("version", [1, 2, 3])
def test_todays_ruleset_goes_on_with_each_released_offline_series(version):
    records = released(version)
    results = [each for each in records if (each.purpose, each.mode) == ("result", "offline")]

    assert [ids(result, records)["offline"] for result in results] == [result.series for result in results]


@pytest.mark.parametrize("version", [1, 3])
def test_each_released_training_series_goes_on(version):
    records = released(version)
    results = [each for each in records if each.mode == "training"]

    found = []
    for result in results:
        state = state_like(result, records)
        info = result.jobs[0].workload
        (point,) = [point for point in state.scenario.points if point.title == info.title]
        found.append(TrainingPlan([PreparedPoint(point, info, None)], {}).next_step(state).series)

    assert found == [result.series for result in results]


@pytest.mark.parametrize("version", [1, 3])
def test_a_released_server_series_goes_on_only_under_its_own_bound(version, monkeypatch):
    records = released(version)
    result = next(each for each in records if (each.purpose, each.mode) == ("result", "server"))
    use_rules_of(result, monkeypatch)
    assert ids(result, records)["server"] == result.series

    change_quick(monkeypatch, resnet50={"bound_ms": 123})

    assert ids(result, records)["server"].startswith(f"{result.series}/")
    assert ids(result, records)["offline"] == result.series


def test_a_new_model_ruleset_field_or_scenario_key_changes_no_id(record, monkeypatch):
    class LaterRuleset(Ruleset):
        tokens: int = 128

    class LaterScenario(Scenario):
        cooling: str = "air"

    before = ids(record)
    quick = RULESETS["quick"]
    models = quick.models | {"vit": quick.own_model, "bert": quick.own_model}
    monkeypatch.setitem(RULESETS, "quick", LaterRuleset(**dict(quick) | {"models": models}))
    monkeypatch.setattr("vgpubench.spec.scenario.Scenario", LaterScenario)

    assert ids(record, scenario_type=LaterScenario, repeats=7, until="3%") == before
    assert ids(record, released(3), scenario_type=LaterScenario)["offline"] == record.series
    assert "offline" in changed(before, ids(record, scenario_type=LaterScenario, cooling="water"))


EVERY_SERIES = {"offline", "server", "single-stream"}
TUNINGS = {"offline tuning", "server tuning"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"resnet50": {"bound_ms": 123}}, {"server", "server tuning"}),
        ({"percentile": 97}, {"server", "server tuning"}),
        ({"server_queries": 7}, {"server"}),
        ({"single_stream_queries": 7}, {"single-stream"}),
        ({"min_duration_s": 7}, EVERY_SERIES),
        ({"resnet50": {"library": 7}}, EVERY_SERIES | TUNINGS),
        ({"calibration_s": 7}, TUNINGS),
        ({"offline_margin": 7}, set()),
    ],
)
def test_a_changed_rule_changes_the_ids_that_it_bears_on(record, monkeypatch, changes, expected):
    before = ids(record)

    change_quick(monkeypatch, **changes)

    assert changed(before, ids(record)) == expected


def test_every_rule_is_known_to_bear_on_an_inference_series_or_not():
    """A rule that bears on a result, and is not named in `identity`, would let unlike repeats be averaged."""
    bearing = {*identity.SHARED_RULES, *identity.MODE_RULES["server"], *identity.MODE_RULES["single-stream"]}
    named_elsewhere = {"name", "models", "own_model", "training"}
    only_for_preparing = {"calibration_s", "offline_margin"}
    kept_by_a_campaign = {"server_headline", "bound_factor", "probes", "aim", "typical_arrivals"}

    assert bearing | named_elsewhere | only_for_preparing | kept_by_a_campaign == set(Ruleset.model_fields)


def test_another_model_of_gpu_has_other_ids_and_an_equal_card_has_the_same(record):
    first = ids(on(A100, record))

    assert changed(first, ids(on(L4, record))) == EVERY_SERIES | TUNINGS
    assert ids(on(A100.model_copy(update={"uuid": "GPU-7"}), record)) == first


def test_a_series_is_not_continued_on_another_device(record):
    on_a100 = on(A100, record)
    on_l4 = on(L4, record)

    assert ids(on_a100, [on_a100])["offline"] == record.series
    assert ids(on_l4, [on_a100])["offline"] != record.series
    assert ids(on_l4, [on(None, record)])["offline"] != record.series
    assert ids(on_l4, [on_a100, on_l4])["offline"] != record.series, "its calibration may be the other card's"


def test_a_tuning_keeps_the_key_of_its_records_on_an_equal_device(record):
    (job,) = record.jobs
    details = details_of(job).model_copy(update={"tuning": Tuning(key="released")})
    trial = on(A100, record, purpose="tuning", mode="offline", jobs=(job.with_details(details),))

    on_equal_device = ids(on(A100, record), [trial], name="other")

    assert on_equal_device["offline tuning"] == "released"
    assert on_equal_device["server tuning"] != "released"
    assert ids(on(L4, record), [trial])["offline tuning"] != "released"


def with_tenants(record, **changes):
    tenants = tuple(tenant.model_copy(update=changes) for tenant in record.tenants)
    return record.model_copy(update={"tenants": tenants})


def test_each_policy_of_the_vgpu_scheduler_has_its_own_series_and_the_default_has_the_id_that_it_had(record):
    best_effort = with_tenants(record, host_facts=HostFacts(vgpu_scheduler="best effort"))
    fixed_share = with_tenants(record, host_facts=HostFacts(vgpu_scheduler="fixed share"))

    assert ids(best_effort)["offline"] == ids(record)["offline"]
    assert changed(ids(best_effort), ids(fixed_share)) == set(ids(record))
    assert ids(fixed_share, [fixed_share])["offline"] == record.base_series
    assert ids(fixed_share, [best_effort])["offline"] != record.base_series
    assert ids(best_effort, [fixed_share])["offline"] != record.base_series


def test_a_tenant_that_shares_its_device_does_not_take_the_tuning_of_one_that_has_it_alone(record):
    shared = with_tenants(record, sharing=Sharing(mode="time-slice", compute_share=0.5, memory_percent=50))
    (job,) = record.jobs
    details = details_of(job).model_copy(update={"tuning": Tuning(key="alone")})
    tuned = record.model_copy(update={"jobs": (job.with_details(details),)})

    assert ids(record, [tuned])["server tuning"] == "alone"
    assert ids(shared, [tuned])["server tuning"] != "alone"
