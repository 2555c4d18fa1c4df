"""The memory that the harness shares with Triton. Each request in flight has a slot in it, for its tensors."""

import math
import mmap
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import InferenceJob, Tensor
from vgpubench.kinds.inference.runner.library import Array
from vgpubench.kinds.inference.runner.triton import SHARED_MEMORY
from vgpubench.schema.base import Cause

_ALIGNMENT_BYTES = 4096
_CACHED_REQUESTS = 16384
_REGISTRATION_LIMIT_S = 30


@dataclass(frozen=True)
class SlotRequest:
    """An inference request for one slot and one batch shape. It holds no data, so it can be sent again and again."""

    message: bytes
    """The serialized `ModelInferRequest`. Its id is the slot's number."""
    inputs: list[Array]
    """The parts of the slot from which Triton reads."""
    outputs: list[Array]
    """The parts of the slot to which Triton writes."""
    output_shapes: dict[str, list[int]]
    """What Triton's reply must say, by output name. An open output may have any shape."""


class SharedMemorySlots:
    """One shared-memory region with a slot for each request in flight. Every slot has room for the largest batch."""

    def __init__(self, job: InferenceJob, max_length: int, region_name: str, channel: Any) -> None:
        """Create the region, and register it with the Triton at the other end of the gRPC channel."""
        self._signature = job.signature
        self._model_name = job.model_name
        self._region_name = region_name
        self._slot_bytes = 0
        self._input_offsets = [self._reserve(job, tensor, max_length) for tensor in job.signature.inputs]
        self._output_offsets = [self._reserve(job, tensor, max_length) for tensor in job.signature.outputs]
        region_bytes = self._slot_bytes * job.serving.in_flight
        self._region = _share_with_triton(SHARED_MEMORY / region_name, region_bytes, channel)
        self.request = lru_cache(maxsize=_CACHED_REQUESTS)(self._build_request)
        """The request for a slot, a batch size and a sequence length. Cached: building takes longer than sending."""

    def _reserve(self, job: InferenceJob, tensor: Tensor, max_length: int) -> int:
        """Make room in every slot for a tensor. Returns its offset within the slot."""
        largest_shape = (job.serving.batch_size, *tensor.sample_shape(max_length))
        tensor_bytes = math.prod(largest_shape) * np.dtype(tensor.dtype).itemsize
        offset = self._slot_bytes
        self._slot_bytes += math.ceil(tensor_bytes / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        return offset

    def _build_request(self, slot: int, batch_size: int, length: int) -> SlotRequest:
        message = service_pb2.ModelInferRequest(model_name=self._model_name, id=str(slot))
        slot_start = slot * self._slot_bytes

        inputs = []
        for tensor, offset in zip(self._signature.inputs, self._input_offsets, strict=True):
            shape = (batch_size, *tensor.sample_shape(length))
            datatype = "BYTES" if tensor.is_text else np_to_triton_dtype(np.dtype(tensor.dtype))
            entry = message.inputs.add(
                name=tensor.name, datatype=datatype, shape=tensor.triton_shape(batch_size, length)
            )
            inputs.append(self._place(entry, shape, tensor.dtype, slot_start + offset))

        outputs = []
        output_shapes = {}
        for tensor, offset in zip(self._signature.outputs, self._output_offsets, strict=True):
            shape = (batch_size, *tensor.sample_shape(length))
            entry = message.outputs.add(name=tensor.name)
            outputs.append(self._place(entry, shape, tensor.dtype, slot_start + offset))
            output_shapes[tensor.name] = tensor.triton_shape(batch_size, length)
        for tensor in self._signature.open_outputs:
            message.outputs.add(name=tensor.name)
        return SlotRequest(message.SerializeToString(), inputs, outputs, output_shapes)

    def _place(self, entry: Any, shape: tuple[int, ...], dtype: str, offset: int) -> Array:
        """Point a request's input or output at a part of the region. Returns that part as an array."""
        view: Array = np.ndarray(shape, dtype, self._region, offset)
        entry.parameters["shared_memory_region"].string_param = self._region_name
        entry.parameters["shared_memory_offset"].int64_param = offset
        entry.parameters["shared_memory_byte_size"].int64_param = view.nbytes
        return view


def _share_with_triton(path: Path, size_bytes: int, channel: Any) -> mmap.mmap:
    """Create a region in place of any earlier job's. Its file is removed at once, so no crash can leave it behind."""
    triton = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    unregister_all = service_pb2.SystemSharedMemoryUnregisterRequest()
    register = service_pb2.SystemSharedMemoryRegisterRequest(name=path.name, key=f"/{path.name}", byte_size=size_bytes)

    descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    try:
        try:
            os.posix_fallocate(descriptor, 0, size_bytes)  # a full /dev/shm fails here, not with SIGBUS later
        except OSError as error:
            no_room = f"out of memory: no room for {size_bytes // 2**20} MiB in {path.parent}"
            raise JobFailed(no_room, Cause.OUT_OF_MEMORY) from error
        triton.SystemSharedMemoryUnregister(unregister_all, timeout=_REGISTRATION_LIMIT_S)
        triton.SystemSharedMemoryRegister(register, timeout=_REGISTRATION_LIMIT_S)
        return mmap.mmap(descriptor, size_bytes)
    finally:
        path.unlink()
        os.close(descriptor)
