"""The real llama.cpp, on the GGUF files that vgpubench writes."""

import json
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, normalizers

from tests.support import llm, tiny
from vgpubench.errors import InputError
from vgpubench.hosts.installer import InstallFailed
from vgpubench.hosts.workspace import _tar_stream
from vgpubench.kinds.llm.install import conda
from vgpubench.kinds.llm.install.llama_cpp import PACKAGES, SERVER
from vgpubench.kinds.llm.steps.greedy import Continuations, greedy_check

LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}


def next_token_logprobs(folder, token_ids):
    """What the hub's definition of the model computes."""
    config = json.loads((folder / "config.json").read_text())
    weights = load_file(folder / "model.safetensors")
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim", config["hidden_size"] // heads)
    frequencies = config.get("rope_theta", 10_000) ** -(np.arange(0, head_size, 2) / head_size)
    if "rope_scaling" in config:
        turns = config["rope_scaling"]["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        frequencies *= np.interp(turns, [1, 4], [1 / 8, 1])
    angles = np.tile(np.outer(np.arange(len(token_ids)), frequencies), 2)[:, None]

    def norm(values, name):
        if f"{name}.weight" not in weights:
            return values
        return values / np.sqrt((values**2).mean(-1, keepdims=True) + 1e-6) * weights[f"{name}.weight"]

    def linear(values, name):
        return values @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def by_head(values, name):
        split = linear(values, f"{name}_proj").reshape(len(token_ids), -1, head_size)
        return norm(split, f"{name}_norm").repeat(heads // split.shape[1], axis=1)

    def rotated(values):
        first, second = np.split(values, 2, axis=-1)
        return values * np.cos(angles) + np.concatenate([-second, first], -1) * np.sin(angles)

    state = weights["model.embed_tokens.weight"][token_ids]
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        normed = norm(state, f"{layer}.input_layernorm")
        queries, keys, values = (by_head(normed, f"{layer}.self_attn.{part}") for part in "qkv")
        scores = np.tril(np.exp(np.einsum("qhd,khd->hqk", rotated(queries), rotated(keys)) / np.sqrt(head_size)))
        attended = np.einsum("hqk,khd->qhd", scores / scores.sum(-1, keepdims=True), values)
        state = state + linear(attended.reshape(len(token_ids), -1), f"{layer}.self_attn.o_proj")
        normed = norm(state, f"{layer}.post_attention_layernorm")
        gate = linear(normed, f"{layer}.mlp.gate_proj")
        inner = gate / (1 + np.exp(-gate)) * linear(normed, f"{layer}.mlp.up_proj")
        state = state + linear(inner, f"{layer}.mlp.down_proj")
    logits = weights.get("lm_head.weight", weights["model.embed_tokens.weight"]) @ norm(state, "model.norm")[-1]
    return logits - np.log(np.exp(logits).sum())


@pytest.mark.usefixtures("llama_cpp")
@pytest.mark.parametrize(
    ("changes", "precision", "tolerance"),
    [
        ({}, "q8_0", 0.5),
        ({"tie_word_embeddings": True}, "fp32", 0.03),
        ({"rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 64}}, "fp32", 0.03),
        ({"model_type": "mistral", "head_dim": 32}, "bf16", 0.2),
        ({"model_type": "qwen2", "rope_theta": 1e6}, "fp16", 0.03),
        ({"model_type": "qwen3", "head_dim": 32}, "fp32", 0.03),
    ],
    ids=["llama", "tied", "llama 3.1", "mistral", "qwen2", "qwen3"],
)
def test_a_converted_model_computes_what_the_original_does(tmp_path, changes, precision, tolerance):
    folder = tiny.llama(tmp_path / "model", **changes)
    prepared = llm.prepare(folder, precision=precision, input_tokens=40)  # from 32 tokens on, MKL multiplies
    token_ids = list(llm.prompts_of(prepared).library[0].token_ids)

    with llm.served(prepared) as complete:
        (step,) = complete(token_ids, 1, logprobs=10)["choices"][0]["logprobs"]["content"]

    computed = {candidate["id"]: candidate["logprob"] for candidate in step["top_logprobs"]}
    expected = next_token_logprobs(folder, token_ids)
    assert len(computed) == 10
    assert computed == pytest.approx({token_id: expected[token_id] for token_id in computed}, abs=tolerance)


@pytest.mark.usefixtures("llama_cpp")
@pytest.mark.parametrize(("shared", "cached"), [(None, 0), (200, 200)])
def test_lengths_are_exact_and_only_a_shared_prefix_is_cached(tiny_llama, shared, cached):
    prepared = llm.prepare(tiny_llama, input_tokens=1000, output_tokens=24, shared_prefix_tokens=shared)
    first, second = (list(prompt.token_ids) for prompt in llm.prompts_of(prepared).library[:2])

    with llm.served(prepared, sequences=32, batched_tokens=16) as complete:
        complete(first, 24)
        usage = complete(second if shared else first, 24)["usage"]

    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (1000, 24)
    assert usage["prompt_tokens_details"]["cached_tokens"] == cached


def with_sentencepiece(folder):
    """Give a tiny model a tokenizer like Llama 2's."""
    letters = "abcdefghijklmnopqrstuvwxyz"
    merges = [("▁", letter) for letter in letters] + [("▁t", "o"), ("▁b", "e")]
    tokens = ["<s>", *(f"<0x{byte:02X}>" for byte in range(256)), *map("".join, merges), "▁", *letters]
    tokenizer = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, merges, byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.mark.usefixtures("llama_cpp")
@pytest.mark.parametrize("is_sentencepiece", [False, True])
def test_a_gguf_file_brings_its_own_config_and_tokenizer(tmp_path, is_sentencepiece):
    folder = tiny.llama(tmp_path / "model", vocab_size=320)
    if is_sentencepiece:
        with_sentencepiece(folder)
    converted = llm.prepare(folder, precision="fp16")
    file = shutil.copy(converted.model_folder / converted.gguf_name, tmp_path / "My model.gguf")

    prepared = llm.prepare(file)

    assert llm.prompts_of(prepared) == llm.prompts_of(converted)
    assert (prepared.info.model, prepared.info.precision) == ("My model", "fp16")
    assert prepared.memory.sequence_bytes == converted.memory.sequence_bytes
    with llm.served(prepared) as complete:
        # Left to itself, a random model with tokens for single bytes would soon write one that is no character.
        assert complete([5, 6, 7, 8], 30)["usage"]["completion_tokens"] == 30
    with pytest.raises(InputError, match="is in fp16, not q8_0"):
        llm.prepare(file, precision="q8_0")


def test_the_server_can_still_be_run_after_an_upload(llama_cpp):
    server = llama_cpp / SERVER
    subprocess.run(["tar", "-xf", "-"], input=b"".join(_tar_stream([server], 1, lambda *_: None)), check=True)

    assert Path(SERVER).stat().st_mode & 0o100


def test_a_package_that_is_not_the_pinned_one_is_not_unpacked(tmp_path, monkeypatch):
    Path("other.conda").write_text("something else")
    installed = tmp_path / "installed"
    installed.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(conda, "CHANNEL", f"http://127.0.0.1:{server.server_port}")
        for build, problem in (("other", "SHA-256 differs"), ("absent", "Cannot download .*404")):
            with pytest.raises(InstallFailed, match=problem):
                conda.unpack(replace(PACKAGES[0], build=build), installed, {}, lambda done: None)
        server.shutdown()

    assert not list(installed.iterdir())


def continuations(model, precision):
    prepared = llm.prepare(model, precision=precision)
    with llm.served(prepared) as complete:
        replies = [complete(prompt.token_ids, prompt.output_tokens) for prompt in llm.prompts_of(prepared).greedy]
    return tuple(reply["choices"][0]["text"] for reply in replies)


@pytest.mark.slow
@pytest.mark.usefixtures("llama_cpp")
def test_a_real_model_passes_the_greedy_check_in_another_precision_and_its_base_model_fails():
    reference = Continuations("fp32", continuations("HuggingFaceTB/SmolLM2-135M-Instruct", "fp32"))

    rounded = greedy_check(continuations("HuggingFaceTB/SmolLM2-135M-Instruct", "q8_0"), reference)
    base_model = greedy_check(continuations("HuggingFaceTB/SmolLM2-135M", "q8_0"), reference)

    assert (rounded.outcome, base_model.outcome) == ("pass", "fail"), (rounded.detail, base_model.detail)


@pytest.mark.slow
@pytest.mark.usefixtures("llama_cpp")
def test_a_real_model_still_knows_its_facts_after_the_conversion():
    with llm.served(llm.prepare("HuggingFaceTB/SmolLM2-135M-Instruct")) as complete:
        assert complete("The capital of France is", 2)["choices"][0]["text"] == " Paris."
