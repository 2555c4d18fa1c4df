"""`explore` on the bare-metal machine's stand-in A100."""

import json

import pytest

from tests.support.product import measurements
from vgpubench.analysis.exploring import choosing
from vgpubench.api.exploring import planning
from vgpubench.spec.files import load_scenario

pytestmark = pytest.mark.timeout(1200)


def test_a_dry_run_finds_the_board_and_every_way_to_share_it(lab):
    lab.write_lab()

    plan = lab.vgpubench("explore", "--model", "distilbert", "--dry-run").stdout

    assert plan.startswith("There are 44 ways to share the A100 80 GB (bare-metal). The baseline is whole.")
    assert "  4 × whole (mps)\n  4 × whole (time-slice)\n" in plan


@pytest.mark.slow
def test_every_profile_is_screened_and_the_gpu_is_left_as_it_was(lab, brisk, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_ROUNDS", 1)
    monkeypatch.setattr(choosing, "_MOST_PER_ROUND", 1)
    monkeypatch.setattr(planning, "_TENANTS_ON_A_GPU", (2,))
    lab.write_lab(vsphere=None)
    model = ["--model", "distilbert", "--set", f"weights={lab.weights}", "--precision", "fp32"]

    answer = json.loads(lab.vgpubench("explore", *model, "--budget", "2h", "--json").stdout)

    screened = {tenant.profile for record in measurements() if record.is_screening for tenant in record.tenants}
    assert screened == {"whole", "7g.80gb", "4g.40gb", "3g.40gb", "2g.20gb", "1g.20gb", "1g.10gb"}
    assert len(answer["measured"]) + len(answer["predicted_only"]) == 41
    assert any("nvidia-smi" in instruction["text"] for instruction in answer["instructions"])
    assert load_scenario(answer["scenario_file"]).gpu == "a100-80gb"
    assert any(note.startswith("Rehearsal on the CPU") for note in answer["notes"])
    assert any(note.startswith("Each tenant was measured with") for note in answer["notes"])
    assert not (lab.bare_metal.gpu / "mig").exists()
