"""What an import makes of the ways in which submitters describe their systems, and name their models and scores."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.product import ROOT, csv_rows, vgpubench

SUBMITTER = Path("v3.0/closed/Lab")
SUMMARY = """\
MLPerf Results Summary
Scenario : Offline
Mode     : PerformanceOnly
Samples per second: {}
Result is : VALID
99.00 percentile latency (ns)   : 670254697402
No errors encountered during test.
"""


def submit(name, rate, card="NVIDIA A100-PCIe-80GB", gpus=2, model="retinanet", **entries):
    """Write a system's file and one Offline result, and return that result's folder."""
    folder = SUBMITTER / "results" / name / model / "Offline"
    (folder / "performance/run_1").mkdir(parents=True)
    (folder / "performance/run_1/mlperf_log_summary.txt").write_text(SUMMARY.format(rate))
    (SUBMITTER / "systems").mkdir(exist_ok=True)
    system = {"accelerator_model_name": card, "accelerators_per_node": gpus, **entries}
    (SUBMITTER / f"systems/{name}.json").write_text(json.dumps(system))
    return folder


@pytest.mark.parametrize(
    ("card", "server", "ratio"),
    [
        ("NVIDIA H100-80C", "Dell PowerEdge R750xa, VMware vSphere 8.0.1", 0.9516),
        ("NVIDIA H100 PCIe", "VMware ESXi 7.0 U3 on Dell EMC PowerEdge R750XA", 0.9516),
        ("NVIDIA H100-PCIe-80GB", "Dell PowerEdge R750xa with KVM", 0.9516),
        ("NVIDIA H100XM-80C", "Dell PowerEdge R750xa, VMware vSphere 8.0.1", None),
        ("NVIDIA H100-80C", "Dell PowerEdge R760xa, VMware vSphere 8.0.1", None),
    ],
)
def test_a_vm_is_compared_with_its_own_server_and_card_however_they_are_spelt(card, server, ratio):
    submit("bare", 1892.09, "NVIDIA H100-PCIe-80GB", system_name="Dell PowerEdge R750xa (2x H100, TensorRT)")
    submit("vm", 1800.6, card, system_name=f"{server} (2x H100, TensorRT)")

    vgpubench("import", SUBMITTER)

    found = {row["scenario"]: row["virtualization_ratio"] for row in csv_rows()}["vm"]
    assert (round(float(found), 4) if found else None) == ratio
    assert ("No whole GPU was measured on bare metal" in vgpubench("report").stdout) == (ratio is None)


@pytest.mark.parametrize(
    ("entries", "platform"),
    [
        ({"submitter": "Azure", "system_name": "NC96ads_A100_v4"}, "virtual-machine"),
        ({"system_name": "AWS EC2 g4dn.xlarge"}, "virtual-machine"),
        ({"system_name": "AWS EC2 g4dn.metal"}, "bare-metal"),
        ({"submitter": "Oracle", "system_name": "BM.GPU.A100-v2.8"}, "bare-metal"),
        ({"sw_notes": "NVIDIA vGPU on KVM"}, "virtual-machine"),
        ({"operating_system": "Amazon Linux 2"}, "bare-metal"),
    ],
)
def test_a_clouds_machine_is_a_virtual_one(entries, platform):
    submit("one", 100, **entries)

    vgpubench("import", SUBMITTER)

    assert [row["platform"] for row in csv_rows()] == [platform]


@pytest.mark.parametrize(
    ("name", "card", "gpus_and_tenants", "warning"),
    [
        ("NC96_MIG_1g_10gb_TRT", "A100-PCIe-80GB (1x1g.10gb MIG)", ("1", "1"), "4 slices on 4 GPUs, and the name 1"),
        ("DGX_MIG_7x1g.10gb", "A100-SXM-80GB (7x1g.10gb MIG)", ("1", "7"), "28 slices on 4 GPUs, and the name 7"),
        ("DGX_MIG_28x1g.10gb", "A100-SXM-80GB (7x1g.10gb MIG)", ("4", "28"), None),
        ("DGX_80GBx4_MIG_7x1g.10gb", "A100-SXM-80GB (7x1g.10gb MIG)", ("4", "28"), None),
        ("R750xa_80GBx2_TRT", "A100-PCIe-80GB", ("4", "4"), "the file has 4 GPUs, and the name 2"),
    ],
)
def test_a_name_that_disagrees_with_its_system_file_is_warned_of(name, card, gpus_and_tenants, warning):
    submit(name, 5361.73, card, gpus=4)

    warnings = vgpubench("import", SUBMITTER).stderr

    assert [(row["gpus"], row["tenants"]) for row in csv_rows()] == [gpus_and_tenants]
    if warning is None:
        assert warnings == ""
    else:
        assert warning in warnings
        assert warning in vgpubench("report").stdout


@pytest.mark.parametrize(
    ("text", "percent"),
    [
        ("Results\n\n{'rougeL': 21.93, 'exact_match': 90.1}", "21.93"),
        ("{'rouge1': np.float64(44.5), 'rougeL': np.float64(28.6)}", "44.5"),
        ("{'exact_match': 81.9, 'tokens_per_sample': 3721.9}", "81.9"),
        ('{"exact_match": 83.6, "f1": 90.8}', "90.8"),
        ("Accuracy: mean = 0.86242, kidney = 0.9347, tumor = 0.7887", "86.242"),
        ("Accuracy Results: {'CLIP_SCORE': '31.75', 'FID_SCORE': '23.46'}", ""),
        ("", ""),
    ],
)
def test_a_score_is_read_or_named_as_not_understood(text, percent):
    accuracy = submit("one", 100) / "accuracy"
    accuracy.mkdir()
    (accuracy / "accuracy.txt").write_text(text)

    warnings = vgpubench("import", SUBMITTER).stderr

    assert [row["accuracy_percent"] for row in csv_rows()] == [percent]
    assert ("accuracy.txt is not understood" in warnings) == (percent == "")


def advised_gpus(service):
    return json.loads(vgpubench("advise", "--service", service, "--headroom", "0%", "--json").stdout)["gpus"]


def test_mlperfs_names_for_one_model_meet_ours():
    submit("old", 100, model="resnet")
    submit("new", 100, model="resnet50")
    submit("new", 200, model="bert-99")
    vgpubench("import", SUBMITTER)

    assert [advised_gpus(f"{model}:500") for model in ("resnet", "ResNet50", "bert", "bert-99")] == [10, 10, 5, 5]
    assert "It has: bert-99, resnet50." in vgpubench("advise", "--service", "dlrm:1", status=2).stderr

    submit("new", 50, model="bert-99.9")
    vgpubench("import", SUBMITTER)

    assert "Name one of: bert-99, bert-99.9." in vgpubench("advise", "--service", "bert:1", status=2).stderr
    assert advised_gpus("bert-99.9:500") == 20


def test_advice_on_a_rate_of_tokens_needs_only_the_count_of_gpus():
    summary = submit("one", 0, model="whisper") / "performance/run_1/mlperf_log_summary.txt"
    shutil.copyfile(ROOT / "tests/kinds/common/token_logs/Offline.txt", summary)
    vgpubench("import", SUBMITTER)
    shutil.rmtree(SUBMITTER / "systems")
    vgpubench("import", SUBMITTER, "--results", "no-system")

    assert advised_gpus("whisper:10000 tokens/s") == 29
    refusal = vgpubench("advise", "--service", "whisper:10000", "--results", "no-system", status=1).stderr
    assert "says how many GPUs gave it" in refusal
