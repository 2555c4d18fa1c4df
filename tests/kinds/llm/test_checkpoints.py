"""Models from a folder, and from a stand-in for the hub that the hub's real client talks to."""

import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from safetensors.numpy import load_file, save_file

from tests.support import llm, tiny
from tests.support.product import vgpubench, write_scenario
from vgpubench.cache import cache_root, file_digest
from vgpubench.errors import InputError, VgpubenchError

TOKEN = "hf_secretOfTheTest"
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
NEEDED = {"config.json", "tokenizer.json", "model.safetensors.index.json", *SHARDS}


@pytest.fixture
def model(tmp_path):
    """A sharded model among files that no engine needs."""
    folder = tiny.llama(tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    weight_map = {name: SHARDS[number % 2] for number, name in enumerate(weights)}
    for shard in SHARDS:
        save_file({name: values for name, values in weights.items() if weight_map[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "model.safetensors").rename(folder / "consolidated.safetensors")
    (folder / "pytorch_model.bin").write_text("the same again")
    (folder / "modeling.py").write_text("print()")
    return folder


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    """Serves `model` as the gated `maker/model`. It is the set of the files that were downloaded."""
    downloaded = set()

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            name = path.rpartition("/")[2]
            if "maker/model" not in path:
                self.reply(401, b"", {"X-Error-Code": "RepoNotFound"})
            elif path.startswith("/api/"):
                files = [{"rfilename": file.name, "size": file.stat().st_size} for file in model.iterdir()]
                self.reply(200, json.dumps({"id": "maker/model", "sha": "a" * 40, "siblings": files}).encode(), {})
            elif self.headers["Authorization"] != f"Bearer {TOKEN}":
                self.reply(401, b"", {"X-Error-Code": "GatedRepo"})
            else:
                downloaded.add(name)
                content = (model / name).read_bytes()
                self.reply(200, content, {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha256(content).hexdigest()})

        do_HEAD = do_GET

        def reply(self, status, content, headers):
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("VGPUBENCH_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield downloaded
        server.shutdown()


def visible(folder):
    return {file.name for file in folder.glob("[!.]*")}


def test_a_gated_model_needs_its_token_once_and_only_its_own_files(hub, model, monkeypatch):
    with pytest.raises(VgpubenchError, match=r"maker/model is gated\. .* set HF_TOKEN"):
        llm.prepare("maker/model", llm.ON_SLICE)

    monkeypatch.setenv("HF_TOKEN", TOKEN)
    workload = {"model": "maker/model", "input_tokens": 8, "output_tokens": 2}
    assert "sequences fit" in vgpubench("validate", write_scenario("s", **llm.ON_SLICE, workloads=workload)).stdout
    assert hub == {"config.json", "model.safetensors.index.json"}

    prepared = llm.prepare("maker/model", llm.ON_SLICE)
    assert hub == visible(prepared.model_folder) == NEEDED
    assert not any(TOKEN.encode() in file.read_bytes() for file in cache_root().rglob("*") if file.is_file())

    shutil.rmtree(os.environ["HF_HOME"])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    again = llm.prepare("maker/model", llm.ON_SLICE)
    assert again.info.weights == llm.prepare(model, llm.ON_SLICE).info.weights


def test_a_misspelt_model_is_bad_input(hub):
    with pytest.raises(InputError, match="maker/modle is neither a folder nor a model"):
        llm.prepare("maker/modle", llm.ON_SLICE)


def test_of_a_folder_only_the_needed_files_are_uploaded(model):
    assert visible(llm.prepare(model, llm.ON_SLICE).model_folder) == NEEDED


def test_new_weights_in_a_folder_are_noticed(tmp_path):
    for seed in (1, 2):
        folder = tiny.llama(tmp_path / "model", seed=seed)
        assert llm.prepare(folder, llm.ON_SLICE).info.weights == file_digest(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("file", "content", "problem"),
    [
        (SHARDS[1], None, f"lacks {SHARDS[1]}"),
        (SHARDS[1], "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("model.safetensors.index.json", None, "has no model.safetensors"),
        ("model.safetensors.index.json", '{"weight_map": {"a": "../model/config.json"}}', "lacks ../model"),
        ("config.json", None, "config.json: cannot be read"),
        ("config.json", "{", "config.json: not JSON"),
        ("config.json", '{"model_type": "resnet"}', "not that of a language model"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer.json cannot be read"),
    ],
)
@pytest.mark.parametrize("where", [llm.ON_SLICE, llm.ON_CPU], ids=["vllm", "llama.cpp"])
def test_a_broken_folder_is_refused(model, where, file, content, problem):
    (model / file).unlink()
    if content is not None:
        (model / file).write_text(content)

    with pytest.raises(InputError, match=problem):
        llm.prepare(model, where)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"model_type": "gemma"}, "is a gemma model"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "by yarn"),
        ({"quantization_config": {"quant_method": "fp8"}}, "already quantized"),
    ],
)
def test_what_cannot_be_converted_is_refused_with_the_mend(tmp_path, changes, problem):
    with pytest.raises(InputError, match=f"{problem}.*convert_hf_to_gguf"):
        llm.prepare(tiny.llama(tmp_path / "model", **changes))


@pytest.mark.parametrize(
    ("content", "problem"), [(None, "no such file"), (b"", "not a whole"), (b"GGUF\3", "not a whole")]
)
def test_a_broken_gguf_file_is_refused(content, problem):
    if content is not None:
        Path("own.gguf").write_bytes(content)

    with pytest.raises(InputError, match=problem):
        llm.prepare(Path("own.gguf").absolute())
