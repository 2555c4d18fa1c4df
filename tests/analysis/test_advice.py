import itertools
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.product import vgpubench
from tests.support.records import repeats, store
from vgpubench.analysis.packing import pack
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.placement import full_layouts
from vgpubench.schema.sharing import Sharing
from vgpubench.spec.files import load_scenario
from vgpubench.store.campaign import Campaign

LAYOUTS = [tuple(one.name for one in layout) for layout in full_layouts(BOARDS["a30"])]
SIZES = {one.name: one.compute for one in BOARDS["a30"].slices}


def ways_to_use_one_gpu(rates):
    """For each layout and each way to give out its slices, the rate that each service gets."""
    ways = []
    for layout in LAYOUTS:
        for services in itertools.product(range(len(rates)), repeat=len(layout)):
            served = [0] * len(rates)
            for profile, service in zip(layout, services, strict=True):
                served[service] += rates[service].get(profile, 0)
            ways.append(served)
    return ways


def brute_force(demands, rates):
    """The fewest GPUs, found by adding one at a time in every way until no service lacks anything."""
    ways = ways_to_use_one_gpu(rates)
    nothing = (0,) * len(demands)
    shortfalls = {tuple(demands)}
    gpus = 0
    while nothing not in shortfalls:
        gpus += 1
        remaining = set()
        for shortfall, served in itertools.product(shortfalls, ways):
            remaining.add(tuple(max(need - rate, 0) for need, rate in zip(shortfall, served, strict=True)))
        shortfalls = remaining
    return gpus


RATES = st.dictionaries(st.sampled_from(list(SIZES)), st.integers(3, 12), min_size=1)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 20), RATES), min_size=1, max_size=3))
def test_the_solver_equals_brute_force(services):
    demands, rates = zip(*services, strict=True)

    gpus = pack(demands, rates, LAYOUTS, SIZES)

    assert len(gpus) == brute_force(demands, rates)
    for service, (demand, rate) in enumerate(services):
        assert sum(rate[profile] for gpu in gpus for profile, user in gpu if user == service) >= demand


@pytest.fixture
def campaign():
    records = []
    for model, scale in {"bert": 1, "resnet50": 10}.items():
        options = {"mode": "server", "model": model, "bound_ms": 15}
        for name, total, profiles in [
            ("one", 100, ["1g.10gb"]),
            ("four", 500, ["4g.40gb"]),
            ("seven", 630, ["1g.10gb"] * 7),
        ]:
            records += repeats(name, [total * scale] * 2, profiles, **options)
    return store(Campaign.for_writing(None), records)


@pytest.mark.usefixtures("campaign")
def test_advice_is_marked_as_a_prediction_and_comes_with_its_error_its_cost_and_a_scenario():
    demand = ["--service", "BERT:400:130ms", "--service", "resnet50:2000:15", "--price", "3.6"]

    text = vgpubench("advise", *demand).stdout
    advice = json.loads(vgpubench("advise", *demand, "--json", "--output", "check.yaml").stdout)

    assert text.startswith("Prediction, not a measurement: 1 × A100 80 GB (vsphere), with 20% headroom.")
    assert "+11.1%" in text
    assert "To apply 4g.40gb + 3 × 1g.10gb:" in text
    assert "\nVM 1: grid_a100d-4-40c\nVM 2: grid_a100d-1-10c\n" in text
    assert advice["layouts"][0]["instructions"][1]["text"].endswith("VM 4: grid_a100d-1-10c")
    assert [one["capacity"] for one in advice["services"]] == [500, 2700]
    assert sum(one["cost_per_million"] * one["rate"] * 3600 / 1e6 for one in advice["services"]) == pytest.approx(3.6)
    assert [(tenant.profile.name, tenant.model) for tenant in load_scenario("check.yaml").planned_tenants] == [
        ("4g.40gb", "bert"),
        *[("1g.10gb", "resnet50")] * 3,
    ]


@pytest.mark.usefixtures("campaign")
@pytest.mark.parametrize(("rate", "has_several_gpus"), [(400, False), (4000, True)])
def test_advice_for_several_gpus_says_that_each_needs_the_steps(rate, has_several_gpus):
    text = vgpubench("advise", "--service", f"bert:{rate}:130").stdout

    assert ("put in each GPU's own number" in text) == has_several_gpus


@pytest.mark.usefixtures("campaign")
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["bert:400:5"], 1, "Measure it with `latency_bound_ms: 5`"),
        (["bert:400"], 1, "no offline result"),
        (["gpt:1:1"], 2, "It has: bert, resnet50"),
        (["bert:-4:130"], 2, "MODEL:RATE:BOUND_MS"),
        (["bert:4:130", "--output", "mine.yaml"], 2, "mine.yaml exists"),
    ],
)
def test_what_was_not_measured_is_not_guessed(arguments, status, message):
    Path("mine.yaml").write_text("name: mine")

    assert message in vgpubench("advise", "--service", *arguments, status=status).stderr


def test_the_confirming_scenario_is_the_sweep_point_that_was_measured():
    sets = ["/data/a.json", "/data/b.json"]
    listed = [
        {"model": "bert", "modes": "server", "batch_size": 4},
        {"model": "bert", "modes": "offline", "dataset": sets},
    ]
    (record,) = repeats("one", [100], ["1g.10gb"])
    workload = record.jobs[0].workload.model_copy(update={"sweep": {"dataset": "b.json"}})
    changes = {
        "scenario": record.scenario.model_copy(update={"resolved": {"workloads": listed}}),
        "jobs": (record.jobs[0].model_copy(update={"workload": workload}),),
    }
    store(Campaign.for_writing(None), [record.model_copy(update=changes)])

    vgpubench("advise", "--service", "bert:50", "--output", "check.yaml")

    assert [point.values for point in load_scenario("check.yaml").points] == [{"dataset": "/data/b.json"}]


def shared(record, mode):
    """The record, as if its tenants had equal parts of one GPU."""
    part = 1 / len(record.tenants)
    threads = round(100 * part) if mode == "mps" else None
    sharing = Sharing(mode=mode, compute_share=part, memory_percent=100 * part, thread_percent=threads)
    tenants = tuple(tenant.model_copy(update={"sharing": sharing}) for tenant in record.tenants)
    return record.model_copy(update={"tenants": tenants})


@pytest.mark.parametrize(("mode", "advised"), [("mps", "THREAD_PERCENTAGE=50"), ("time-slice", "Run 2 servers")])
def test_a_shared_gpu_is_advised_by_its_own_number_of_tenants_and_can_be_confirmed(mode, advised):
    records = []
    for total, count in ((1000, 2), (600, 4)):
        (record,) = repeats(f"by {count}", [total], ["whole"] * count, platform="bare-metal")
        records.append(shared(record, mode))
    store(Campaign.for_writing(None), records)

    text = vgpubench("advise", "--service", "bert:900", "--headroom", "0", "--output", "check.yaml").stdout

    confirming = load_scenario("check.yaml")
    assert text.startswith("Prediction, not a measurement: 1 × A100")
    assert advised in text
    assert (confirming.sharing, len(confirming.profiles), confirming.gpus) == (mode, 2, 1)


def test_a_bound_on_p90_is_not_taken_for_one_on_p99():
    (record,) = repeats("one", [100], ["1g.10gb"], mode="server", bound_ms=100, p99_ms=[400], percentile=90)
    store(Campaign.for_writing(None), [record])

    assert "known to keep 100 ms" in vgpubench("advise", "--service", "bert:50:100", status=1).stderr


def test_a_service_at_its_own_percentile_takes_a_bound_at_that_or_above_and_is_confirmed_there():
    (record,) = repeats("one", [100], ["1g.10gb"], mode="server", bound_ms=100, p99_ms=[400], percentile=95)
    store(Campaign.for_writing(None), [record])

    advice = vgpubench("advise", "--service", "bert:50:100:p90", "--output", "check.yaml").stdout

    assert "bert within 100 ms at p90" in advice
    assert load_scenario("check.yaml").workloads[0].latency_percentile == 90
    assert "`latency_percentile: 99.9`" in vgpubench("advise", "--service", "bert:50:500:p99.9", status=1).stderr
    assert "from 50 to 99.9" in vgpubench("advise", "--service", "bert:50:100:p5", status=2).stderr
