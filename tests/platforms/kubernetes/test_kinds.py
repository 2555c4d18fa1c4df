"""Each kind of work and each command, in real pods."""


import pytest

from tests.support.pods import names_in, write_cpu_scenario, write_lab
from tests.support.product import counted, csv_rows, vgpubench

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.usefixtures("cluster", "brisk")]


@pytest.mark.usefixtures("triton")
def test_pods_are_compared_with_each_other_and_with_another_platform_in_one_report(namespace, tiny_resnet):
    write_lab(nodes="node1")
    whole = write_cpu_scenario("whole", weights=tiny_resnet)
    split = write_cpu_scenario("split", count=2, weights=tiny_resnet)
    here = write_cpu_scenario("here", count=2, weights=tiny_resnet, platform="local")

    vgpubench("run", whole, split, here)

    rows = {row["scenario"]: row for row in csv_rows("--baseline", "here")}
    assert {name: (row["platform"], row["valid"]) for name, row in rows.items()} == {
        "whole": ("kubernetes", "true"),
        "split": ("kubernetes", "true"),
        "here": ("local", "true"),
    }
    assert rows["split"]["whole_baseline"] == "whole"
    assert rows["split"]["layout"] == rows["here"]["layout"]
    assert float(rows["split"]["ratio"]) == pytest.approx(float(rows["split"]["value"]) / float(rows["here"]["value"]))
    result = next(record for record in counted("result") if record.scenario.name == "split")
    assert [(check.name, check.outcome) for check in result.checks] == [
        ("pods", "pass"),
        ("unthrottled", "pass"),
        ("unthrottled", "pass"),
    ]
    assert names_in(namespace) == []
