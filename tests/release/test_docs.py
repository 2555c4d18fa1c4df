"""The manual's commands run, its files load, and its links and tables are whole."""

import json
import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import pytest
import typer
from ruamel.yaml import YAML

from tests.support.product import ROOT, csv_rows, shared_data, vgpubench, wait_for
from tests.support.records import repeats, store
from vgpubench.cli import app
from vgpubench.report.columns import COLUMNS
from vgpubench.spec.files import load_lab, load_scenario
from vgpubench.spec.json_schema import json_schema
from vgpubench.spec.rulesets import RULESETS
from vgpubench.store.campaign import Campaign

PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def blocks(language, text=MANUAL):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    lines = "".join(blocks("sh", (ROOT / page).read_text(encoding="utf-8"))).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("vgpubench")]


@pytest.mark.parametrize("page", ["README.md", "docs/vsphere.md", "docs/training.md", "docs/time-to-quality.md"])
def test_the_lab_commands_run_as_far_as_they_can_without_guests(page, simulator):
    """The rehearsal's tests run them whole."""
    simulator()
    shutil.copytree(ROOT / "tests/release/campaign-v1", "results/earlier")
    limited = {"run": ["--dry-run"], "provision": ["--vms-only"]}

    for words in commands(page):
        assert vgpubench(*words, *limited.get(words[0], []), input="y\n").returncode == 0


@pytest.mark.usefixtures("triton")
def test_the_commands_for_running_a_study_run_whole_on_this_computer(tiny_resnet, brisk, monkeypatch):
    monkeypatch.setitem(RULESETS, "screen", brisk.model_copy(update={"name": "screen"}))
    Path("scenarios").mkdir()
    for name in ("local-cpu-whole", "local-cpu-split"):
        small = {
            "workloads": {"model": "resnet50", "weights": str(tiny_resnet), "modes": "single-stream"},
            "repeats": 1,
        }
        Path(f"scenarios/{name}.yaml").write_text(json.dumps(load_scenario(name).resolved() | small))

    for words in commands("docs/running.md"):
        vgpubench(*words, variables={"CUDA_VISIBLE_DEVICES": ""})
    wait_for(lambda: "finished at" in vgpubench("status").stdout)

    campaigns = [[row["valid"] for row in csv_rows("--results", folder)] for folder in Path("results").iterdir()]
    assert campaigns == [["true", "true"]] * 3


@pytest.mark.usefixtures("triton")
def test_the_self_tests_commands_run(only_parts):
    only_parts("cpu fp32")

    assert [vgpubench(*words).returncode for words in commands("docs/selftest.md")] == [0, 0]


def test_the_report_commands_run():
    shutil.copytree(shared_data("mlperf/v1.1"), "inference_results_v1.1", copy_function=shutil.copyfile)
    shutil.copytree(shared_data("mlperf-training/v1.0"), "training_results_v1.0", copy_function=shutil.copyfile)
    for name in ("before", "after", "results/earlier"):
        shutil.copytree(ROOT / "tests/release/campaign-v1", name)
    for model in ("bert", "resnet50"):
        store(Campaign(Path("results/earlier")), repeats("whole", [3000], mode="server", model=model, bound_ms=15))

    assert [vgpubench(*words).returncode for words in commands("docs/reports.md")] == [0] * 9


@pytest.mark.parametrize("text", [*blocks("yaml"), *(p.read_text() for p in (ROOT / "scenarios").iterdir())], ids=len)
def test_documented_and_shipped_scenarios_load_and_suit_the_json_schema(text):
    Path("example.yaml").write_text(text, encoding="utf-8")
    editor = jsonschema.Draft202012Validator(json_schema("scenario"))

    assert editor.is_valid(load_scenario("example.yaml").resolved())
    assert editor.is_valid(YAML(typ="safe").load(text))
    assert not editor.is_valid(YAML(typ="safe").load(text.replace("profile:", "profil:")))


@pytest.mark.parametrize("text", blocks("yaml lab"), ids=len)
def test_documented_lab_files_load_and_suit_the_json_schema(text):
    Path("example.yaml").write_text(text, encoding="utf-8")
    editor = jsonschema.Draft202012Validator(json_schema("lab"))

    assert not load_lab(Path("example.yaml")).is_this_computer
    assert editor.is_valid(YAML(typ="safe").load(text))


def test_every_command_flag_key_and_column_is_documented():
    promised = json.loads((ROOT / "tests/release/interface.json").read_text())
    words = {word for part, found in promised.items() for word in found if "command" not in part or word[0] == "-"}
    words -= {name for name in COLUMNS if re.fullmatch(r".+_(baseline|ratio.*)", name)}  # they share one line
    words |= set(typer.main.get_command(app).commands)

    assert [word for word in sorted(words) if not re.search(rf"[`. ]{re.escape(word)}[`: \n]", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
