"""BERT and DistilBERT for question answering, for ONNX Runtime and for PyTorch, from weights in the hub's layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from vgpubench.kinds.inference.models.graph import GraphBuilder, Weights
from vgpubench.kinds.inference.models.model import NetworkConfig
from vgpubench.kinds.inference.runner.job import SEQUENCE, Signature, Tensor

MAX_TOKENS = 384

_OUTPUT_NAMES = ("start_logits", "end_logits")
_LAYER_NORM_EPSILON = 1e-12
_PADDING_SCORE = -10_000.0  # low enough to vanish in a softmax, and still finite in FP16


@dataclass(frozen=True)
class CheckpointLayout:
    """What a checkpoint calls its settings and modules. BERT and DistilBERT differ in little else."""

    model_type: str
    has_token_types: bool

    # Keys of `config.json`.
    layers_key: str
    heads_key: str

    # A layer's modules are named `<layer_prefix>.<number>.<module>`.
    layer_prefix: str
    query_key_value: tuple[str, str, str]
    attention_out: str
    attention_norm: str
    feed_forward_in: str
    feed_forward_out: str
    output_norm: str

    @property
    def embeddings(self) -> str:
        """The module that holds the embedding tables."""
        return f"{self.model_type}.embeddings"


CHECKPOINT_LAYOUTS = {
    "bert": CheckpointLayout(
        model_type="bert",
        has_token_types=True,
        layers_key="num_hidden_layers",
        heads_key="num_attention_heads",
        layer_prefix="bert.encoder.layer",
        query_key_value=("attention.self.query", "attention.self.key", "attention.self.value"),
        attention_out="attention.output.dense",
        attention_norm="attention.output.LayerNorm",
        feed_forward_in="intermediate.dense",
        feed_forward_out="output.dense",
        output_norm="output.LayerNorm",
    ),
    "distilbert": CheckpointLayout(
        model_type="distilbert",
        has_token_types=False,
        layers_key="n_layers",
        heads_key="n_heads",
        layer_prefix="distilbert.transformer.layer",
        query_key_value=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        attention_out="attention.out_lin",
        attention_norm="sa_layer_norm",
        feed_forward_in="ffn.lin1",
        feed_forward_out="ffn.lin2",
        output_norm="output_layer_norm",
    ),
}


def bert_for_onnx(config: dict[str, Any], weights: Weights) -> onnx.ModelProto:
    """The ONNX model. It takes sequences of any length, so a batch is padded only to its longest sequence."""
    activation = config.get("hidden_act", config.get("activation", "gelu"))
    if activation != "gelu":
        raise ValueError("only the GELU activation is supported")
    return _BertBuilder(config, weights).build()


def bert_for_pytorch(config: dict[str, Any], weights: Weights) -> tuple[NetworkConfig, Weights]:
    """The configuration of the `pytorch` provider's network, and the weights under the names of its modules."""
    layout = CHECKPOINT_LAYOUTS[config["model_type"]]
    renamed = {
        "words": weights[f"{layout.embeddings}.word_embeddings.weight"],
        "positions": weights[f"{layout.embeddings}.position_embeddings.weight"],
    }
    if layout.has_token_types:
        renamed["token_types"] = weights[f"{layout.embeddings}.token_type_embeddings.weight"]

    # Each module of the network is one of the checkpoint's, except that query, key and value are joined into one.
    checkpoint_names = {"embedding_norm": [f"{layout.embeddings}.LayerNorm"], "answer": ["qa_outputs"]}
    for number in range(config[layout.layers_key]):
        layer = f"{layout.layer_prefix}.{number}"
        checkpoint_names[f"layer{number}.query_key_value"] = [f"{layer}.{name}" for name in layout.query_key_value]
        checkpoint_names[f"layer{number}.attention_out"] = [f"{layer}.{layout.attention_out}"]
        checkpoint_names[f"layer{number}.attention_norm"] = [f"{layer}.{layout.attention_norm}"]
        checkpoint_names[f"layer{number}.expand"] = [f"{layer}.{layout.feed_forward_in}"]
        checkpoint_names[f"layer{number}.contract"] = [f"{layer}.{layout.feed_forward_out}"]
        checkpoint_names[f"layer{number}.output_norm"] = [f"{layer}.{layout.output_norm}"]
    for module, names in checkpoint_names.items():
        renamed[f"{module}.weight"] = np.concatenate([weights[f"{name}.weight"] for name in names])
        renamed[f"{module}.bias"] = np.concatenate([weights[f"{name}.bias"] for name in names])

    network_config = {
        "kind": "bert",
        "layers": config[layout.layers_key],
        "heads": config[layout.heads_key],
        "epsilon": config.get("layer_norm_eps", _LAYER_NORM_EPSILON),
    }
    return network_config, renamed


def _signature(layout: CheckpointLayout) -> Signature:
    input_names = ["input_ids", "attention_mask"]
    if layout.has_token_types:
        input_names.append("token_type_ids")
    inputs = tuple(Tensor(name=name, dtype="int32", shape=(SEQUENCE,)) for name in input_names)
    outputs = tuple(Tensor(name=name, dtype="float32", shape=(SEQUENCE,)) for name in _OUTPUT_NAMES)
    return Signature(inputs=inputs, outputs=outputs)


class _BertBuilder:
    """Builds the ONNX graph. Its methods take and return the names of values in that graph."""

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        self._config = config
        self._weights = weights
        self._layout = CHECKPOINT_LAYOUTS[config["model_type"]]
        self._graph = GraphBuilder(self._layout.model_type, _signature(self._layout))

    def build(self) -> onnx.ModelProto:
        graph = self._graph
        mask = self._additive_mask()
        x = self._embeddings()
        for number in range(self._config[self._layout.layers_key]):
            x = self._encoder_layer(x, mask, f"{self._layout.layer_prefix}.{number}")

        logits = self._linear(x, "qa_outputs")
        for position, output_name in enumerate(_OUTPUT_NAMES):
            graph.op("Gather", logits, graph.constant(position, np.int64), axis=2, output=output_name)
        return graph.model

    def _additive_mask(self) -> str:
        """What is added to the attention scores: 0 for a token, and `_PADDING_SCORE` for padding."""
        graph = self._graph
        is_token = graph.op("Cast", "attention_mask", to=onnx.TensorProto.FLOAT)
        is_token = graph.op("Unsqueeze", is_token, graph.integers(1, 2))
        is_padding = graph.op("Sub", graph.constant(1), is_token)
        return graph.op("Mul", is_padding, graph.constant(_PADDING_SCORE))

    def _embeddings(self) -> str:
        graph = self._graph
        module = self._layout.embeddings

        def table(name: str) -> str:
            return graph.constant(self._weights[f"{module}.{name}_embeddings.weight"])

        input_shape = graph.op("Shape", "input_ids")
        length = graph.op("Gather", input_shape, graph.integers(1))
        positions = graph.op("Slice", table("position"), graph.integers(0), length, graph.integers(0))
        words = graph.op("Gather", table("word"), "input_ids")
        x = graph.op("Add", words, positions)
        if self._layout.has_token_types:
            token_types = graph.op("Gather", table("token_type"), "token_type_ids")
            x = graph.op("Add", x, token_types)
        return self._layer_norm(x, f"{module}.LayerNorm")

    def _encoder_layer(self, x: str, mask: str, layer: str) -> str:
        graph = self._graph
        layout = self._layout

        attended = self._self_attention(x, mask, layer)
        attended = self._linear(attended, f"{layer}.{layout.attention_out}")
        x = self._layer_norm(graph.op("Add", attended, x), f"{layer}.{layout.attention_norm}")

        hidden = self._gelu(self._linear(x, f"{layer}.{layout.feed_forward_in}"))
        hidden = self._linear(hidden, f"{layer}.{layout.feed_forward_out}")
        return self._layer_norm(graph.op("Add", hidden, x), f"{layer}.{layout.output_norm}")

    def _self_attention(self, x: str, mask: str, layer: str) -> str:
        graph = self._graph
        heads = self._config[self._layout.heads_key]
        width = len(self._weights[f"{layer}.{self._layout.attention_out}.bias"])
        head_width = width // heads

        def project(module: str, permutation: list[int]) -> str:
            """Project `x`, split it into batch × tokens × heads × head width, and transpose that."""
            projected = self._linear(x, f"{layer}.{module}")
            by_head = graph.op("Reshape", projected, graph.integers(0, 0, heads, head_width))
            return graph.op("Transpose", by_head, perm=permutation)

        query_module, key_module, value_module = self._layout.query_key_value
        queries = project(query_module, [0, 2, 1, 3])
        transposed_keys = project(key_module, [0, 2, 3, 1])
        scores = graph.op("MatMul", queries, transposed_keys)
        scores = graph.op("Div", scores, graph.constant(head_width**0.5))
        attention = graph.op("Softmax", graph.op("Add", scores, mask), axis=3)

        values = project(value_module, [0, 2, 1, 3])
        context = graph.op("MatMul", attention, values)
        context = graph.op("Transpose", context, perm=[0, 2, 1, 3])
        return graph.op("Reshape", context, graph.integers(0, 0, width))

    def _linear(self, x: str, module: str) -> str:
        graph = self._graph
        product = graph.op("MatMul", x, graph.constant(self._weights[f"{module}.weight"].T))
        return graph.op("Add", product, graph.constant(self._weights[f"{module}.bias"]))

    def _layer_norm(self, x: str, module: str) -> str:
        graph = self._graph
        scale = graph.constant(self._weights[f"{module}.weight"])
        bias = graph.constant(self._weights[f"{module}.bias"])
        epsilon = self._config.get("layer_norm_eps", _LAYER_NORM_EPSILON)
        return graph.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=epsilon)

    def _gelu(self, x: str) -> str:
        """x · (erf(x / √2) + 1) / 2, because this opset has no GELU operator."""
        graph = self._graph
        erf = graph.op("Erf", graph.op("Div", x, graph.constant(2**0.5)))
        gate = graph.op("Add", erf, graph.constant(1))
        return graph.op("Mul", graph.op("Mul", x, gate), graph.constant(0.5))
