"""Writes the vocabulary of a `tokenizer.json` into a GGUF file.

Prompts reach llama.cpp as token ids, so it needs the vocabulary only to turn its replies into text.
"""

import re
from typing import Any

import gguf

from vgpubench.errors import InputError
from vgpubench.kinds.llm.models.config import ModelConfig

_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: ModelConfig, title: str) -> None:
    """`tokenizer` is the content of the file. It may be byte-level BPE, or BPE that comes from SentencePiece."""
    model = tokenizer["model"]
    if "merges" not in model:
        raise InputError(f"{title} has no BPE tokenizer, so vgpubench cannot convert it. Name a GGUF file instead.")

    assert config.vocab_size is not None, "it is convertible"
    # The embeddings may have more rows than there are tokens.
    tokens = [f"[PAD{token_id}]" for token_id in range(config.vocab_size)]
    types = [gguf.TokenType.UNUSED] * config.vocab_size
    for token_id, token, token_type in _typed_tokens(tokenizer):
        if token_id < config.vocab_size:
            tokens[token_id] = token
            types[token_id] = token_type
    writer.add_token_list(tokens)
    writer.add_token_types(types)

    if model.get("byte_fallback"):
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(token_id) for token_id in range(config.vocab_size)])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]])

    if config.bos_token_id is not None and 0 <= config.bos_token_id < config.vocab_size:
        writer.add_bos_token_id(config.bos_token_id)
        writer.add_add_bos_token(_begins_texts_with(config.bos_token_id, tokenizer.get("post_processor")))
    end_ids = config.eos_token_id if isinstance(config.eos_token_id, tuple) else (config.eos_token_id,)
    if end_ids and end_ids[0] is not None and 0 <= end_ids[0] < config.vocab_size:
        writer.add_eos_token_id(end_ids[0])


def _typed_tokens(tokenizer: dict[str, Any]) -> list[tuple[int, str, gguf.TokenType]]:
    typed = []
    for token, token_id in tokenizer["model"]["vocab"].items():
        is_byte = tokenizer["model"].get("byte_fallback") and _BYTE_TOKEN.fullmatch(token)
        typed.append((token_id, token, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL))
    for added in tokenizer.get("added_tokens", ()):
        token_type = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        typed.append((added["id"], added["content"], token_type))
    return typed


def _begins_texts_with(token_id: int, post_processor: dict[str, Any] | None) -> bool:
    """Whether the tokenizer adds this token to a text."""
    if post_processor is None:
        return False
    if any(token_id in token["ids"] for token in post_processor.get("special_tokens", {}).values()):
        return True
    return any(_begins_texts_with(token_id, step) for step in post_processor.get("processors", ()))
