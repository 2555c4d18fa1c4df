"""Small models with random weights, in the layout of the hub's."""

import json
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from vgpubench.kinds.inference.models.random_weights import write_bert, write_resnet


def distilbert(folder, width=32, layers=1):
    return write_bert(folder, "distilbert", layers, width, heads=2, vocabulary=100)


def resnet(folder, width=8):
    return write_resnet(folder, depths=[1], width=width, classes=10)


def llama(folder, seed=0, **changes):
    """A language model that writes ASCII nonsense. `changes` are to its config, and another seed is another model."""
    folder.mkdir(parents=True, exist_ok=True)
    config = {
        "model_type": "llama",
        "vocab_size": _write_tokenizer(folder),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "torch_dtype": "float32",
        "bos_token_id": 0,
        "eos_token_id": 0,
    } | changes
    (folder / "config.json").write_text(json.dumps(config))

    random = np.random.default_rng(seed)
    weights = {}
    for name, shape in _llama_shapes(config).items():
        values = random.normal(size=shape) / np.sqrt(shape[-1])
        weights[name] = (values + 1 if "norm" in name else 2 * values).astype(np.float32)
    save_file(weights, folder / "model.safetensors")
    return folder


def _write_tokenizer(folder):
    """Byte-level BPE whose tokens are ASCII's characters, and each letter after a space. Returns their number."""
    characters = [*string.ascii_letters, *string.digits, *string.punctuation, "Ġ", "Ċ"]
    merges = [("Ġ", letter) for letter in string.ascii_letters]
    tokens = ["<|endoftext|>", *characters, *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(tokens[:1])
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(tokens)


def _llama_shapes(config):
    width = config["hidden_size"]
    inner = config["intermediate_size"]
    head = config.get("head_dim", width // config["num_attention_heads"])
    queries = head * config["num_attention_heads"]
    keys = head * config["num_key_value_heads"]
    layer = {
        "input_layernorm.weight": (width,),
        "self_attn.q_proj.weight": (queries, width),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.o_proj.weight": (width, queries),
        "post_attention_layernorm.weight": (width,),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
    }
    if config["model_type"] == "qwen2":
        layer |= {
            "self_attn.q_proj.bias": (queries,),
            "self_attn.k_proj.bias": (keys,),
            "self_attn.v_proj.bias": (keys,),
        }
    if config["model_type"] == "qwen3":
        layer |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width), "model.norm.weight": (width,)}
    if not config.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for number in range(config["num_hidden_layers"]):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    return shapes


TRANSFORMER = {
    "model": "transformer",
    "modes": "training",
    "layers": 1,
    "input_size": 8,
    "vocabulary": 64,
    "batch_size": 4,
}
