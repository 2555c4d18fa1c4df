import json
import resource
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.product import vgpubench
from vgpubench.errors import InputError
from vgpubench.spec.files import all_scenarios, load_lab, load_scenario
from vgpubench.spec.overrides import Overrides
from vgpubench.spec.parsing import parse_keys
from vgpubench.spec.scenario import Scenario

PLAIN = """\
name: scenario7
platform: vsphere
gpu: a100-80gb
tenants:
  - {profile: 2g.20gb, count: 3}
  - {profile: 1g.10gb}
vm: {vcpus: 32, memory_gb: 64}
workloads:
  - {model: resnet50, modes: [offline, server]}
  - {model: bert, accuracy: 99.9, modes: [offline, server]}
repeats: 3
"""


def load(text, encoding="utf-8"):
    Path("s.yaml").write_bytes(text.encode(encoding, "surrogatepass"))
    return load_scenario("s.yaml")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", " \t\r\n"),
        ("name:", "---\nname:"),
        ("resnet50, modes: [offline, server]", "ResNet50, modes: [Server, Offline]"),
        ("count: 3", 'count: "3"'),
        ("memory_gb: 64", "memory_gb: 64GB"),
        ("99.9", "99.9%"),
        ("a100-80gb", "A100 80GB"),
        ("  - {profile: 2g.20gb, count: 3}", "  - &two {profile: 2g}\n  - {<<: *two, count: 2}"),
    ],
)
def test_other_spellings_give_the_same_scenario(old, new):
    assert load(PLAIN.replace(old, new)).resolved() == load(PLAIN).resolved()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings_give_the_same_scenario(encoding):
    assert load(PLAIN, encoding) == load(PLAIN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tenants:", "tenant:", "s.yaml:4: unknown key 'tenant'. Did you mean 'tenants'?"),
        ("count: 3", "cont: 3", "s.yaml:5: unknown key 'cont'. Did you mean 'count'?"),
        ("resnet50", "resnet5", "s.yaml:9: model: 'resnet5' is not known. Did you mean 'resnet50'?"),
        (
            "1g.10gb",
            "1g.5gb",
            "s.yaml:6: profile: the A100 80 GB has no slice '1g.5gb'. Did you mean '1g.10gb'?",
        ),
        ("repeats: 3", "repeats: 3\nrepeats: 4", "s.yaml:12: duplicate key 'repeats', first set on line 11."),
        ("99.9, modes: [offline, server]", "99.9, modes: training", "s.yaml:10: model: bert cannot be trained."),
        ("accuracy: 99.9", "ranks: 2", "s.yaml:10: ranks: this is only for `modes: training`."),
        ("repeats: 3", "repeats: yes", "s.yaml:11: repeats must be a whole number, not 'yes'."),
        ("repeats: 3", "repeats:", "s.yaml:11: repeats is empty."),
        ("repeats: 3", "repeats: 101", "s.yaml:11: repeats: should be less than or equal to 100"),
        ("  - {profile: 1g", "\t- {profile: 1g", "s.yaml:6: a tab is used for indentation."),
        ("platform: ", "platform:\xa0", "s.yaml:2: a no-break space"),
        ("gpu: a100-80gb\n", "", "s.yaml:4: profile: the profile '2g.20gb' needs a board."),
        ("name: scenario7\n", "", "s.yaml:1: the key 'name' is missing."),
        ("scenario7", "../$(id)", "s.yaml:1: name: '../$(id)' cannot be a name."),
        ("repeats: 3", "---\nrepeats: 3", "s.yaml:12: a second YAML document starts here."),
        ("repeats: 3", "repeats: " + "[" * 50, "nested deeper than the limit"),
        ("repeats: 3", "a: &a [*a]", "refers to no finished anchor"),
    ],
)
def test_an_error_gives_file_line_cause_and_mend(old, new, message):
    with pytest.raises(InputError) as raised:
        load(PLAIN.replace(old, new))

    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)),
            "with aliases expanded",
        ),
        ("#" * 200_000, "limit of 128 KiB"),
        ("[" * 100_000, "limit of 20 levels"),
        (PLAIN.replace("count: 3", "count: 1000000000"), "less than or equal to 64"),
        (
            PLAIN.replace("accuracy: 99.9", f"batch_size: {[*range(1, 999)]}, in_flight: {[*range(1, 257)]}"),
            "limit of 256",
        ),
    ],
    ids=["aliases", "size", "nesting", "tenants", "sweeps"],
)
def test_a_file_past_a_limit_is_refused_under_a_memory_cap(text, limit):
    Path("s.yaml").write_text(text)

    done = vgpubench(
        "validate", "s.yaml", status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2)
    )

    assert limit in done.stderr


@pytest.mark.parametrize("name", ["a'b", 'a"b', "a$(id)", "a/../b", "a\nb", "-rf"])
@pytest.mark.parametrize("old", ["scenario7", "resnet50"])
def test_a_name_that_could_mean_something_to_a_shell_or_a_path_is_refused(name, old):
    with pytest.raises(InputError, match=r"cannot be a name|a backslash starts an escape"):
        load(PLAIN.replace(old, json.dumps(name)))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.integers(0, len(PLAIN)), st.integers(0, 8), st.text("\n\t -:[]{}&*!|>'\"%@`#?,\\\0é9x", max_size=5))
def test_any_edit_loads_or_is_refused_with_a_line(position, removed, noise):
    try:
        scenario = load(PLAIN[:position] + noise + PLAIN[position + removed :])
    except InputError as error:
        assert str(error).split(":")[1].isdigit()
    else:
        assert load(json.dumps(scenario.resolved())).resolved() == scenario.resolved()


def test_validate_prints_every_shipped_scenario_resolved():
    names = [scenario.name for scenario in all_scenarios()]

    printed = json.loads(vgpubench("validate", *names, "--json").stdout)

    assert "scenario7" in names
    assert [scenario["name"] for scenario in printed] == names


def test_overrides_replace_the_files_choices():
    overrides = Overrides(ruleset="quick", repeats=1, models=("BERT", "distilbert"), modes=("SingleStream",))

    scenario = overrides.apply(load(PLAIN))

    assert (scenario.rules.name, scenario.repeats) == ("quick", 1)
    assert [(w.model, w.accuracy, w.modes) for w in scenario.workloads] == [
        ("bert", 99.9, ("single-stream",)),
        ("distilbert", None, ("single-stream",)),
    ]


def test_the_latency_flags_give_a_model_of_ones_own_its_bound():
    overrides = Overrides(models=("ranker.onnx",), latency_bound_ms=20, latency_percentile=95)

    (workload,) = overrides.apply(load(PLAIN)).workloads

    assert (workload.model, workload.latency_bound_ms, workload.latency_percentile) == ("ranker", 20, 95)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--all", "--latency-bound-ms", "0"], "--latency-bound-ms: should be greater than 0"),
        (["local-cpu-whole", "--latency-percentile", "0.95"], "--latency-percentile: should be greater than or equal"),
        (["llm-local-whole", "--latency-bound-ms", "20"], "llm-local-whole: --latency-bound-ms is not for llm."),
    ],
)
def test_a_latency_flag_that_cannot_apply_is_refused(arguments, message):
    assert message in vgpubench("run", *arguments, "--dry-run", status=2).stderr


@pytest.mark.parametrize(
    "keys",
    [
        "url: 'https://me:hunter2!@vc'",
        "url: vc, password: hunter2!",
        "url: vc, password_env: hunter2!",
        "url: vc, ssh_password_env: hunter2!",
    ],
)
def test_a_password_in_the_lab_file_is_refused_and_not_repeated(keys):
    Path("lab.yaml").write_text(f"vsphere: {{user: me, {keys}}}")

    with pytest.raises(InputError, match=r"lab\.yaml:1") as raised:
        load_lab()

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("ssh_key_file: key, ssh_password_env: ESXI", "set only one of ssh_key_file and ssh_password_env"),
        ("vms: [theirs], disk_gb: 200", "adopted VMs keep their own disks"),
    ],
)
def test_lab_keys_that_exclude_each_other_are_refused(keys, message):
    Path("lab.yaml").write_text(f"vsphere: {{url: vc, user: me, {keys}}}")

    with pytest.raises(InputError, match=message):
        load_lab()


def test_the_users_file_comes_before_the_shipped_one_under_either_suffix():
    Path("scenarios").mkdir()
    Path("scenarios/scenario7.yml").write_text(PLAIN.replace("repeats: 3", "repeats: 9"))

    assert [load_scenario(f"scenario7{suffix}").repeats for suffix in ("", ".yaml", ".yml")] == [9] * 3


def test_two_lab_files_are_not_chosen_between():
    for name in ("lab.yaml", "lab.yml"):
        Path(name).touch()

    with pytest.raises(InputError, match=r"Both lab\.yaml and lab\.yml exist"):
        load_lab()


def test_validate_checks_a_lab_file_as_one():
    Path("lab.yaml").write_text("vm: {vcpus: 4}")
    Path("rack 2.yaml").write_text("ssh: {usr: me}")

    done = vgpubench("validate", "lab.yaml", "rack 2.yaml", status=2)

    assert done.stdout == "lab.yaml: a valid lab file.\n"
    assert done.stderr == "rack 2.yaml:1: unknown key 'usr'. Did you mean 'user'?\n"


def test_a_labs_numbers_may_carry_their_unit():
    Path("lab.yaml").write_text("ssh: {timeout_s: 90s}\ncontainer: {pinned_memory_mb: 512 MB}")

    assert (load_lab().ssh.timeout_s, load_lab().container.pinned_memory_mb) == (90, 512)


def test_a_vm_setting_stays_as_it_was_written():
    text = PLAIN.replace("vcpus: 32", "settings: {a: TRUE, b: 010, c: ' x '}")

    assert load(text).vm.settings == {"a": "TRUE", "b": "010", "c": " x "}


KEYS = {
    "name": "own",
    "platform": "local",
    "tenants": [{"profile": "cpu"}],
    "workloads": [{"model": "own.onnx", "modes": "offline"}],
}


def test_a_programs_keys_give_a_scenario_whose_paths_start_from_the_current_folder():
    scenario = parse_keys(Scenario, KEYS)

    assert scenario.workloads[0].onnx == Path("own.onnx").resolve()


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"repeat": 2}, "unknown key 'repeat'. Did you mean 'repeats'?"),
        ({"vm": {"vcpus": "many"}}, "vm: vcpus must be a whole number, not 'many'."),
        ({"tenants": [{"profile": "cpu"}, {"count": 2}]}, "tenants[1]: the key 'profile' is missing."),
        ({"gpu": "a30"}, "gpu: cpu tenants use no GPU. Remove this line."),
    ],
)
def test_a_programs_wrong_keys_are_worded_as_a_files_are(changed, message):
    with pytest.raises(InputError) as refusal:
        parse_keys(Scenario, KEYS | changed)

    assert str(refusal.value) == message


@pytest.mark.parametrize(
    "models", [["resnet50", "bert", "resnet50", "bert"], ["resnet50", "resnet50", "resnet50", "bert"]]
)
def test_mixed_tenants_on_several_hosts_keep_their_models(models):
    scenario = Scenario.model_validate(
        {
            "name": "mixed",
            "platform": "vsphere",
            "gpu": "a100-80gb",
            "hosts": 2,
            "tenants": [{"profile": "3g", "model": model} for model in models],
            "workloads": [{"model": "bert"}, {"model": "resnet50"}],
        }
    )

    for read in (scenario, Scenario.model_validate(scenario.resolved())):
        (positions,) = read.assignments
        assert [read.points[position].workload.model for position in positions] == models
