"""Whether a model fits, against the published sizes of real ones."""

import json
from pathlib import Path

import pytest

from tests.support import llm, tiny
from tests.support.product import vgpubench, write_scenario
from vgpubench.errors import VgpubenchError
from vgpubench.gpus.boards import BOARDS
from vgpubench.gpus.profiles import parse_profile
from vgpubench.kinds.llm.models.config import ModelConfig
from vgpubench.kinds.llm.models.fit import GIB, gpu_memory_bytes, weights_bytes


def config(model_type, width, inner, layers, heads, kv_heads, vocabulary, **more):
    return {
        "model_type": model_type,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "vocab_size": vocabulary,
        "max_position_embeddings": 8192,
        "torch_dtype": "bfloat16",
    } | more


LLAMA_8B = config("llama", 4096, 14336, 32, 32, 8, 128256, rope_scaling=None)
QWEN_MOE = config("qwen3_moe", 2048, 6144, 48, 32, 4, 151936, head_dim=128, num_experts=128, moe_intermediate_size=768)
AWQ = {"quant_method": "awq", "bits": 4}
COMPRESSED_FP8 = {
    "quant_method": "compressed-tensors",
    "config_groups": {"group_0": {"weights": {"num_bits": 8, "type": "float"}}},
}


@pytest.mark.parametrize(
    ("keys", "parameters", "kib_a_token"),
    [
        (LLAMA_8B, 8_030_261_248, 128),
        (config("qwen3", 4096, 12288, 36, 32, 8, 151936, head_dim=128), 8_190_735_360, 144),
        (config("llama", 576, 1536, 30, 9, 3, 49152, tie_word_embeddings=True), 134_515_008, 22.5),
        (config("llama", 4096, 11008, 32, 32, None, 32000), 6_738_415_616, 512),
        (config("mixtral", 4096, 14336, 32, 32, 8, 32000, num_local_experts=8), 46_702_792_704, 128),
        (QWEN_MOE, 30_532_122_624, 96),
    ],
    ids=["Llama 3.1 8B", "Qwen3 8B", "SmolLM2 135M", "Llama 2 7B", "Mixtral 8x7B", "Qwen3 30B-A3B"],
)
def test_a_config_gives_the_published_sizes(keys, parameters, kib_a_token):
    model = ModelConfig.model_validate(keys)

    assert model.parameters == pytest.approx(parameters, rel=2e-6)
    assert model.cache_bytes(1000) == 1000 * kib_a_token * 1024


@pytest.mark.parametrize(
    ("quantization", "name", "published_gb"), [(AWQ, "awq-4bit", 5.73), (COMPRESSED_FP8, "fp8", 9.08)]
)
def test_a_quantized_checkpoint_keeps_its_embeddings_at_16_bits(quantization, name, published_gb):
    model = ModelConfig.model_validate(LLAMA_8B | {"quantization_config": quantization})

    assert model.quantization == name
    assert weights_bytes(model, None, name, is_fixed=True) == pytest.approx(published_gb * 1e9, rel=0.02)
    assert weights_bytes(model, 6_000_000_000, name, is_fixed=True) == 6_000_000_000


def test_an_unknown_architecture_goes_by_its_files_and_its_text_part():
    layers = ["sliding_attention"] * 24 + ["full_attention"] * 4 + ["linear_attention"] * 4
    text = LLAMA_8B | {"layer_types": layers, "sliding_window": 100}
    model = ModelConfig.model_validate({"model_type": "new", "text_config": text})

    assert weights_bytes(model, 10_000, "fp32", is_fixed=False) == 20_000
    assert weights_bytes(model, None, "bf16", is_fixed=False) is None
    assert model.cache_bytes(1000) == (24 * 100 + 4 * 1000) * 4096


def test_a_config_that_leaves_out_its_heads_is_served_with_no_verdict(tmp_path):
    folder = tiny.llama(tmp_path / "model")
    text = {"hidden_size": 64, "num_hidden_layers": 2, "intermediate_size": [128, 64]}
    (folder / "config.json").write_text(json.dumps({"model_type": "gemma3", "text_config": text}))

    assert llm.prepare(folder, llm.ON_SLICE).sequences_that_fit(llm.tenant(memory_mib=20_000)) is None


@pytest.mark.parametrize(
    ("board", "profile", "seen_gib"),
    [
        ("a100-80gb", "whole", 79.2),
        ("a100-80gb", "2g.20gb", 19.5),
        ("a100-80gb", "1g.10gb", 9.5),
        ("a100-40gb", "1g.5gb", 4.75),
        ("l4", "whole", 22.0),
    ],
)
def test_a_tenant_sees_less_memory_than_its_profile_is_named_for(board, profile, seen_gib):
    memory = gpu_memory_bytes(parse_profile(profile, BOARDS[board]), BOARDS[board])

    assert memory / GIB == pytest.approx(seen_gib, rel=0.02)


def validate(status=0, shared_by=None, **keys):
    folder = Path("llama-8b")
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(LLAMA_8B))
    (folder / "model.safetensors").touch()
    workload = {"model": "llama-8b", "input_tokens": "512-1024", "output_tokens": 128} | keys
    tenants = [{"profile": "3g"}, {"profile": "2g"}, {"profile": "1g", "count": 2}]
    layout = {"tenants": tenants}
    if shared_by:
        layout = {"sharing": "time-slice", "tenants": {"profile": "whole", "count": shared_by}}
    file = write_scenario("study", platform="bare-metal", gpu="a100-80gb", workloads=workload, **layout)
    return vgpubench("validate", file, status=status)


def test_validate_says_which_slices_hold_an_8b_model():
    lines = validate(precision=["bf16", "fp8"]).stdout.splitlines()[1:]

    assert [line.split(". ")[0].removeprefix("study.yaml: llama-8b in ") for line in lines] == [
        "bf16 on 3g.40gb: About 134 sequences fit",
        "bf16 on 2g.20gb: About 8 sequences fit",
        "bf16 on 1g.10gb: It does not fit",
        "fp8 on 3g.40gb: About 180 sequences fit",
        "fp8 on 2g.20gb: About 54 sequences fit",
        "fp8 on 1g.10gb: It does not fit",
    ]
    assert "The weights take 15.0 GiB, and a sequence of 1,152 tokens 144 MiB." in lines[2]


def test_validate_gives_each_tenant_of_a_shared_gpu_its_part_of_the_memory():
    assert "on time slice of the GPU: About 9 sequences fit" in validate(shared_by=4).stdout
    assert "on time slice of the GPU: It does not fit" in validate(shared_by=5).stdout


def test_validate_refuses_lengths_beyond_the_context():
    done = validate(status=2, input_tokens=8100)

    assert "study.yaml: llama-8b has a context of 8,192 tokens, and 8,100 in and 128 out are more" in done.stderr
    assert done.stdout == ""


def test_validate_says_when_it_has_to_assume():
    Path("chats.json").write_text('{"prompt": "Say something.", "completion": "Something."}')

    assert "640 tokens 80 MiB" in validate(input_tokens=None, dataset="chats.json").stdout


def test_validate_says_when_the_hub_cannot_be_asked(monkeypatch):
    def unreachable(*_):
        raise VgpubenchError("The hub cannot be reached.")

    monkeypatch.setattr("vgpubench.kinds.llm.models.choices.HubCheckpoint", unreachable)

    assert "cannot tell whether model fits. The hub cannot be reached." in validate(model="some/model").stdout


@pytest.mark.parametrize("command", [["validate"], ["run", "--dry-run"]])
@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"model": "./absent"}, "absent is no folder"),
        ({"model": "absent.gguf"}, "absent.gguf"),
        ({"dataset": "absent.jsonl"}, "absent.jsonl: cannot be read"),
        ({"dataset": "empty.jsonl"}, "empty.jsonl has no prompts"),
    ],
)
def test_a_missing_model_or_data_set_is_refused_before_a_run(tiny_llama, command, keys, problem):
    Path("empty.jsonl").touch()
    write_scenario("study", workloads={"model": tiny_llama, "input_tokens": 16, "output_tokens": 4} | keys)

    assert problem in vgpubench(*command, "study", status=2).stderr


def test_a_tenant_is_judged_by_the_memory_that_it_has(tmp_path):
    prepared = llm.prepare(tiny.llama(tmp_path / "tiny"), llm.ON_SLICE, input_tokens=1000, output_tokens=24)

    assert prepared.sequences_that_fit(llm.tenant(memory_mib=2000)) == 1464  # of 256 KiB, in 1800 MiB less 1.4 GiB
    assert prepared.sequences_that_fit(llm.tenant(memory_mib=1500)) == 0
    assert "The engine may use 1.3 GiB" in prepared.fit(llm.tenant(memory_mib=1500)).why
    assert prepared.sequences_that_fit(llm.tenant(memory_gb=1)) == 2047
    assert prepared.sequences_that_fit(llm.tenant()) is None
