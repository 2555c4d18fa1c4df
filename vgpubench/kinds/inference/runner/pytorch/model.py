"""The file that Triton's Python backend loads for the `pytorch` provider."""

import json
import os
import sys
from pathlib import Path
from typing import Any

# Triton's interpreter ignores PYTHONPATH. This package itself is on the path, so the variable's name is spelled out.
sys.path[:0] = os.environ["VGPUBENCH_PYTORCH_PATH"].split(os.pathsep)

import torch
import triton_python_backend_utils as triton

from vgpubench.kinds.inference.runner.pytorch.files import VERSIONS_FILE
from vgpubench.kinds.inference.runner.pytorch.networks import load_network


class TritonPythonModel:
    """One model instance. Tensors cross by DLPack, because Triton's NumPy bridge gives empty ones under NumPy 2."""

    def initialize(self, args: dict[str, str]) -> None:
        """Load the network. Triton calls this once."""
        config = json.loads(args["model_config"])
        parameters = config["parameters"]
        torch.set_num_threads(int(parameters["intra_op_thread_count"]["string_value"]))
        self._device = _device(args)
        self._input_names = [tensor["name"] for tensor in config["input"]]
        self._output_names = [tensor["name"] for tensor in config["output"]]

        repository = Path(args["model_repository"])
        precision = parameters["precision"]["string_value"]
        self._network = load_network(repository / args["model_version"], self._device, precision)
        _write_versions(repository, self._device)

    def execute(self, requests: list[Any]) -> list[Any]:
        """Answer each request, which is a whole batch."""
        return [self._answer(request) for request in requests]

    def _answer(self, request: Any) -> Any:
        inputs = []
        for name in self._input_names:
            received = triton.get_input_tensor_by_name(request, name)
            inputs.append(torch.from_dlpack(received.to_dlpack()).to(self._device))

        with torch.no_grad():
            outputs = self._network(*inputs)

        replies = []
        for name, output in zip(self._output_names, outputs, strict=True):
            # Triton checks the strides even of axes of length 1, which `contiguous` leaves as they are.
            on_host = torch.empty(output.shape, dtype=output.dtype).copy_(output)
            replies.append(triton.Tensor.from_dlpack(name, torch.to_dlpack(on_host)))
        return triton.InferenceResponse(replies)


def _device(args: dict[str, str]) -> Any:
    if args["model_instance_kind"] != "GPU":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU, and the CPU must not stand in for it")
    device = torch.device("cuda", int(args["model_instance_device_id"]))
    torch.cuda.set_device(device)
    torch.set_float32_matmul_precision("high")  # TF32, as the other providers use for FP32
    # From Hopper on PyTorch prefers cuDNN's attention, which stalls to build a graph for every new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def _write_versions(repository: Path, device: Any) -> None:
    versions = {"torch": str(torch.__version__)}
    if device.type == "cuda":
        versions["cuda"] = str(torch.version.cuda)
    draft = repository / f"{VERSIONS_FILE}.{os.getpid()}"  # every instance writes the file
    draft.write_text(json.dumps(versions), encoding="utf-8")
    draft.replace(repository / VERSIONS_FILE)
