"""Which differences of board and host stop a comparison, and which are stated beside it."""

import json
from pathlib import Path

import pytest

from tests.support.product import csv_rows, vgpubench
from tests.support.records import analyse, compared_result, repeats, store, with_details
from vgpubench.analysis.result import per_compute_slice
from vgpubench.report.settings import settings
from vgpubench.schema.jobs import Device
from vgpubench.schema.records import Bound, HostFacts
from vgpubench.store.campaign import Campaign

HALVES = ("2g.24gb", "2g.24gb")
FIRST = Device(kind="gpu", name="NVIDIA First", pci_id=0x7FFF)


def on_card(card, name, total, profiles=("whole",)):
    """Two repeats on bare metal of a scenario that names no board."""
    found = []
    for record in repeats(name, [total, total + 1], profiles, platform="bare-metal"):
        tenants = [one.model_copy(update={"device": card, "share": 1 / len(profiles)}) for one in record.tenants]
        scenario = record.scenario.model_copy(update={"gpu": None})
        found.append(record.model_copy(update={"tenants": tuple(tenants), "scenario": scenario}))
    return found


def on_hosts(name, *facts, **options):
    """Two repeats, with a tenant for each of these facts."""
    profiles = ("whole",) if len(facts) == 1 else ("3g.40gb", "4g.40gb")
    found = []
    for record in repeats(name, [100, 101], profiles, **options):
        tenants = [one.model_copy(update={"host_facts": own}) for one, own in zip(record.tenants, facts, strict=True)]
        found.append(record.model_copy(update={"tenants": tuple(tenants)}))
    return found


def last_compared(records):
    return analyse(records).compared[-1]


def test_a_split_of_a_card_outside_the_catalogue_is_compared_with_that_card():
    compared = last_compared(on_card(FIRST, "whole", 100) + on_card(FIRST, "halves", 120, HALVES))

    assert "2 × 2g.24gb (halves) serves 20% more than the whole GPU" in compared.verdict
    assert per_compute_slice(compared.result) == pytest.approx(120.5 / 4)


@pytest.mark.parametrize("change", [{"name": "NVIDIA Second"}, {"pci_id": 0x7FFE}], ids=["name", "PCI id"])
def test_two_cards_outside_the_catalogue_are_not_divided(change):
    compared = last_compared(
        on_card(FIRST.model_copy(update=change), "whole", 100) + on_card(FIRST, "halves", 120, HALVES)
    )

    assert compared.comparison.ratio is None
    assert "is not compared" in compared.verdict


def test_a_catalogue_card_is_the_same_board_whether_it_was_named_or_found():
    card = Device(kind="gpu", name="NVIDIA A100 80GB PCIe", pci_id=0x20B5)

    assert last_compared(on_card(card, "whole", 100)).result.allocation.board.name == "a100-80gb"


def test_advice_keeps_cards_outside_the_catalogue_apart():
    second = FIRST.model_copy(update={"name": "NVIDIA Second"})
    store(Campaign.for_writing(None), on_card(FIRST, "halves", 120, HALVES) + on_card(second, "whole", 500))
    asked = ["advise", "--service", "bert:200", "--headroom", "0"]

    refusal = vgpubench(*asked, status=2).stderr
    advice = json.loads(vgpubench(*asked, "--gpu", "nvidia-first", "--json").stdout)

    assert "Choose with --gpu: NVIDIA First, NVIDIA Second" in refusal
    assert (advice["gpu"], advice["gpus"]) == ("NVIDIA First", 2)
    assert "only the layouts that were measured" in advice["notes"][0]


def test_differences_between_hosts_are_stated_and_the_ratio_is_kept():
    tuned = HostFacts(
        esxi_build="8.0.3 build 1",
        vgpu_scheduler="best effort",
        power_policy="High Performance",
        tenant_numa_nodes=(1,),
        gpu_numa_node=1,
    )
    changes = {"esxi_build": "8.0.3 build 2", "vgpu_scheduler": "equal share", "power_policy": "Balanced"}
    beside = tuned.model_copy(update=changes)
    away = beside.model_copy(update={"tenant_numa_nodes": (0,)})

    comparison = last_compared(on_hosts("whole", tuned) + on_hosts("split", beside, away)).comparison

    assert comparison.ratio.value == pytest.approx(1)
    assert comparison.differences == (
        "ESXi (8.0.3 build 2 against 8.0.3 build 1)",
        "vGPU scheduler (equal share against best effort)",
        "power policy (balanced against high performance)",
        "NUMA (partly away from the GPU's node against on the GPU's node)",
    )


def test_hosts_that_are_set_alike_do_not_differ_by_their_names_or_node_numbers():
    linux = HostFacts(power_policy="performance", tenant_numa_nodes=(0,), gpu_numa_node=0)
    esxi = HostFacts(esxi_build="8.0.3", power_policy="High Performance", tenant_numa_nodes=(1,), gpu_numa_node=1)

    compared = last_compared(on_hosts("metal", linux, platform="bare-metal") + on_hosts("split", esxi, esxi))

    assert {"power policy", "NUMA"} <= set(compared.result.conditions)
    assert compared.effects.bare_metal.differences == ()


def test_repeats_are_set_apart_by_a_known_difference_and_not_by_a_missing_fact():
    fast = on_hosts("whole", HostFacts(power_policy="performance"))
    slow = on_hosts("whole", HostFacts(power_policy="powersave"))

    assert [result.summary.repeats for result in analyse(on_hosts("whole", None) + fast).results] == [4]
    assert [result.subject.variant for result in analyse(fast + slow).results] == [
        "power policy high performance",
        "power policy powersave",
    ]


def test_the_report_shows_the_nodes_and_what_could_not_be_read():
    facts = HostFacts(tenant_numa_nodes=(0, 1), gpu_numa_node=1, missing={"power_policy": "there is no governor"})
    store(Campaign.for_writing(None), on_hosts("whole", facts))

    vgpubench("report", "--output", "report.md")

    report = Path("report.md").read_text()
    for row in ("NUMA nodes | 0, 1 |", "NUMA node | 1 |", "partly away", "power policy (there is no governor)"):
        assert row in report


def served_by(provider, records, **changes):
    changed = []
    for record in records:
        jobs = []
        for job in record.jobs:
            details = job.details.model_copy(update={"provider": provider})
            workload = job.workload.model_copy(update={"precision": "int8"})
            jobs.append(with_details(job.model_copy(update={"workload": workload}), details))
        changed.append(record.model_copy(update={"jobs": tuple(jobs), **changes}))
    return changed


def test_a_split_is_divided_by_the_whole_gpu_of_its_own_provider():
    campaign = Campaign.for_writing(Path("results/one"))
    store(campaign, served_by("pytorch", repeats("whole", [100, 100])))
    store(campaign, served_by("tensorrt-plan", repeats("whole-7g", [400, 400], ["7g.80gb"])))
    store(campaign, served_by("tensorrt-plan", repeats("split", [420, 420], ["4g.40gb", "3g.40gb"])))

    split = next(row for row in csv_rows() if row["scenario"] == "split")

    assert (split["provider"], split["whole_baseline"]) == ("tensorrt-plan", "whole-7g")


def test_advice_never_packs_one_providers_rate_beside_anothers():
    campaign = Campaign.for_writing(Path("results/one"))
    store(campaign, served_by("tensorrt-plan", repeats("split", [700, 700], ["4g.40gb", "3g.40gb"])))
    store(campaign, served_by("pytorch", repeats("slow", [10, 10], ["3g.40gb"])))

    advice = json.loads(vgpubench("advise", "--service", "bert:100", "--json").stdout)

    (service,) = advice["services"]
    assert (service["provider"], service["rates"]["3g.40gb"]) == ("tensorrt-plan", pytest.approx(350, rel=0.2))
    assert "provider: tensorrt-plan" in Path(advice["scenario_files"][0]).read_text()


def test_int8_with_the_rest_in_fp32_is_never_averaged_with_todays():
    campaign = Campaign.for_writing(Path("results/one"))
    store(campaign, served_by("tensorrt", repeats("whole", [100, 100]), format_version=1))
    store(campaign, served_by("tensorrt", repeats("whole", [200, 200])))

    assert {row["precision"]: float(row["value"]) for row in csv_rows()} == {"int8 with fp32": 100, "int8": 200}


def test_a_setting_of_some_workloads_is_not_shown_as_the_whole_scenarios():
    campaign = Campaign.for_writing(Path("results/one"))
    store(campaign, served_by("tensorrt", repeats("whole", [100, 100])))
    store(campaign, served_by("pytorch", repeats("whole", [200, 200], model="resnet50")))

    table = settings(analyse(campaign.read().measurements))

    assert {("pytorch", "whole: resnet50"), ("tensorrt", "whole: bert")} <= {row[1:] for row in table.rows}


def in_server_mode(name, profiles=("whole",), **options):
    return repeats(name, [100, 101], profiles, mode="server", qps=100, **{"bound_ms": 1000} | options)


def with_changed_details(records, change):
    changed = []
    for record in records:
        jobs = [with_details(job, job.details.model_copy(update=change(job.details))) for job in record.jobs]
        changed.append(record.model_copy(update={"jobs": tuple(jobs)}))
    return changed


@pytest.mark.parametrize(
    ("options", "theirs"),
    [({"bound_ms": 3000}, "p99 latency of 3000 ms"), ({"percentile": 90}, "p90 latency of 1000 ms")],
)
def test_results_at_another_bound_or_percentile_are_divided_only_on_request(options, theirs):
    records = in_server_mode("whole", **options) + in_server_mode("split", ("4g.40gb", "3g.40gb"))
    difference = f"bound (p99 latency of 1000 ms against {theirs})"

    unasked = compared_result("split", records).comparison
    asked = compared_result("split", records, baseline="whole").comparison

    assert (unasked.ratio, unasked.obstacle) == (None, f"they differ in {difference}")
    assert (asked.ratio.value, asked.differences) == (pytest.approx(1), (difference,))


def test_repeats_at_different_bounds_are_not_averaged_and_each_is_the_baseline_of_its_like():
    wholes = in_server_mode("whole", bound_ms=3000) + in_server_mode("whole")

    comparison = compared_result("split", wholes + in_server_mode("split", ("4g.40gb", "3g.40gb"))).comparison

    assert comparison.baseline.subject.variant == "bound p99 latency of 1000 ms"
    assert (comparison.baseline.summary.repeats, comparison.differences) == (2, ())


def test_a_bound_that_no_rate_met_is_a_condition_too():
    bound = Bound(name="latency", percentile=99, limit_ms=5, measured_ms=9)
    unmet = with_changed_details(in_server_mode("split", bound_ms=None), lambda _: {"unmet_bound": bound})

    assert last_compared(unmet).result.conditions["bound"] == "p99 latency of 5 ms"


def test_another_duration_or_figure_is_stated():
    def shorter(details):
        return {"settings": details.settings.model_copy(update={"min_duration_s": 60})}

    split = []
    for record in with_changed_details(in_server_mode("split", ("7g.80gb",)), shorter):
        (job,) = record.jobs
        job = job.model_copy(update={"metric": job.metric.model_copy(update={"name": "scheduled samples"})})
        split.append(record.model_copy(update={"jobs": (job,)}))

    comparison = compared_result("split", in_server_mode("whole") + split).comparison

    assert comparison.ratio.value == pytest.approx(1)
    assert comparison.differences == (
        "duration (60 s against 600 s)",
        "figure (scheduled samples against samples per second)",
    )


def test_the_released_campaigns_keep_the_bound_and_durations_that_they_ran_under():
    folder = Path(__file__).parents[1] / "release/campaign-v1"

    results = analyse(Campaign(folder).read().measurements).results

    assert {(each.subject.mode, each.conditions.get("bound"), each.conditions["duration"]) for each in results} == {
        ("offline", None, "2 s"),
        ("server", "p90 latency of 1000 ms", "2 s"),
        ("training", None, "3 s and 4 steps"),
    }
