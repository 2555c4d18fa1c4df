"""The engines' commands, their software, and the scenarios that they cannot serve."""

import pytest

from tests.support import llm, tiny
from tests.support.product import vgpubench, write_scenario
from vgpubench.errors import InputError
from vgpubench.gpus.boards import BOARDS
from vgpubench.hosts.image import build_context
from vgpubench.kinds.llm import engines
from vgpubench.kinds.llm.models.prepared import Preparer
from vgpubench.kinds.llm.runner.job import Serving
from vgpubench.kinds.llm.software import LlmSoftware
from vgpubench.schema.jobs import Device
from vgpubench.schema.sharing import Sharing
from vgpubench.spec.lab import Lab

SERVING = Serving(sequences=64, batched_tokens=2048)
OWN = {"image": "sglang:1", "command": "serve --port {port}"}
ON_LAB_CPU = {"platform": "bare-metal", "tenants": {"profile": "cpu"}}
ON_LOCAL_GPU = {"platform": "local", "tenants": {"profile": "whole"}}


def launched(model, where=llm.ON_SLICE, serving=SERVING, **keys):
    return engines.launch(llm.prepare(model, where, **keys), llm.tenant(memory_mib=20_000, cores=8), serving)


def test_vllm_is_told_its_limits_and_keeps_no_prefix(tiny_llama):
    engine = launched(tiny_llama, input_tokens=100, output_tokens=28)

    command = " ".join(engine.command)
    assert "--max-num-seqs 64 --max-num-batched-tokens 2048 --max-model-len 128" in command
    assert "--no-enable-prefix-caching" in command
    assert "--dtype bfloat16" in command
    assert "CUDA_VISIBLE_DEVICES" not in engine.environment
    assert {"HF_HUB_OFFLINE": "1", "HF_TOKEN": "", "PYTHONPATH": ""}.items() <= engine.environment.items()
    assert engine.versions == {"server": Lab().llm.vllm_image}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shared_prefix_tokens": 8}, " --enable-prefix-caching"),
        ({"precision": "fp8"}, "--quantization fp8"),
        ({"serving": Serving(sequences=64, batched_tokens=16)}, "--max-num-batched-tokens 64"),
        ({"where": {"platform": "bare-metal", "gpu": "t4", "tenants": {"profile": "whole"}}}, "--dtype float16"),
    ],
)
def test_vllm_follows_the_workload_and_the_board(tiny_llama, keys, words):
    assert words in " ".join(launched(tiny_llama, **keys).command)


def test_a_quantized_checkpoint_decides_the_precision(tmp_path):
    model = tiny.llama(tmp_path / "awq", quantization_config={"quant_method": "awq", "bits": 4})

    assert llm.prepare(model, llm.ON_SLICE).info.precision == "awq-4bit"
    assert not {"--dtype", "--quantization"} & set(launched(model).command)
    with pytest.raises(InputError, match="is in awq-4bit, not bf16"):
        llm.prepare(model, llm.ON_SLICE, precision="bf16")


def test_on_this_computer_vllm_gets_its_gpu_by_number(tiny_llama, monkeypatch):
    monkeypatch.setattr(engines, "gpu_index", {"GPU-b": 1}.get)
    tenant = llm.tenant(memory_mib=1, device=Device(kind="gpu", name="A100", uuid="GPU-b"))

    on_this_computer = engines.launch(llm.prepare(tiny_llama, ON_LOCAL_GPU), tenant, SERVING)
    in_a_container = engines.launch(llm.prepare(tiny_llama, llm.ON_SLICE), tenant, SERVING)

    assert on_this_computer.environment["CUDA_VISIBLE_DEVICES"] == "1"
    assert "CUDA_VISIBLE_DEVICES" not in in_a_container.environment


@pytest.mark.parametrize(("mode", "number"), [("time-slice", "1"), ("mps", "0")])
def test_on_a_shared_gpu_vllm_fills_only_its_tenants_part(tiny_llama, monkeypatch, mode, number):
    monkeypatch.setattr(engines, "gpu_index", {"GPU-b": 1}.get)
    device = Device(kind="gpu", name="A100", uuid="GPU-b", memory_mib=80_000)
    tenant = llm.tenant(memory_mib=1, device=device, sharing=Sharing(mode=mode, compute_share=0.5, memory_percent=25))
    prepared = llm.prepare(tiny_llama, ON_LOCAL_GPU)

    engine = engines.launch(prepared, tenant, SERVING)

    assert "--gpu-memory-utilization 0.225 " in " ".join(engine.command)
    assert engine.environment["CUDA_VISIBLE_DEVICES"] == number
    assert prepared.fit(tenant) == prepared.fit(llm.tenant(memory_mib=20_000))


def test_the_users_command_is_split_and_filled_in(tiny_llama):
    command = "python3 -m sglang.launch_server --model={model} \\\n -p {port} -n {sequences} {context} '{\"a\": $B}'"
    prepared = llm.prepare(tiny_llama, input_tokens=100, output_tokens=28, engine={"command": command})

    engine = engines.launch(prepared, llm.tenant(), SERVING)

    assert engine.command[3:] == (f"--model={prepared.model_folder}", "-p", "{port}", "-n", "64", "132", '{"a": $B}')
    assert engine.name == prepared.engine == "sglang.launch_server"
    assert prepared.unused_serving_keys == ("batched_tokens",)


def test_the_users_vllm_is_not_taken_for_ours(tiny_llama):
    prepared = llm.prepare(tiny_llama, engine={"command": ["env", "A=1", "/opt/vllm", "--seed", 1, "{port}"]})

    assert prepared.engine == "own vllm"


@pytest.mark.parametrize(
    ("where", "workloads", "problem"),
    [
        (llm.ON_SLICE, [{}, {"model": "a/other", "engine": OWN}], "tenants run one image"),
        (llm.ON_SLICE, [{"engine": "llama.cpp"}], "built for CPUs"),
        (llm.ON_SLICE, [{"precision": "q8_0"}], "vllm has no q8_0"),
        (llm.ON_SLICE, [{"model": "own.gguf"}], "vllm serves a hub name or a folder"),
        (llm.ON_SLICE, [{"engine": {"command": "serve {port}"}}], "needs an `image`"),
        (llm.ON_SLICE, [{"engine": OWN, "precision": ["fp8", "bf16"]}], "your command decides the precision"),
        (ON_LAB_CPU, [{"engine": "vllm"}], "needs a GPU"),
        (llm.ON_CPU, [{"precision": "fp8"}], "llama.cpp has no fp8"),
        (llm.ON_CPU, [{"engine": {"command": "serve --port 8000"}}], "where its port goes"),
        (llm.ON_CPU, [{"engine": {"command": "serve {port} {modle}"}}], "{modle} is not filled in"),
        (llm.ON_CPU, [{"engine": {"command": "serve {port} | tee log"}}], "no shell runs"),
        (llm.ON_CPU, [{"engine": {"command": "A=1 serve {port}"}}], "no shell runs"),
        (llm.ON_CPU, [{"engine": {"command": "serve '{port}"}}], "no closing quotation"),
    ],
)
def test_what_cannot_work_is_refused(where, workloads, problem):
    complete = [{"model": "a/model", "input_tokens": 8, "output_tokens": 2} | keys for keys in workloads]

    assert problem in vgpubench("validate", write_scenario("s", **where, workloads=complete), status=2).stderr


@pytest.mark.parametrize(
    ("where", "lab", "keys", "base"),
    [
        (llm.ON_SLICE, Lab(), {}, Lab().llm.vllm_image),
        (llm.ON_SLICE, Lab(), {"engine": OWN}, "sglang:1"),
        (llm.ON_SLICE, Lab(rehearsal=True), {"engine": "vllm"}, Lab().llm.cpu_image),
        (ON_LAB_CPU, Lab(), {}, Lab().llm.cpu_image),
    ],
)
def test_a_scenario_has_its_engines_image_without_the_entrypoint(where, lab, keys, base, quiet):
    (image,) = LlmSoftware(llm.scenario_of("a/model", where, **keys), lab, quiet).images()

    assert image.base == base
    assert "\nENTRYPOINT []\n" in build_context(image)["Dockerfile"]


def test_obstacles_name_their_mend(quiet, monkeypatch):
    monkeypatch.setenv("PATH", "")

    def software(**keys):
        return LlmSoftware(llm.scenario_of("a/model", ON_LOCAL_GPU, **keys), Lab(), quiet)

    assert "vllm is not on the PATH" in software().local_obstacle()
    assert "program serve is not found" in software(engine=OWN).local_obstacle()
    assert "set `precision: fp16`" in software().image_obstacle(BOARDS["t4"])
    assert "no bf16 on the T4" in software(precision="bf16").image_obstacle(BOARDS["t4"])
    assert software(precision="fp16").image_obstacle(BOARDS["t4"]) is None
    assert software().image_obstacle(BOARDS["l4"]) is None


def test_a_dry_run_describes_a_model_that_is_nowhere(quiet):
    scenario = llm.scenario_of("a/model")

    line = Preparer(Lab(), quiet).describe(scenario.points[0], scenario)

    assert line == "a/model in q8_0; synthetic prompts; engine llama.cpp"
