import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vgpubench.kinds.inference.runner.backlog import LENGTH_STEP, Backlog, BacklogByLength

LENGTHS = np.array([384, 40, 41, 200, 42, 205, 1, 32, 33], np.int32)


@given(
    st.lists(st.lists(st.integers(0, len(LENGTHS) - 1), min_size=1, max_size=150), max_size=6),
    st.integers(1, 40),
    st.booleans(),
)
def test_every_sample_comes_out_once_with_its_own_id(arrivals, limit, grouped):
    backlog = BacklogByLength(LENGTHS, age_limit_s=2) if grouped else Backlog()
    sent, taken = [], []

    def take(now):
        ids, indices = backlog.take(limit, now)
        assert 0 < len(ids) <= limit
        assert not grouped or np.ptp(LENGTHS[list(indices)]) < LENGTH_STEP
        taken.extend(zip(ids, indices, strict=True))

    for now, indices in enumerate(arrivals):
        ids = [2**40 + len(sent) + i for i in range(len(indices))]
        sent += zip(ids, indices, strict=True)
        backlog.add(ids, indices, now)
        take(now)
    while backlog:
        take(99)

    assert sorted(taken) == sent


def test_the_fullest_group_goes_first_until_a_sample_is_too_old():
    for now, expected in [(0.5, [1, 2, 4]), (1.5, [0])]:
        backlog = BacklogByLength(LENGTHS, age_limit_s=1)
        backlog.add([10], [0], now=0)
        backlog.add([11, 12, 13], [4, 1, 2], now=0.4)

        assert list(backlog.take(8, now)[1]) == expected
