"""Results of tenants that share a device, and of vGPUs under each of the scheduler's policies."""

import pytest

from tests.support.records import analyse, compared_result, repeats
from vgpubench.analysis.advice import Service, predict
from vgpubench.report.advice import advice_notes
from vgpubench.report.columns import rows_of
from vgpubench.report.formats import render
from vgpubench.schema.records import HostFacts
from vgpubench.spec.scenario import Scenario

WHOLE = repeats("whole", [100, 100.1, 99.9], platform="bare-metal", power_w=200)


def shared(name, total, sharing, **tenant):
    """Three repeats on bare metal, with the tenants that such a scenario has."""
    keys = {"name": name, "platform": "bare-metal", "gpu": "a100-80gb", "sharing": sharing}
    scenario = Scenario.model_validate(keys | {"tenants": tenant, "workloads": {"model": "bert"}})
    names = [profile.name for profile in scenario.profiles]
    records = []
    for record in repeats(name, [total, total + 0.1, total - 0.1], names, platform="bare-metal", power_w=200):
        tenants = []
        for made_up, profile in zip(record.tenants, scenario.profiles, strict=True):
            tenants.append(made_up.model_copy(update={"sharing": profile.sharing, "share": scenario.share(profile)}))
        records.append(record.model_copy(update={"tenants": tuple(tenants)}))
    return records


def under(policy, total, name="vgpus", **facts):
    """Three repeats of four time-sliced vGPUs."""
    host_facts = HostFacts(vgpu_scheduler=policy, **facts)
    records = []
    for record in repeats(name, [total, total + 0.1, total - 0.1], ["nvidia-20c"] * 4):
        tenants = tuple(tenant.model_copy(update={"host_facts": host_facts}) for tenant in record.tenants)
        records.append(record.model_copy(update={"tenants": tenants}))
    return records


def sentences(records, topic):
    return [finding.sentence for finding in analyse(records).findings if finding.topic == topic]


def test_mig_mps_and_time_slicing_are_ranked_against_the_whole_gpu():
    mig = repeats("mig", [105, 105.1, 104.9], ["1g.10gb"] * 7, platform="bare-metal", power_w=200)
    mps = shared("mps", 120, "mps", profile="whole", count=7)
    turns = shared("turns", 90, "time-slice", profile="whole", count=7)

    analysis = analyse(WHOLE + mig + mps + turns)

    rows = rows_of(analysis)
    assert [(row.sharing, row.gpus, row.gpu_share) for row in rows[2:]] == [("mps", 1, 1), ("time-slice", 1, 1)]
    assert [row.whole_ratio for row in rows] == pytest.approx([1, 1.05, 1.2, 0.9])
    assert [row.samples_per_joule for row in rows] == pytest.approx([0.5, 0.525, 0.6, 0.45])  # one board's power
    assert "7 × time slice of the GPU (turns) serves 10% less than the whole GPU (whole)" in rows[3].verdict
    assert "7 × 15% MPS share of the GPU (mps) is clearly the best of the 4" in analysis.opening_findings[1].sentence
    assert analysis.groups[0].missing_baselines[-1].endswith("missing for mig, mps.")
    assert "15% MPS share of the GPU" in render(analysis, "html").decode()


@pytest.mark.parametrize(
    ("tenant", "uses"),
    [
        ({"profile": "3g", "count": 2}, "uses 43% of the GPU"),  # two 3g slices of their own would fill it
        ({"profile": "whole", "count": 2, "thread_percent": 25}, "uses 50% of the GPU"),
    ],
)
def test_tenants_that_share_a_part_of_the_gpu_get_no_verdict_on_splitting(tenant, uses):
    verdict = compared_result("part", WHOLE + shared("part", 50, "mps", **tenant)).verdict

    assert uses in verdict
    assert "no verdict on splitting" in verdict


def test_a_lone_mps_client_is_the_baseline_for_interference_and_never_the_whole_gpu():
    full = shared("full", 100, "mps", profile="whole")
    alone = shared("alone", 40, "mps", profile="whole", thread_percent=25, memory_percent=25)

    effects = compared_result("four", full + alone + shared("four", 120, "mps", profile="whole", count=4)).effects

    assert effects.whole is None
    assert effects.interference["25% MPS share of the GPU"].ratio.value == pytest.approx(0.75)


def test_each_policy_of_the_vgpu_scheduler_is_a_result_that_is_compared_with_best_effort():
    whole = repeats("whole", [100, 100.1, 99.9])
    records = whole + under("fixed share", 80) + under("best effort", 110) + under("equal share", 99)

    rows = rows_of(analyse(records))[1:]

    assert [row.vgpu_scheduler for row in rows] == ["fixed share", "best effort", "equal share"]
    assert [row.scheduler_ratio for row in rows] == [pytest.approx(8 / 11, 1e-4), None, pytest.approx(0.9, 1e-4)]
    fixed_share, _ = sentences(records, "scheduler")
    assert "4 × nvidia-20c under fixed share (vgpus) serves 27% less than the same under best effort" in fixed_share
    assert "4 × nvidia-20c under best effort (vgpus) is clearly the best" in sentences(records, "best")[0]
    assert "the scheduler's policy equal share" in render(analyse(records), "md").decode()


def test_policies_are_compared_across_scenarios_and_by_the_length_of_a_turn():
    longer = under("equal share", 110, "longer", vgpu_scheduler_option="RmPVMRL=0x1e0001")

    (sentence,) = sentences(longer + under("equal share", 100), "scheduler")

    assert "with RmPVMRL=0x1e0001 (longer) serves 10% more than the same under equal share (vgpus)" in sentence


def test_advice_rests_on_one_policy_and_names_it():
    results = analyse(under("fixed share", 80) + under("best effort", 120)).results

    prediction = predict(results, [Service("bert", 100)], headroom=0)

    assert prediction.service_plans[0].rates == {"nvidia-20c": pytest.approx(30)}
    assert "Based on: The vGPU scheduler's policy best effort." in advice_notes(prediction)


def test_repeats_whose_policy_could_not_be_read_are_not_averaged_in_silently():
    (result,) = analyse(under(None, 100) + under("equal share", 100)).results

    assert "the vGPU scheduler's policy is not known for 3 of the repeats" in result.evidence.notes
