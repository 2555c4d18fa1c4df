import math
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vgpubench.kinds.inference.runner.backlog import Backlog
from vgpubench.kinds.inference.runner.passes import PassBacklog

BLOCKS = [[3, 0, 4], [1], [5, 2]]
PASS = list(range(6))
PARTS = st.one_of(st.permutations(PASS), st.just(PASS * 700), st.lists(st.sampled_from(PASS), max_size=7))


def library_of(batch_size):
    """Stands in for a `SharedLibrary`, with no more rows than that has."""
    blocks = []
    for order in BLOCKS:
        rows = np.resize(order, len(order) - math.gcd(len(order), batch_size) + batch_size)
        blocks.append(SimpleNamespace(order=np.array(order), rows=rows))

    def range_at(number, first_row):
        return SimpleNamespace(indices=blocks[number].rows[first_row : first_row + batch_size].tolist())

    return SimpleNamespace(size=len(PASS), batch_size=batch_size, blocks=blocks, range_at=range_at)


def take_all(passes):
    """The response id and the index of each sample that is sent in place."""
    taken = []
    while batch := passes.take(now=0):
        ids, samples = batch
        taken += zip(ids, samples.indices, strict=True)
    return taken


@settings(max_examples=50)
@given(st.lists(st.lists(PARTS, max_size=4), max_size=3), st.integers(1, 12))
def test_every_sample_comes_out_once_with_its_own_id_whatever_the_order_of_a_query(queries, batch_size):
    leftovers = Backlog()
    passes = PassBacklog(library_of(batch_size), leftovers)
    sent = []
    taken = []

    for parts in queries:
        indices = [index for part in parts for index in part]
        ids = [2**63 + len(sent) + place for place in range(len(indices))]
        sent += zip(ids, indices, strict=True)
        passes.add(ids, indices, now=0)
        if batch := passes.take(now=0):
            taken += zip(batch[0], batch[1].indices, strict=True)
        assert len(passes) + len(leftovers) == len(sent) - len(taken)
    taken += take_all(passes)
    taken += zip(*leftovers.take(len(sent), now=0), strict=True)

    assert len(passes) == 0
    assert sorted(taken) == sent


def test_a_long_query_leaves_over_only_its_part_of_a_pass_and_each_blocks_last_batch():
    leftovers = Backlog()
    passes = PassBacklog(library_of(batch_size=8), leftovers)
    indices = PASS * 5001 + [0, 1]
    passes.add(list(range(len(indices))), indices, now=0)

    take_all(passes)

    assert len(leftovers) == 2 + (3 + 1 + 2)


def test_after_filler_is_dropped_half_way_the_next_pass_has_its_own_ids():
    passes = PassBacklog(library_of(batch_size=2), Backlog())
    passes.add([0] * 18, PASS * 3, now=0)
    passes.take(now=0)

    passes.clear()
    passes.add(list(range(10, 22)), PASS * 2, now=0)

    assert sorted(take_all(passes)) == list(zip(range(10, 22), PASS * 2, strict=True))
