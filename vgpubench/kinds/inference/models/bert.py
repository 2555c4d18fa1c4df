"""BERT and DistilBERT for question answering, for ONNX Runtime and for PyTorch, from weights in the hub's layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from vgpubench.kinds.inference.models.graph import Graph, Weights
from vgpubench.kinds.inference.runner.job import SEQUENCE, Signature, Tensor

MAX_TOKENS = 384
_NORM_EPSILON = 1e-12
_MASKED = -10_000.0  # far enough to vanish in a softmax, and still finite in FP16


@dataclass(frozen=True)
class LayerNames:
    """The two families are one architecture under different names."""

    root: str
    depth: str
    heads: str
    layer: str
    projections: tuple[str, str, str]
    attention_out: str
    attention_norm: str
    expand: str
    contract: str
    output_norm: str


FAMILIES = {
    "bert": LayerNames(
        root="bert",
        depth="num_hidden_layers",
        heads="num_attention_heads",
        layer="bert.encoder.layer",
        projections=("attention.self.query", "attention.self.key", "attention.self.value"),
        attention_out="attention.output.dense",
        attention_norm="attention.output.LayerNorm",
        expand="intermediate.dense",
        contract="output.dense",
        output_norm="output.LayerNorm",
    ),
    "distilbert": LayerNames(
        root="distilbert",
        depth="n_layers",
        heads="n_heads",
        layer="distilbert.transformer.layer",
        projections=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        attention_out="attention.out_lin",
        attention_norm="sa_layer_norm",
        expand="ffn.lin1",
        contract="ffn.lin2",
        output_norm="output_layer_norm",
    ),
}


def build_bert(config: dict[str, Any], weights: Weights) -> onnx.ModelProto:
    """Takes sequences of any length, so that a batch needs no more padding than its longest."""
    if config.get("hidden_act", config.get("activation", "gelu")) != "gelu":
        raise ValueError("only the GELU activation is supported")
    return _Builder(config, weights).build()


def bert_for_pytorch(config: dict[str, Any], weights: Weights) -> tuple[dict[str, Any], Weights]:
    """The description and the weights of the `pytorch` provider's network."""
    names = FAMILIES[config["model_type"]]
    embeddings = f"{names.root}.embeddings"
    renamed = {
        "words": weights[f"{embeddings}.word_embeddings.weight"],
        "positions": weights[f"{embeddings}.position_embeddings.weight"],
    }
    if names.root == "bert":
        renamed["token_types"] = weights[f"{embeddings}.token_type_embeddings.weight"]

    # Each of our modules is one of theirs, except that the three projections become one product.
    modules = {"embedding_norm": [f"{embeddings}.LayerNorm"], "answer": ["qa_outputs"]}
    for number in range(config[names.depth]):
        layer = f"{names.layer}.{number}"
        modules[f"layer{number}.query_key_value"] = [f"{layer}.{name}" for name in names.projections]
        for module in ("attention_out", "attention_norm", "expand", "contract", "output_norm"):
            modules[f"layer{number}.{module}"] = [f"{layer}.{getattr(names, module)}"]
    for ours, theirs in modules.items():
        for part in ("weight", "bias"):
            renamed[f"{ours}.{part}"] = np.concatenate([weights[f"{name}.{part}"] for name in theirs])

    description = {
        "kind": "bert",
        "layers": config[names.depth],
        "heads": config[names.heads],
        "epsilon": config.get("layer_norm_eps", _NORM_EPSILON),
    }
    return description, renamed


class _Builder:
    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        self._config = config
        self._weights = weights
        self._names = FAMILIES[config["model_type"]]
        self._has_segments = self._names.root == "bert"
        inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if self._has_segments else [])]
        self._graph = Graph(
            self._names.root,
            Signature(
                inputs=tuple(Tensor(name=name, dtype="int32", shape=(SEQUENCE,)) for name in inputs),
                outputs=tuple(
                    Tensor(name=name, dtype="float32", shape=(SEQUENCE,)) for name in ("start_logits", "end_logits")
                ),
            ),
        )

    def build(self) -> onnx.ModelProto:
        graph, names = self._graph, self._names
        mask = graph.op("Cast", "attention_mask", to=onnx.TensorProto.FLOAT)
        mask = graph.op("Unsqueeze", mask, graph.integers(1, 2))
        mask = graph.op("Mul", graph.op("Sub", graph.constant(1), mask), graph.constant(_MASKED))
        x = self._embed()
        for number in range(self._config[names.depth]):
            layer = f"{names.layer}.{number}"
            attended = self._linear(self._attend(x, mask, layer), f"{layer}.{names.attention_out}")
            x = self._norm(graph.op("Add", attended, x), f"{layer}.{names.attention_norm}")
            expanded = self._gelu(self._linear(x, f"{layer}.{names.expand}"))
            contracted = self._linear(expanded, f"{layer}.{names.contract}")
            x = self._norm(graph.op("Add", contracted, x), f"{layer}.{names.output_norm}")
        logits = self._linear(x, "qa_outputs")
        for position, output in enumerate(("start_logits", "end_logits")):
            graph.op("Gather", logits, graph.constant(position, np.int64), axis=2, output=output)
        return graph.model

    def _embed(self) -> str:
        graph, prefix = self._graph, f"{self._names.root}.embeddings"

        def table(name: str) -> str:
            return graph.constant(self._weights[f"{prefix}.{name}_embeddings.weight"])

        length = graph.op("Shape", "input_ids")
        length = graph.op("Gather", length, graph.integers(1))
        positions = graph.op("Slice", table("position"), graph.integers(0), length, graph.integers(0))
        x = graph.op("Add", graph.op("Gather", table("word"), "input_ids"), positions)
        if self._has_segments:
            x = graph.op("Add", x, graph.op("Gather", table("token_type"), "token_type_ids"))
        return self._norm(x, f"{prefix}.LayerNorm")

    def _attend(self, x: str, mask: str, layer: str) -> str:
        graph, heads = self._graph, self._config[self._names.heads]
        width = len(self._weights[f"{layer}.{self._names.attention_out}.bias"])

        def by_head(name: str, order: list[int]) -> str:
            projected = self._linear(x, f"{layer}.{name}")
            split = graph.op("Reshape", projected, graph.integers(0, 0, heads, width // heads))
            return graph.op("Transpose", split, perm=order)

        query, key, value = self._names.projections
        scores = graph.op("MatMul", by_head(query, [0, 2, 1, 3]), by_head(key, [0, 2, 3, 1]))
        scores = graph.op("Div", scores, graph.constant((width // heads) ** 0.5))
        attention = graph.op("Softmax", graph.op("Add", scores, mask), axis=3)
        context = graph.op("MatMul", attention, by_head(value, [0, 2, 1, 3]))
        context = graph.op("Transpose", context, perm=[0, 2, 1, 3])
        return graph.op("Reshape", context, graph.integers(0, 0, width))

    def _linear(self, x: str, name: str) -> str:
        product = self._graph.op("MatMul", x, self._graph.constant(self._weights[f"{name}.weight"].T))
        return self._graph.op("Add", product, self._graph.constant(self._weights[f"{name}.bias"]))

    def _norm(self, x: str, name: str) -> str:
        scale, bias = (self._graph.constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        epsilon = self._config.get("layer_norm_eps", _NORM_EPSILON)
        return self._graph.op("LayerNormalization", x, scale, bias, axis=-1, epsilon=epsilon)

    def _gelu(self, x: str) -> str:
        graph = self._graph
        gate = graph.op("Add", graph.op("Erf", graph.op("Div", x, graph.constant(2**0.5))), graph.constant(1))
        return graph.op("Mul", graph.op("Mul", x, gate), graph.constant(0.5))
