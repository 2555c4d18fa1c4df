"""Which scenarios `fetch` downloads for when none is named."""

from pathlib import Path

from tests.support.product import vgpubench, write_scenario


def test_scenarios_that_the_lab_cannot_host_or_serve_are_passed_over(tmp_path):
    Path("lab.yaml").write_text("provider: tensorrt")
    Path("scenarios").mkdir()
    keys = {"tenants": {"profile": "whole"}, "workloads": {"model": "bert"}}
    write_scenario("here", **keys).rename("scenarios/here.yaml")
    write_scenario("elsewhere", platform="bare-metal", **keys).rename("scenarios/elsewhere.yaml")
    cache = tmp_path / "cache"

    done = vgpubench("fetch", variables={"VGPUBENCH_CACHE": str(cache)})

    assert "Skipped here: for bert, the provider tensorrt needs NVIDIA's Triton image" in done.stderr
    assert not list(cache.rglob("*"))
