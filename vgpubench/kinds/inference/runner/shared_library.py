"""A copy of the sample library in shared memory, from which Triton reads Offline's samples in place.

An Offline query goes through the whole library again and again, and its samples may be answered in any order. So the
copy is made once, before the warm-up, in the order in which every pass is then sent. A request points at a range of it.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from vgpubench.kinds.inference.runner.job import GATHERED, IN_PLACE, InferenceJob
from vgpubench.kinds.inference.runner.library import Array, SampleLibrary
from vgpubench.kinds.inference.runner.shared_memory import Region, RegionPlan, shared_memory_bytes, tensor_bytes
from vgpubench.kinds.inference.runner.triton import SHARED_MEMORY
from vgpubench.schema.base import Check


@dataclass(frozen=True)
class SampleRange:
    """A full batch of samples that lie side by side in shared memory."""

    indices: Array
    """Their indices in the library."""
    length: int
    """The length to which their sequences are padded."""
    inputs_message: bytes
    """The part of a serialized request that points at them."""


@dataclass(frozen=True)
class Block:
    """The library's samples of one shape: for sequences, those of one padded length."""

    order: Array
    """Their indices, in the order in which each pass sends them."""
    rows: Array
    """The indices of the rows in memory. They go on into the next pass, so that a batch can span two or more."""
    length: int
    offsets: list[int]
    """Where each of the model's inputs begins in the region."""


class LibraryLayout:
    """Where each sample of a library will lie in shared memory.

    A batch never leaves its block. So it is padded no more at a large batch size than at a small one, which would
    count against the largest tenants.
    """

    def __init__(self, job: InferenceJob, library: SampleLibrary) -> None:
        batch_size = job.serving.batch_size
        shuffled = np.random.default_rng(job.loadgen.seeds.library).permutation(library.size)
        padded_lengths = library.padded_lengths()[shuffled]
        plan = RegionPlan()
        self.blocks: list[Block] = []
        for length in np.unique(padded_lengths).tolist():
            order = shuffled[padded_lengths == length]
            last_batch_start = len(order) - math.gcd(len(order), batch_size)
            rows = np.resize(order, last_batch_start + batch_size)
            offsets = plan.reserve(job.signature.inputs, len(rows), length)
            self.blocks.append(Block(order, rows, length, offsets))
        self.size_bytes = plan.size_bytes


class SharedLibrary:
    """The samples of a library, in a region that Triton has registered."""

    def __init__(
        self, job: InferenceJob, library: SampleLibrary, layout: LibraryLayout, region_name: str, channel: Any
    ) -> None:
        self.size = library.size
        self.batch_size = job.serving.batch_size
        self.blocks = layout.blocks
        self._tensors = job.signature.inputs
        self._region = Region(region_name, layout.size_bytes, "samples", channel)
        for block in self.blocks:
            arrays = self._region.arrays(self._tensors, block.offsets, len(block.rows), block.length)
            library.copy_batch(block.rows, into=arrays)
        self.range_at = cache(self._build_range)
        """The batch that begins at a row of a block. Cached: building takes longer than sending."""

    def _build_range(self, block_number: int, first_row: int) -> SampleRange:
        block = self.blocks[block_number]
        offsets = []
        for tensor, block_offset in zip(self._tensors, block.offsets, strict=True):
            offsets.append(block_offset + tensor_bytes(tensor, first_row, block.length))
        message = self._region.inputs_message(self._tensors, offsets, self.batch_size, block.length)
        return SampleRange(block.rows[first_row : first_row + self.batch_size], block.length, message)


def share_library(
    job: InferenceJob, library: SampleLibrary, slots_bytes: int, region_name: str, channel: Any
) -> tuple[SharedLibrary | None, Check]:
    """Share an Offline job's library with Triton, if it fits beside the slots. The check says whether, and why not.

    The choice goes by the size of `/dev/shm` and not by what is free there, so the jobs of a series all make the same.
    """
    if job.shm_share == 0:
        return None, _gathered("this job does not use its samples in place")

    layout = LibraryLayout(job, library)
    library_mib = layout.size_bytes / 2**20
    needed_mib = library_mib + slots_bytes / 2**20
    allowed_mib = job.shm_share * shared_memory_bytes() / 2**20
    if needed_mib > allowed_mib:
        reason = (
            f"in place, they and the requests need {needed_mib:,.1f} MiB, "
            f"and this tenant may take {allowed_mib:,.1f} MiB of {SHARED_MEMORY}"
        )
        return None, _gathered(reason)

    shared = SharedLibrary(job, library, layout, region_name, channel)
    detail = f"Triton read whole passes over the samples in place, from {library_mib:,.1f} MiB of {SHARED_MEMORY}"
    return shared, Check(name=IN_PLACE, outcome="pass", detail=detail)


def _gathered(reason: str) -> Check:
    return Check(name=GATHERED, outcome="pass", detail=f"the samples were copied into each request: {reason}")
