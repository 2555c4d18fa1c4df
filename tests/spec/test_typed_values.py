"""Addresses, logins and times, as people paste and type them."""

import traceback
from pathlib import Path

import pytest

from tests.support.product import vgpubench, write_scenario
from vgpubench.errors import InputError
from vgpubench.spec.files import load_lab, load_scenario


def lab(text):
    Path("lab.yaml").write_text(text)
    return load_lab()


@pytest.mark.parametrize(
    "text",
    [
        *(f"vsphere:\n  user: me\n  url: https://root:Sec{sign}r3t@192.0.2.4/sdk" for sign in "/#?@[ ,"),
        "vsphere: {user: me, url: https://root:Sec,r3t@192.0.2.4/sdk}",
        "vsphere: {user: me, url: 'root:Sec/r3t'}",
        "vsphere: {user: me, url: 'http://vc/?password=Secr3t'}",
        "vsphere:\n  password: !Secr3t",
        "vsphere:\n  password: !Sec!r3t",
        "vsphere:\n  password: *Secr3t",
        "vsphere: {user: me, url: vc, password:Secr3t}",
        "vsphere: {user: me, url: vc, password: Sec,r3t}",
        "vsphere: {user: 'root:Secr3t', url: vc}",
        "vsphere: {user: me, url: vc, hosts: ['me:Secr3t@esx', 'me:Secr3t@esx']}",
        "vsphere:\n  password: @Secr3t",
        "ssh:\n  password=Secr3t",
        "VGPUBENCH_VSPHERE_PASSWORD=Secr3t",
        "vsphere: https://root:Secr3t@vc",
        "ssh: {jump_host: 'me:Secr3t@gateway'}",
        "bare_metal: {address: 'me:Sec/r3t@192.0.2.4'}",
        "container: {registry: 'me:Secr3t@registry.example.test'}",
        "proxy: http://me:Sec/r3t@proxy:3128",
    ],
)
def test_no_refusal_repeats_a_password(text):
    with pytest.raises(InputError, match=r"lab\.yaml:[0-9]") as refusal:
        lab(text)

    under_debug = "".join(traceback.format_exception(refusal.value))
    assert "Sec" not in under_debug
    assert "r3t" not in under_debug


@pytest.mark.parametrize(("variable", "named"), [("Secr3t", "that `vsphere.password_env` names."), ("LAB_1", "LAB_1.")])
def test_a_password_that_looks_like_a_variables_name_is_not_repeated(variable, named):
    lab(f"vsphere: {{url: '127.0.0.1:1', user: me, password_env: {variable}}}")

    assert vgpubench("status", status=2).stderr.strip().endswith(f"Set the variable {named}")


def test_a_registry_may_be_copied_from_the_browser():
    assert lab("container: {registry: 'https://harbor.example.test/'}").container.registry == "harbor.example.test"


@pytest.mark.parametrize(
    "value",
    [
        r"CORP\alice",
        r"CORP\nick",
        r"CORP\Nancy",
        r"CORP\smith",
        r"CORP\_svc",
        r"C:\temp\new",
        r"C:\Users\me",
        r"\\nas\share",
    ],
)
def test_a_backslash_needs_single_quotes(value):
    with pytest.raises(InputError, match=r"lab\.yaml:2: .* use single quotes"):
        lab(f'vsphere:\n  folder: "{value}"')

    assert lab(f"vsphere: {{url: vc, user: me, folder: '{value}'}}").vsphere.folder == value


@pytest.mark.parametrize(
    "path",
    ["/ui/app/home", "/ui/#/login", "/ui/app/vm;nav=h/urn:vmomi:VirtualMachine:vm-7/summary", "/websso/SAML2/SSO?a=b"],
)
def test_a_url_may_be_copied_from_the_browser(path):
    assert (
        lab(f"vsphere:\n  user: me\n  url: https://VC.example.test{path}").vsphere.url == "https://vc.example.test:443"
    )


@pytest.mark.parametrize(
    ("written", "ms"), [("2s", 2000), ("20ms", 20), ("1.1 s", 1100), ("500us", 0.5), ("1min 30s", 90_000), ("7", 7)]
)
def test_a_bound_may_carry_any_unit(written, ms):
    served = write_scenario("served", workloads={"model": "bert", "latency_bound_ms": written})
    keys = {"model": "Qwen/Qwen3-8B", "input_tokens": 8, "output_tokens": 8}
    language = write_scenario("language", workloads=keys | {"ttft_ms": written, "tpot_ms": written})

    assert load_scenario(served).workloads[0].latency_bound_ms == ms
    assert load_scenario(language).workloads[0].ttft_ms == load_scenario(language).workloads[0].tpot_ms == ms


@pytest.mark.parametrize("written", ["5m", "2 GB", "1,5s"])
def test_a_bound_that_is_no_clear_time_is_refused(written):
    file = write_scenario("served", workloads={"model": "bert", "latency_bound_ms": written})

    assert f"must be a number, not '{written}'" in vgpubench("validate", file, status=2).stderr


@pytest.mark.parametrize("written", ["p95", "95%", "P95"])
def test_a_percentile_is_written_in_a_file_as_in_a_flag(written):
    file = write_scenario("served", workloads={"model": "bert", "latency_percentile": written})

    assert load_scenario(file).workloads[0].latency_percentile == 95


@pytest.mark.parametrize("flag", ["--ttft-ms", "--tpot-ms"])
def test_explores_bounds_on_tokens_are_times(flag):
    assert "'soon' is not a time" in vgpubench("explore", "bert", flag, "soon", status=2).stderr


def test_a_labs_times_may_carry_any_unit():
    read = lab("ssh: {timeout_s: 10m}\nkubernetes: {timeout_s: 1h, storage_class: fast, keep_days: 36h}")

    assert (read.ssh.timeout_s, read.kubernetes.timeout_s, read.kubernetes.keep_days) == (600, 3600, 1.5)


def test_flags_take_their_units_and_parallel_takes_all():
    flags = ["--latency-bound-ms", "0.02s", "--latency-percentile", "p95", "--parallel", "all"]

    assert "(bound 20 ms, p95)" in vgpubench("run", "local-cpu-whole", "--dry-run", *flags).stdout


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--parallel", "at once, or `all`"), ("--latency-bound-ms", "is not a time"), ("--latency-percentile", "p99.9")],
)
def test_a_flag_that_is_no_number_is_told_what_it_takes(flag, message):
    refusal = vgpubench("run", "local-cpu-whole", "--dry-run", flag, "some", status=2).stderr

    assert refusal.startswith(flag)
    assert message in refusal


def test_an_isolation_load_without_its_mode_is_pointed_out():
    workloads = {"model": "resnet50", "isolation_load": 30}
    file = write_scenario("own", tenants={"profile": "cpu", "count": 2}, workloads=workloads)
    warning = "`isolation_load` does nothing for resnet50"

    assert warning in vgpubench("validate", file).stdout
    assert warning in vgpubench("run", file, "--dry-run").stderr
    assert warning not in vgpubench("run", file, "--dry-run", "--mode", "isolation").stderr


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("    modes: offline, server", "7: modes: a list needs brackets, as in [offline, server]."),
        ("    batch_size: 8, 16", "7: batch_size: a list needs brackets, as in [8, 16]."),
        ("    latency_percentile: 0.95", "7: latency_percentile: 0.95 is a share of 1. Give a percentage"),
        ("    latency_bound_ms:20\n    modes: server", "7: a key's colon needs a space after it."),
        ("   modes: server", "7: this line's indentation fits none of the lines above it."),
        ("  - bert", "7: workloads must be keys with values, not 'bert'. Its keys include model"),
    ],
)
def test_a_slip_in_a_workload_is_named_on_its_line(lines, expected):
    start = "name: a\nplatform: local\ntenants: {profile: cpu}\nworkloads:\n  - model: resnet50\n    accuracy: false\n"
    Path("a.yaml").write_text(f"{start}{lines}\n")

    with pytest.raises(InputError) as refusal:
        load_scenario("a.yaml")

    assert f"a.yaml:{expected}" in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "image", "tag"),
    [
        ("nvcr.io/nvidia/tritonserver:25.09-py3", "nvcr.io/nvidia/tritonserver", "25.09-py3"),
        ("mirror.test:5000/tritonserver:25.09-py3", "mirror.test:5000/tritonserver", "25.09-py3"),
        ("mirror.test:5000/tritonserver", "mirror.test:5000/tritonserver", "25.06-py3"),
    ],
)
def test_tritons_image_may_end_in_its_tag(written, image, tag):
    container = lab(f"container:\n  triton_image: {written}").container

    assert (container.triton_image, container.triton_tag) == (image, tag)


def test_two_tags_for_tritons_image_are_refused():
    with pytest.raises(InputError, match="gives another"):
        lab("container:\n  triton_image: tritonserver:25.09-py3\n  triton_tag: 25.06-py3")
