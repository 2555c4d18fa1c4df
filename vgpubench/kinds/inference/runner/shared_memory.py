"""The memory that the harness shares with Triton, and how a request points into it."""

import math
import mmap
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

from vgpubench.agent.errors import JobFailed
from vgpubench.kinds.inference.runner.job import Tensor
from vgpubench.kinds.inference.runner.library import Array
from vgpubench.kinds.inference.runner.triton import SHARED_MEMORY
from vgpubench.schema.base import Cause

_ALIGNMENT_BYTES = 256
"""That of CUDA's allocations, and a multiple of any CPU's cache line."""
_REGISTRATION_LIMIT_S = 30


def tensor_bytes(tensor: Tensor, batch_size: int, length: int) -> int:
    """The size of a batch whose sequences have this length."""
    return batch_size * math.prod(tensor.sample_shape(length)) * np.dtype(tensor.dtype).itemsize


def shared_memory_bytes() -> int:
    """The size of this tenant's `/dev/shm`, used or not."""
    usage = os.statvfs(SHARED_MEMORY)
    if usage.f_blocks == 0:  # it was mounted without a limit
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return usage.f_blocks * usage.f_frsize


def unregister_regions(channel: Any) -> None:
    """Have Triton let go of an earlier job's regions, which frees their memory."""
    triton = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    triton.SystemSharedMemoryUnregister(
        service_pb2.SystemSharedMemoryUnregisterRequest(), timeout=_REGISTRATION_LIMIT_S
    )


class RegionPlan:
    """Lays tensors out, one after another, for a region that is yet to be made."""

    def __init__(self) -> None:
        self.size_bytes = 0

    def reserve(self, tensors: Sequence[Tensor], batch_size: int, length: int) -> list[int]:
        """Make room for a batch of each tensor. Returns their offsets."""
        offsets = []
        for tensor in tensors:
            offsets.append(self.size_bytes)
            needed_bytes = tensor_bytes(tensor, batch_size, length)
            self.size_bytes += math.ceil(needed_bytes / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
        return offsets


class Region:
    """A region that Triton has registered. Its file is removed at once, so no crash can leave it behind."""

    def __init__(self, name: str, size_bytes: int, contents: str, channel: Any) -> None:
        """Triton is at the other end of the gRPC channel. `contents` says, for an error, what the region is for."""
        self._name = name
        triton = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        register = service_pb2.SystemSharedMemoryRegisterRequest(name=name, key=f"/{name}", byte_size=size_bytes)

        path = SHARED_MEMORY / name
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        try:
            try:
                os.posix_fallocate(descriptor, 0, size_bytes)  # a full /dev/shm fails here, not with SIGBUS later
            except OSError as error:
                raise JobFailed(_no_room(size_bytes, contents), Cause.OUT_OF_MEMORY) from error
            triton.SystemSharedMemoryRegister(register, timeout=_REGISTRATION_LIMIT_S)
            self._memory = mmap.mmap(descriptor, size_bytes)
        finally:
            path.unlink()
            os.close(descriptor)

    def arrays(self, tensors: Sequence[Tensor], offsets: Sequence[int], batch_size: int, length: int) -> list[Array]:
        """The batch of each tensor that begins at its offset."""
        arrays: list[Array] = []
        for tensor, offset in zip(tensors, offsets, strict=True):
            shape = (batch_size, *tensor.sample_shape(length))
            arrays.append(np.ndarray(shape, tensor.dtype, self._memory, offset))
        return arrays

    def inputs_message(self, tensors: Sequence[Tensor], offsets: Sequence[int], batch_size: int, length: int) -> bytes:
        """The part of a serialized `ModelInferRequest` that has Triton read a batch of inputs at these offsets."""
        message = service_pb2.ModelInferRequest()
        for tensor, offset in zip(tensors, offsets, strict=True):
            datatype = "BYTES" if tensor.is_text else np_to_triton_dtype(np.dtype(tensor.dtype))
            shape = tensor.triton_shape(batch_size, length)
            entry = message.inputs.add(name=tensor.name, datatype=datatype, shape=shape)
            self.point(entry, offset, tensor_bytes(tensor, batch_size, length))
        serialized: bytes = message.SerializeToString()
        return serialized

    def point(self, entry: Any, offset: int, size_bytes: int) -> None:
        """Point a request's input or output at a part of the region."""
        entry.parameters["shared_memory_region"].string_param = self._name
        entry.parameters["shared_memory_offset"].int64_param = offset
        entry.parameters["shared_memory_byte_size"].int64_param = size_bytes


def _no_room(size_bytes: int, contents: str) -> str:
    usage = os.statvfs(SHARED_MEMORY)
    free_mib = usage.f_bavail * usage.f_frsize // 2**20
    return (
        f"out of memory: no room for {math.ceil(size_bytes / 2**20):,} MiB of {contents} in {SHARED_MEMORY}, "
        f"where {free_mib:,} of {shared_memory_bytes() // 2**20:,} MiB are free"
    )
