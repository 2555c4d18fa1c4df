"""Each request in flight has a slot in shared memory, for its outputs and for the inputs that are gathered."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tritonclient.grpc import service_pb2

from vgpubench.kinds.inference.runner.job import InferenceJob
from vgpubench.kinds.inference.runner.library import Array
from vgpubench.kinds.inference.runner.shared_memory import Region, RegionPlan

_CACHED_REQUESTS = 16384


@dataclass(frozen=True)
class SlotRequest:
    """An inference request for one slot and one batch shape. It holds no data, so it can be sent again and again."""

    message: bytes
    """The serialized `ModelInferRequest`. Its id is the slot's number."""
    message_without_inputs: bytes
    """For inputs that lie elsewhere. Protobuf reads two serialized messages, one after the other, as one."""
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
        serving = job.serving
        plan = RegionPlan()
        self._input_offsets = []
        self._output_offsets = []
        for _ in range(serving.in_flight):
            self._input_offsets.append(plan.reserve(job.signature.inputs, serving.batch_size, max_length))
            self._output_offsets.append(plan.reserve(job.signature.outputs, serving.batch_size, max_length))
        self.size_bytes = plan.size_bytes
        contents = f"requests (batch_size {serving.batch_size}, in_flight {serving.in_flight})"
        self._region = Region(region_name, plan.size_bytes, contents, channel)
        self.request = lru_cache(maxsize=_CACHED_REQUESTS)(self._build_request)
        """The request for a slot, a batch size and a sequence length. Cached: building takes longer than sending."""

    def _build_request(self, slot: int, batch_size: int, length: int) -> SlotRequest:
        signature = self._signature
        input_offsets = self._input_offsets[slot]
        output_offsets = self._output_offsets[slot]
        inputs = self._region.arrays(signature.inputs, input_offsets, batch_size, length)
        outputs = self._region.arrays(signature.outputs, output_offsets, batch_size, length)

        message = service_pb2.ModelInferRequest(model_name=self._model_name, id=str(slot))
        output_shapes = {}
        for tensor, offset, output in zip(signature.outputs, output_offsets, outputs, strict=True):
            self._region.point(message.outputs.add(name=tensor.name), offset, output.nbytes)
            output_shapes[tensor.name] = tensor.triton_shape(batch_size, length)
        for tensor in signature.open_outputs:
            message.outputs.add(name=tensor.name)

        without_inputs = message.SerializeToString()
        inputs_message = self._region.inputs_message(signature.inputs, input_offsets, batch_size, length)
        return SlotRequest(without_inputs + inputs_message, without_inputs, inputs, outputs, output_shapes)
