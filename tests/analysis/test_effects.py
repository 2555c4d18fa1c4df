import numpy as np
import pytest

from tests.support.records import analyse, compared_result, measurement, repeats, trained
from vgpubench.report.columns import rows_of
from vgpubench.schema.base import Check
from vgpubench.schema.records import HARNESS

SEVEN = ["1g.10gb"] * 7


def rows_by_scenario(records):
    return {row.scenario: row for row in rows_of(analyse(records))}


def test_the_three_effects_are_kept_apart():
    records = repeats("metal", [1000, 1001], platform="bare-metal")
    records += repeats("metal-split", [1200, 1201], SEVEN, platform="bare-metal")
    records += repeats("slice7", [880, 881], ["7g.80gb"]) + repeats("vgpu", [950, 951], ["nvidia-80c"])
    records += repeats("alone", [160, 160.1], SEVEN[:1]) + repeats("split", [1050, 1051], SEVEN)

    rows = rows_by_scenario(records)
    split = rows["split"].as_dict()
    vgpu = rows["vgpu"].as_dict()

    for name, baseline, ratio in [
        ("whole", "vgpu", 1050 / 950),
        ("bare_metal", "metal", 1.05),
        ("virtualization", "metal-split", 1050 / 1200),
        ("interference", "alone", 150 / 160),
    ]:
        assert (split[f"{name}_baseline"], split[f"{name}_ratio"]) == (baseline, pytest.approx(ratio, abs=1e-3))
        assert split[f"{name}_ratio_low"] < split[f"{name}_ratio"] < split[f"{name}_ratio_high"]
    assert split["baseline"] == "vgpu"
    assert (vgpu["baseline"], vgpu["virtualization_ratio"]) == ("metal", pytest.approx(0.95, abs=1e-3))
    assert [one.topic for one in analyse(records).opening_findings] == ["partition", "best", "virtualization"]


def test_a_7g_slice_stands_in_under_its_own_name_and_what_is_missing_is_stated():
    analysis = analyse(repeats("scenario1", [100], ["7g.80gb"]) + repeats("scenario8", [92], SEVEN))

    assert "against the 7g.80gb slice (scenario1)" in analysis.opening_findings[0].sentence
    stand_in, bare, virtualization, interference = analysis.groups[0].missing_baselines
    assert "scenario1, a 7g.80gb slice, stands in" in stand_in
    assert "bare metal" in bare
    assert "virtualization" in virtualization
    assert interference.endswith("missing for scenario8.")


def test_board_power_is_never_summed_over_tenants():
    (row,) = rows_of(analyse([measurement("split", [90, 100, 110], profiles=["2g.20gb"] * 3, power_w=250)]))

    assert (row.samples_per_joule, row.per_compute_slice, row.tenant_spread) == pytest.approx((300 / 250, 50, 0.2))


def test_a_harness_bound_baseline_gives_no_ratio():
    bound = [Check(name=HARNESS, outcome="warn", detail="harness-bound")]

    rows = rows_by_scenario(repeats("whole", [100, 101], checks=bound) + repeats("split", [290, 291], SEVEN))

    assert "gives at least 100 samples/s" in rows["whole"].verdict
    assert rows["split"].ratio is None
    assert "whole is harness-bound" in rows["split"].verdict


def test_a_baseline_that_drifted_is_stated_beside_what_rests_on_it():
    records = repeats("whole", [100, 100]) + repeats("split", [90, 90], SEVEN) + repeats("whole", [93], purpose="drift")
    records += repeats("whole", [80, 80], mode="server") + repeats("split", [70, 70], SEVEN, mode="server")

    caveats = [compared.caveats for compared in analyse(records).compared if compared.result.scenario == "split"]

    assert (
        caveats == [("whole: measured again at the end of the run, its samples per second had drifted by -7.0%",)] * 2
    )


@pytest.mark.parametrize(
    ("count", "claim"), [(2, "serves 20% more than the whole GPU"), (1, "no verdict on splitting")]
)
def test_slices_that_take_all_the_memory_are_a_full_split(count, claim):
    records = repeats("whole", [100, 100]) + repeats("halves", [120, 120], ["3g.40gb"] * count)

    assert claim in compared_result("halves", records).verdict


@pytest.mark.parametrize(("mode", "most"), [("offline", 0.98), ("server", 1)])
def test_the_intervals_cover_a_known_ratio(mode, most):
    random, covered, trials = np.random.default_rng(0), 0, 1000

    def side(name, true, profiles, noise):
        if mode == "offline":
            return repeats(name, true * random.lognormal(0, noise, 3), profiles)
        found = true / (1 + random.uniform(0, 0.02))  # the search stops somewhere within its bracket
        each = found / len(profiles)
        return repeats(
            name, found * random.lognormal(0, noise / 10, 3), profiles, mode=mode, qps=each, limit_qps=each * 1.02
        )

    for _ in range(trials):
        records = side("whole", 1000, ["whole"], 0.01) + side("split", 1210, ["4g.40gb", "3g.40gb"], 0.02)
        ratio = compared_result("split", records).comparison.ratio
        covered += ratio.low <= 1.21 <= ratio.high

    assert 0.93 <= covered / trials <= most


def test_dells_multi_node_figures_give_its_speed_ups_and_its_share_of_bare_metal():
    records = [trained("vms", nodes, rate) for nodes, rate in {1: 2757.21, 2: 5391.75, 4: 10_675.09}.items()]

    one, two, four, _ = rows_of(analyse([*records, trained("metal", 4, 10_818, "bare-metal")]))

    assert [round(row.speedup_ratio, 2) for row in (one, two, four)] == [1, 1.96, 3.87]
    assert round(100 * four.virtualization_ratio, 1) == 98.7
    assert four.ratio == four.efficiency == pytest.approx(3.8717 / 4, abs=1e-4)
    assert (four.mode, two.virtualization_ratio) == ("training", None)


def test_each_sweep_is_compared_with_all_else_equal():
    rates = {(2, "off"): 1000, (2, "on"): 1187, (4, "off"): 2000, (4, "on"): 2534}

    found = analyse([trained("net", nodes, rate, rdma=rdma) for (nodes, rdma), rate in rates.items()]).compared

    assert [compared.effects.sweeps["rdma"].ratio.value for compared in found[1::2]] == pytest.approx([1.187, 1.267])
    assert found[3].effects.speedup.ratio.value == pytest.approx(2534 / 1187)
