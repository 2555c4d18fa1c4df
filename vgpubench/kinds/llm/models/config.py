"""What a model's `config.json` says of its size. Pure."""

from typing import Any

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

_COUNTED_TYPES = ("llama", "mistral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "phi3", "granite")
"""The architectures whose layers `ModelConfig.parameters` describes: attention, and gated feed-forward networks."""
_PRECISIONS = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32"}
_CACHED_VALUE_BYTES = 2


def _key(*spellings: str) -> AliasChoices:
    return AliasChoices(*spellings)


class ModelConfig(BaseModel):
    """The keys that vgpubench reads. Architectures spell some differently, and leave out those at their defaults."""

    model_config = ConfigDict(frozen=True, extra="ignore", protected_namespaces=())

    model_type: str
    vocab_size: PositiveInt | None = None
    width: PositiveInt = Field(validation_alias=_key("hidden_size", "n_embd", "d_model"))
    layers: PositiveInt = Field(validation_alias=_key("num_hidden_layers", "n_layer", "n_layers", "num_layers"))
    heads: PositiveInt | None = Field(None, validation_alias=_key("num_attention_heads", "n_head", "n_heads"))
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    intermediate_size: PositiveInt | None = None
    tie_word_embeddings: bool = False
    context: PositiveInt | None = Field(None, validation_alias=_key("max_position_embeddings", "n_positions"))
    dtype: str | None = Field(None, validation_alias=_key("dtype", "torch_dtype"))
    quantization_config: dict[str, Any] | None = None

    experts: NonNegativeInt = Field(0, validation_alias=_key("num_local_experts", "num_experts", "n_routed_experts"))
    moe_intermediate_size: PositiveInt | None = None
    shared_expert_intermediate_size: NonNegativeInt = 0

    layer_types: tuple[str, ...] = ()
    sliding_window: NonNegativeInt | None = None
    kv_lora_rank: PositiveInt | None = None
    """With latent attention, the cache holds one vector of this size in place of all keys and values."""
    qk_rope_head_dim: NonNegativeInt = 0

    bos_token_id: int | None = None
    eos_token_id: int | tuple[int, ...] | None = None
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000
    rope_scaling: dict[str, Any] = Field({}, validation_alias=_key("rope_parameters", "rope_scaling"))

    @model_validator(mode="before")
    @classmethod
    def _of_the_language_model(cls, keys: Any) -> Any:
        """Take the keys of a multimodal model's text part, and leave out those that are null."""
        if not isinstance(keys, dict):
            return keys
        if isinstance(keys.get("text_config"), dict):
            keys = keys | keys["text_config"] | {"model_type": keys.get("model_type")}
        return {key: value for key, value in keys.items() if value is not None}

    @field_validator("num_key_value_heads", "intermediate_size", "moe_intermediate_size", mode="before")
    @classmethod
    def _largest_of_the_layers(cls, size: Any) -> Any:
        """A few architectures give one for each layer."""
        if isinstance(size, list):
            return max((one for one in size if isinstance(one, int)), default=None)
        return size

    @property
    def kv_heads(self) -> int:
        """0 if the config has no attention heads."""
        return self.num_key_value_heads or self.heads or 0

    @property
    def head_size(self) -> int:
        return self.head_dim or self.width // (self.heads or 1)

    @property
    def longest_context(self) -> int | None:
        """The most tokens in one sequence. YaRN and linear scaling stretch what the config calls its maximum."""
        scaling = self.rope_scaling.get("rope_type") or self.rope_scaling.get("type")
        if self.context is None or scaling not in ("yarn", "linear"):
            return self.context
        unscaled = self.rope_scaling.get("original_max_position_embeddings", self.context)
        return int(unscaled * self.rope_scaling.get("factor", 1))

    @property
    def stored_precision(self) -> str:
        """That of its weights, or of those that quantization leaves alone."""
        return _PRECISIONS.get(self.dtype or "", "fp32")

    @property
    def quantization(self) -> str | None:
        """A name for how its checkpoint is quantized, such as `fp8` or `awq-4bit`. None if it is not."""
        if not self.quantization_config:
            return None
        method = str(self.quantization_config.get("quant_method", "quantized"))
        if "fp8" in method or (self._weight_scheme.get("type") == "float" and self.quantized_bits == 8):
            return "fp8"
        return f"{method}-{self.quantized_bits}bit" if self.quantized_bits else method

    @property
    def quantized_bits(self) -> int | None:
        """The bits of a quantized weight, if the config says."""
        settings = self.quantization_config or {}
        if "fp8" in str(settings.get("quant_method")) or settings.get("load_in_8bit"):
            return 8
        if settings.get("load_in_4bit"):
            return 4
        bits = settings.get("bits") or self._weight_scheme.get("num_bits")
        return bits if isinstance(bits, int) else None

    @property
    def _weight_scheme(self) -> dict[str, Any]:
        """How the format `compressed-tensors` stores weights."""
        groups = (self.quantization_config or {}).get("config_groups") or {}
        for group in groups.values():
            if isinstance(group, dict) and isinstance(group.get("weights"), dict):
                return dict(group["weights"])
        return {}

    @property
    def embedding_parameters(self) -> int:
        """Those of the input's and the output's embeddings, which quantization leaves as they are."""
        tables = 1 if self.tie_word_embeddings else 2
        return tables * (self.vocab_size or 0) * self.width

    @property
    def parameters(self) -> int | None:
        """All its parameters but a few biases. None for an architecture whose layers are not known here."""
        if self.model_type not in _COUNTED_TYPES or not (self.intermediate_size and self.heads and self.vocab_size):
            return None
        attention = 2 * (self.heads + self.kv_heads) * self.head_size * self.width
        inner_width = self.intermediate_size
        if self.experts:
            expert_width = self.moe_intermediate_size or self.intermediate_size
            inner_width = self.experts * expert_width + self.shared_expert_intermediate_size
        feed_forward = 3 * inner_width * self.width
        router = self.experts * self.width
        norms = 2 * self.width
        layer = attention + feed_forward + router + norms
        return self.embedding_parameters + self.layers * layer + self.width

    def cache_bytes(self, tokens: int) -> int:
        """The size of the keys and values of one sequence of this length, at 16 bits. 0 if the config does not say."""
        values_of_a_token = 2 * self.kv_heads * self.head_size
        if self.kv_lora_rank is not None:
            values_of_a_token = self.kv_lora_rank + self.qk_rope_head_dim
        cached_tokens = 0
        for layer_type in self.layer_types or ("full_attention",) * self.layers:
            if layer_type == "sliding_attention":
                cached_tokens += min(tokens, self.sliding_window or tokens)
            elif layer_type not in ("linear_attention", "mamba", "conv"):
                cached_tokens += tokens
        return cached_tokens * values_of_a_token * _CACHED_VALUE_BYTES
