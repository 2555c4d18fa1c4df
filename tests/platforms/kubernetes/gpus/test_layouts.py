"""The MIG manager's configuration, the layouts for `explore`, and the instructions."""

import json
import shlex
from collections import Counter

import pytest
from ruamel.yaml import YAML

from tests.platforms.kubernetes.gpus.nvidia import BALANCED, CONFIG, SEVEN, SPLIT, WHOLE, Gpus, scenario_of
from vgpubench.analysis.exploring.candidates import Candidate, Choices
from vgpubench.gpus.boards import BOARDS
from vgpubench.platforms.kubernetes.gpus.assignments import CannotHost, assign
from vgpubench.platforms.kubernetes.gpus.changes import ConfigLocation
from vgpubench.platforms.kubernetes.gpus.finding import found_hardware
from vgpubench.platforms.kubernetes.gpus.instructions import instructions
from vgpubench.platforms.kubernetes.gpus.layouts import ManagerConfig, is_laid_out, layout_for
from vgpubench.platforms.kubernetes.gpus.mig_config import layouts_of_entries, with_entry, without_entry
from vgpubench.platforms.kubernetes.gpus.offers import read_node_gpus

A100 = BOARDS["a100-80gb"]
LOCATION = ConfigLocation(namespace="gpu-operator", config_map="custom", key="config.yaml")
OPEN = ManagerConfig(LOCATION, CONFIG, why_read_only=None)
READ_ONLY = ManagerConfig(LOCATION, CONFIG, why_read_only="it is read-only")


def test_an_entry_is_read_for_the_nodes_board():
    assert layouts_of_entries(CONFIG, A100) == {
        "all-disabled": {},
        "all-1g.10gb": {"1g.10gb": 7},
        "all-balanced": Counter(BALANCED),
    }
    assert layouts_of_entries(CONFIG, BOARDS["a100-40gb"])["all-1g.10gb"] == {"1g.10gb": 4}


@pytest.mark.parametrize(
    "config", [CONFIG, CONFIG.replace("\n", "\r\n"), CONFIG.replace("  ", "    ").replace("- ", "-   ")]
)
def test_our_entries_come_and_go_without_a_trace(config):
    with_two = with_entry(with_entry(config, "vgpubench-a", Counter(SPLIT)), "vgpubench-b", Counter())

    added = {"vgpubench-a": Counter(SPLIT), "vgpubench-b": {}}
    assert layouts_of_entries(with_two, A100) == layouts_of_entries(config, A100) | added
    assert without_entry(without_entry(with_two, "vgpubench-a"), "vgpubench-b") == config


@pytest.mark.parametrize("config", ["", "[", "- 1", '{"mig-configs": {"a": []}}', "mig-configs:\n  - a\n"])
def test_a_file_of_another_form_is_left_alone(config):
    assert with_entry(config, "vgpubench-a", Counter()) is None
    assert layouts_of_entries(config, A100) == {}


@pytest.mark.parametrize(
    ("profiles", "strategy", "entry"),
    [(SEVEN, "single", "all-1g.10gb"), (["1g"], "single", "all-1g.10gb"), (["3g", "1g"], "mixed", "all-balanced")],
)
def test_an_entry_of_the_clusters_is_preferred(profiles, strategy, entry):
    assert layout_for(scenario_of(profiles), Gpus([WHOLE], strategy).read(), OPEN).entry == entry


@pytest.mark.parametrize(
    ("gpus", "profiles", "config", "reason"),
    [
        (Gpus([WHOLE], "single"), SPLIT, OPEN, "`single` allows only equal slices"),
        (Gpus([WHOLE], "none"), SEVEN, OPEN, "offers no slices"),
        (Gpus([WHOLE]), SPLIT, READ_ONLY, "has no entry for it, and it is read-only"),
        (Gpus([WHOLE], sharing="mps", replicas={"nvidia.com/gpu": 2}), SEVEN, OPEN, "by MPS"),
        (Gpus([WHOLE], replicas={"nvidia.com/gpu": 2}), ["whole"], OPEN, "only replicas"),
        (Gpus([SEVEN]), ["whole"] * 2, OPEN, "too few GPUs"),
    ],
)
def test_a_change_that_would_not_help_is_not_planned(gpus, profiles, config, reason):
    with pytest.raises(CannotHost, match=reason):
        layout_for(scenario_of(profiles), gpus.read(), config)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (Gpus([WHOLE] * 2, "single"), Gpus([["3g.40gb"] * 2] * 2, "single")),
        (Gpus([["7g.80gb"], WHOLE]), Gpus([WHOLE] * 2)),
        (Gpus([SPLIT[1:]]), Gpus([SPLIT])),
    ],
)
def test_a_change_is_complete_only_when_both_labels_and_resources_have_followed(before, after):
    def is_complete(labels, resources):
        return is_laid_out(read_node_gpus("gpu1", labels.labels(), resources.resources()), Counter(after.cards[0]))

    assert is_complete(labels=after, resources=after)
    assert not is_complete(labels=after, resources=before)
    assert not is_complete(labels=before, resources=before)


def layouts(*nodes, config=None):
    (hardware,) = found_hardware([(gpus.read(), config) for gpus in nodes])
    return hardware.layouts and {tuple(layout) for layout in hardware.layouts}


def test_explore_is_given_only_the_layouts_that_the_nodes_can_have():
    as_they_are = layouts(Gpus([BALANCED] * 8, entry="all-balanced"), Gpus([SEVEN] * 2, "single"), Gpus([WHOLE]))

    assert as_they_are == {tuple(BALANCED), tuple(SEVEN)}
    assert layouts(Gpus([SPLIT]), config=READ_ONLY) == {tuple(SPLIT), tuple(BALANCED), tuple(SEVEN)}
    assert layouts(Gpus([WHOLE]), config=OPEN) is None
    assert {len(set(layout)) for layout in layouts(Gpus([WHOLE], "single"), config=OPEN)} == {1}


def test_explore_keeps_to_fixed_layouts_when_it_rules_a_slice_out():
    choices = Choices(Candidate(("whole",)), A100.name, ("2g.20gb", "1g.10gb"), layouts=(tuple(SPLIT), tuple(SEVEN)))

    assert [each.name for each in choices.candidates()] == ["whole", "3x2g.20gb+1g.10gb", "7x1g.10gb"]
    assert [each.name for each in choices.candidates(without=["1g.10gb"])] == ["whole", "3x2g.20gb"]


def following(steps):
    """The node that the instructions make, and the resources that they tell pods to ask for."""
    gpus = Gpus([WHOLE], "single")
    files = {}
    limits = []
    for step in steps:
        if step.text.startswith("apiVersion"):
            config_map = YAML(typ="safe").load(step.text)
            files[config_map["metadata"]["name"]] = config_map["data"]
        elif step.text.startswith("resources"):
            limits.append(YAML(typ="safe").load(step.text)["resources"]["limits"])
        elif step.text.startswith("kubectl patch"):
            patch, label = map(shlex.split, step.text.splitlines())
            policy = json.loads(patch[-1])["spec"]
            key, value = label[4].split("=")
            if key == "nvidia.com/mig.config":
                config = files[policy["migManager"]["config"]["name"]]["config.yaml"]
                gpus.cards = [list(layouts_of_entries(config, A100)[value].elements())]
                gpus.strategy = policy["mig"]["strategy"]
            else:
                config = YAML(typ="safe").load(files[policy["devicePlugin"]["config"]["name"]][value])
                ((mode, sharing),) = config["sharing"].items()
                gpus.sharing = {"timeSlicing": "time-slicing", "mps": "mps"}[mode]
                gpus.replicas = {each["name"]: each["replicas"] for each in sharing["resources"]}
                gpus.rename = sharing["renameByDefault"]
    return gpus.read(), limits


@pytest.mark.parametrize(
    ("profiles", "sharing"),
    [
        (["whole"], None),
        (SPLIT, None),
        (["whole"] * 7, "mps"),
        (["whole"] * 4, "time-slice"),
        (["3g"] * 2, "time-slice"),
    ],
)
def test_the_instructions_make_a_node_that_hosts_the_scenario_with_the_limits_that_they_give(profiles, sharing):
    scenario = scenario_of(profiles, sharing=sharing)

    node, limits = following(instructions(scenario))

    asked_for = {json.dumps(each.request.resources) for each in assign(scenario, node)}
    assert set(map(json.dumps, limits)) == asked_for


def test_the_instructions_say_what_the_plugins_mps_cannot_give():
    unequal = [{"profile": "whole", "thread_percent": 70}, {"profile": "whole", "thread_percent": 30}]

    for profiles in (unequal, ["3g"] * 2):
        (step,) = instructions(scenario_of(profiles, sharing="mps"))
        assert "cannot give these shares" in step.sentence
