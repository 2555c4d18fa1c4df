"""The user's ONNX files: any model, or MLPerf's reference ResNet50 and BERT.

Each is wrapped in inputs and outputs of our own, with a leading batch dimension and names that
TensorRT's shape profiles can spell (they cannot hold a colon).
"""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import external_data_helper, helper, numpy_helper

from vgpubench.cache import file_digest
from vgpubench.errors import InputError
from vgpubench.kinds.inference.models import synthetic
from vgpubench.kinds.inference.models.bert import MAX_TOKENS
from vgpubench.kinds.inference.models.graph import value_info
from vgpubench.kinds.inference.models.model import Facts, Model, cached_model, save
from vgpubench.kinds.inference.models.resnet import IMAGE_SIZE
from vgpubench.kinds.inference.runner.job import MODEL_FILE, SEQUENCE, Signature, Tensor
from vgpubench.schema.base import fingerprint

Shapes = Mapping[str, tuple[int, ...]]

_MLPERF_MEAN = (123.68, 116.78, 103.94)
_BERT_INPUTS = {"input_ids": "input_ids", "input_mask": "attention_mask", "segment_ids": "token_type_ids"}
_BERT_VOCABULARY = {"bert": 30_522, "distilbert": 28_996}


def onnx_model(name: str, path: Path, shapes: Shapes) -> Model:
    digest = _digest(path)

    def build() -> tuple[onnx.ModelProto, Facts]:
        wrapper = _Wrapper(path)
        if name == "resnet50":
            facts = wrapper.as_resnet()
        elif name in _BERT_VOCABULARY:
            facts = wrapper.as_bert(_BERT_VOCABULARY[name])
        else:
            facts = wrapper.as_it_is(shapes)
        return wrapper.model, Facts(signature=wrapper.finish(), weights_sha256=digest, **facts)

    return cached_model(f"file-{fingerprint(name, digest, shapes)}", build)


def input_names(path: Path) -> list[str]:
    return [value.name for value in _inputs(_load(path, weights=False))]


def _load(path: Path, weights: bool) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=weights)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except Exception as error:  # protobuf's and onnx's errors share no base
        raise InputError(f"{path} is not an ONNX model: {error}") from error
    if not model.graph.output or not _inputs(model):
        raise InputError(f"{path} is not an ONNX model with inputs and outputs.")
    return model


def _digest(path: Path) -> str:
    tensors = filter(external_data_helper.uses_external_data, _load(path, weights=False).graph.initializer)
    others = sorted({path.parent / external_data_helper.ExternalDataInfo(tensor).location for tensor in tensors})
    if missing := [file for file in others if not file.is_file()]:
        raise InputError(f"{path} keeps its weights in {missing[0]}, which is missing.")
    return fingerprint([file_digest(file) for file in (path, *others)]) if others else file_digest(path)


def _inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def _sizes(value: onnx.ValueInfoProto) -> list[int | None]:
    return [size.dim_value if size.dim_value > 0 else None for size in value.type.tensor_type.shape.dim]


class _Wrapper:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.model = _load(path, weights=True)
        self._inner = _inputs(self.model)
        self._before: list[onnx.NodeProto] = []
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []

    def as_resnet(self) -> dict[str, Any]:
        """Takes uint8 pixels as ours does, and stops at the logits."""
        (image, *others), graph = self._inner, self.model.graph
        if others or _sizes(image)[1:] != [3, IMAGE_SIZE, IMAGE_SIZE] or self._dtype(image) != "float32":
            raise self._not_mlperfs("ResNet50", "one float input of N × 3 × 224 × 224")
        if (ending := next((node for node in graph.node if node.op_type == "ArgMax"), None)) is None:
            raise self._not_mlperfs("ResNet50", "an ArgMax output")
        mean = self._constant("mean", np.array(_MLPERF_MEAN, np.float32).reshape(1, 3, 1, 1))
        self._before += [
            helper.make_node("Cast", ["pixels"], ["vgpubench_float"], "vgpubench_cast", to=onnx.TensorProto.FLOAT),
            helper.make_node("Transpose", ["vgpubench_float"], ["vgpubench_planes"], perm=[0, 3, 1, 2]),
            helper.make_node("Sub", ["vgpubench_planes", mean], [image.name]),
        ]
        self._inputs = [Tensor(name="pixels", dtype="uint8", shape=(IMAGE_SIZE, IMAGE_SIZE, 3))]
        del graph.output[:]
        graph.output.append(helper.make_tensor_value_info(ending.input[0], onnx.TensorProto.FLOAT, None))
        (logits,) = self._try(self._session(), {image.name: np.zeros((1, 3, IMAGE_SIZE, IMAGE_SIZE), np.float32)})
        self._add_output(ending.input[0], Tensor(name="logits", dtype="float32", shape=(logits.size,)))
        return {"task": "images", "batches": _sizes(image)[0] is None}

    def as_bert(self, vocabulary: int) -> dict[str, Any]:
        roles = [_BERT_INPUTS.get(value.name, value.name) for value in self._inner]
        lengths = {tuple(_sizes(value)[1:]) for value in self._inner}
        ends = [next((o for o in self.model.graph.output if end in o.name), None) for end in ("start", "end")]
        if not set(roles) <= set(_BERT_INPUTS.values()) or not lengths <= {(MAX_TOKENS,), (None,)} or not all(ends):
            raise self._not_mlperfs(
                "BERT", "input_ids, input_mask and segment_ids of N × 384, and start and end logits"
            )
        shape = (MAX_TOKENS if (MAX_TOKENS,) in lengths else SEQUENCE,)
        # Ours may be their names too, so they get a prefix.
        for value, role in zip(self._inner, roles, strict=True):
            self._add_input(value.name, Tensor(name=f"sample_{role}", dtype=self._dtype(value), shape=shape))
        for position, output in enumerate(filter(None, ends)):
            self._add_output(output.name, Tensor(name=f"sample_logits{position}", dtype="float32", shape=shape))
        words = [t.dims[0] for t in self.model.graph.initializer if len(t.dims) == 2 and "word" in t.name]
        batches = _sizes(self._inner[0])[0] is None
        return {"task": "questions", "vocabulary": min([vocabulary, *words]), "batches": batches}

    def as_it_is(self, shapes: Shapes) -> dict[str, Any]:
        names = [value.name for value in self._inner]
        if unknown := [name for name in shapes if name not in names]:
            raise InputError(f"{self._path} has no input {unknown[0]!r}. It has: {', '.join(names)}.")
        calls = {value.name: self._one_call(value, shapes.get(value.name)) for value in self._inner}
        session, outputs = self._session(), [value.name for value in self.model.graph.output]

        def feed(count: int) -> dict[str, Any]:
            return {
                value.name: synthetic.array(value.name, self._dtype(value), (count, *calls[value.name][1:]))
                if count > 1
                else synthetic.array(value.name, self._dtype(value), calls[value.name])
                for value in self._inner
            }

        one = self._try(session, feed(1))
        batches = all(_sizes(value)[:1] == [None] and calls[value.name][0] == 1 for value in self._inner)
        try:
            two = self._try(session, feed(2)) if batches else []
            batches = batches and all(
                a.shape[:1] == (1,) and b.shape == (2, *a.shape[1:]) for a, b in zip(one, two, strict=True)
            )
        except InputError:
            batches = False
        for position, value in enumerate(self._inner):
            call = calls[value.name]
            tensor = Tensor(name=f"sample_input{position}", dtype=self._dtype(value), shape=_sample_shape(call))
            self._add_input(
                value.name, tensor, None if call == (1, *tensor.shape) else (-1, *call[1:]) if batches else call
            )
        for position, (name, got) in enumerate(zip(outputs, one, strict=True)):
            if not isinstance(got, np.ndarray) or got.dtype.kind not in "fiub" or not got.size:
                raise InputError(f"{self._path}: the output {name!r} is not a tensor of numbers with a fixed shape.")
            self._add_output(
                name, Tensor(name=f"sample_output{position}", dtype=got.dtype.name, shape=_sample_shape(got.shape))
            )
        return {"input_names": tuple(names), "batches": batches}

    def finish(self) -> Signature:
        graph = self.model.graph
        nodes = [*self._before, *graph.node]
        # Before IR version 4 every constant must also be listed as an input.
        self.model.ir_version = max(self.model.ir_version, 4)
        for field, values in (
            (graph.node, nodes),
            (graph.input, list(map(value_info, self._inputs))),
            (graph.output, list(map(value_info, self._outputs))),
        ):
            del field[:]
            field.extend(values)
        return Signature(inputs=tuple(self._inputs), outputs=tuple(self._outputs))

    def _one_call(self, value: onnx.ValueInfoProto, given: tuple[int, ...] | None) -> tuple[int, ...]:
        """The input's shape when it holds one sample."""
        sizes = _sizes(value)
        if given is not None:
            for shape in ((1, *given), given, (1,) if given == (1,) else None):
                if (
                    shape
                    and len(shape) == len(sizes)
                    and all(a in (None, b) for a, b in zip(sizes, shape, strict=True))
                ):
                    return shape
            if not sizes and given == (1,):
                return ()
            raise InputError(
                f"{self._path}: samples of shape {list(given)} do not fit {value.name!r}, "
                f"which is {shown_sizes(sizes)}."
            )
        if None in sizes[1:]:
            raise InputError(
                f"{self._path} leaves the shape of {value.name!r} open: {shown_sizes(sizes)}. Give one sample's shape, "
                f"without the batch, as `shapes: {{{value.name}: [...]}}`, or name a `dataset`."
            )
        return tuple(size or 1 for size in sizes)

    def _dtype(self, value: onnx.ValueInfoProto) -> str:
        kind = value.type.tensor_type.elem_type
        if not kind or (dtype := helper.tensor_dtype_to_np_dtype(kind)).kind not in "fiub":
            raise InputError(f"{self._path}: the input {value.name!r} is not a tensor of plain numbers.")
        return str(dtype.name)

    def _add_input(self, inner: str, tensor: Tensor, shape: Sequence[int] | None = None) -> None:
        self._inputs.append(tensor)
        self._before.append(self._link(tensor.name, inner, shape))

    def _add_output(self, inner: str, tensor: Tensor) -> None:
        self._outputs.append(tensor)
        self.model.graph.node.append(
            self._link(inner, tensor.name, None if SEQUENCE in tensor.shape else (-1, *tensor.shape))
        )

    def _link(self, source: str, target: str, shape: Sequence[int] | None) -> onnx.NodeProto:
        if shape is None:
            return helper.make_node("Identity", [source], [target])
        return helper.make_node("Reshape", [source, self._constant(target, np.array(shape, np.int64))], [target])

    def _constant(self, name: str, value: Any) -> str:
        self.model.graph.initializer.append(numpy_helper.from_array(value, f"vgpubench_{name}"))
        return f"vgpubench_{name}"

    def _session(self) -> Any:
        options, copy = onnxruntime.SessionOptions(), onnx.ModelProto()
        options.log_severity_level = 4
        copy.CopyFrom(self.model)  # saving a large model moves its weights out of it
        with tempfile.TemporaryDirectory() as folder:
            save(copy, path := Path(folder, MODEL_FILE))
            try:
                return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
            except Exception as error:
                raise InputError(f"ONNX Runtime cannot load {self._path}: {error}") from error

    def _try(self, session: Any, feed: dict[str, Any]) -> list[Any]:
        try:
            return list(session.run(None, feed))
        except Exception as error:
            raise InputError(f"ONNX Runtime cannot run {self._path}: {error}") from error

    def _not_mlperfs(self, model: str, needed: str) -> InputError:
        return InputError(
            f"{self._path} is not MLPerf's reference {model}, which has {needed}. "
            "To measure another model, give the workload another name."
        )


def _sample_shape(call: tuple[int, ...]) -> tuple[int, ...]:
    return (call[1:] if call[:1] == (1,) else call) or (1,)


def shown_sizes(sizes: Sequence[int | None]) -> str:
    return " × ".join(str(size or "?") for size in sizes)
