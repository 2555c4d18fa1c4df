"""Stands in for Triton's `onnxruntime` backend, which the embedded server lacks.

It is copied into the embedded server's environment and runs there, in Triton's Python backend.
It reads the same model configuration as NVIDIA's backend does.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

# Triton's interpreter ignores PYTHONPATH. Ours must come ahead of any NumPy that the base Python has.
sys.path.insert(0, os.environ["VGPUBENCH_TRITON_PACKAGES"])

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        parameters = {key: value["string_value"] for key, value in config["parameters"].items()}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(parameters["intra_op_thread_count"])
        options.inter_op_num_threads = 1
        # Threads that spin between requests would take the core from the harness and from Triton.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.x64quantprecision", "1")  # INT8 sums overflow on CPUs without VNNI
        provider, settings = "CPUExecutionProvider", {}
        if args["model_instance_kind"] == "GPU":
            onnxruntime.preload_dlls()
            provider = "CUDAExecutionProvider"
            settings = {"device_id": args["model_instance_device_id"], "cudnn_conv_algo_search": "HEURISTIC"}
        file_name = config.get("default_model_filename") or "model.onnx"
        path = Path(args["model_repository"], args["model_version"], file_name).resolve()
        if path.is_dir():  # as a model with external weights may be
            path /= "model.onnx"
        self._session = onnxruntime.InferenceSession(str(path), options, providers=[(provider, settings)])
        self._session.disable_fallback()
        if self._session.get_providers()[0] != provider:
            raise RuntimeError(f"ONNX Runtime could not load {provider}, and the CPU must not stand in for it")
        self._outputs = [output["name"] for output in config["output"]]

    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            outputs = zip(self._outputs, self._session.run(self._outputs, inputs), strict=True)
            responses.append(triton.InferenceResponse([triton.Tensor(*output) for output in outputs]))
        return responses
