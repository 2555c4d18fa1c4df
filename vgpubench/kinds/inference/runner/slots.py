"""A ring of shared-memory slots, and the requests that point Triton at them."""

import math
import mmap
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import SEQUENCE, InferenceJob, Tensor
from vgpubench.kinds.inference.runner.library import Array
from vgpubench.kinds.inference.runner.repository import MODEL_NAME
from vgpubench.kinds.inference.runner.triton import SHARED_MEMORY

_ALIGNMENT = 4096


@dataclass(frozen=True)
class Frame:
    """One slot, laid out for one batch shape."""

    request: bytes
    inputs: list[Array]
    outputs: list[Array]
    output_shapes: dict[str, list[int]]


class Slots:
    def __init__(self, job: InferenceJob, max_length: int, name: str, stub: Any) -> None:
        self._signature = job.signature
        self._name = name
        self._offsets = [0]
        for tensor in (*job.signature.inputs, *job.signature.outputs):
            size = math.prod(_shape(tensor, job.serving.batch_size, max_length))
            size *= np.dtype(tensor.dtype).itemsize
            self._offsets.append(self._offsets[-1] + -(-size // _ALIGNMENT) * _ALIGNMENT)
        self._memory = _register(SHARED_MEMORY / name, self._offsets[-1] * job.serving.in_flight, stub)
        self.frame = lru_cache(maxsize=16384)(self._frame)

    def _frame(self, slot: int, count: int, length: int) -> Frame:
        request = service_pb2.ModelInferRequest(model_name=MODEL_NAME, id=str(slot))
        inputs = len(self._signature.inputs)
        views: list[Array] = []
        for position, tensor in enumerate((*self._signature.inputs, *self._signature.outputs)):
            offset = slot * self._offsets[-1] + self._offsets[position]
            view: Array = np.ndarray(_shape(tensor, count, length), tensor.dtype, self._memory, offset)
            views.append(view)
            if position < inputs:
                datatype = np_to_triton_dtype(view.dtype)
                entry = request.inputs.add(name=tensor.name, datatype=datatype, shape=view.shape)
            else:
                entry = request.outputs.add(name=tensor.name)
            entry.parameters["shared_memory_region"].string_param = self._name
            entry.parameters["shared_memory_offset"].int64_param = offset
            entry.parameters["shared_memory_byte_size"].int64_param = view.nbytes
        shapes = {t.name: list(_shape(t, count, length)) for t in self._signature.outputs}
        return Frame(request.SerializeToString(), views[:inputs], views[inputs:], shapes)


def _shape(tensor: Tensor, count: int, length: int) -> tuple[int, ...]:
    return (count, *(length if size == SEQUENCE else size for size in tensor.shape))


def _register(path: Path, size: int, stub: Any) -> mmap.mmap:
    """Share memory with Triton. Its name is removed at once, so that no crash can leave it behind."""
    descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    try:
        try:
            os.posix_fallocate(descriptor, 0, size)  # a full /dev/shm fails here, not with SIGBUS later
        except OSError as error:
            raise JobFailed(f"out of memory: no room for {size >> 20} MiB in {path.parent}") from error
        stub.SystemSharedMemoryUnregister(service_pb2.SystemSharedMemoryUnregisterRequest(), timeout=30)
        stub.SystemSharedMemoryRegister(
            service_pb2.SystemSharedMemoryRegisterRequest(name=path.name, key=f"/{path.name}", byte_size=size),
            timeout=30,
        )
        return mmap.mmap(descriptor, size)
    finally:
        path.unlink()
        os.close(descriptor)
