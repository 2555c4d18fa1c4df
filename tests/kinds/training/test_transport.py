import pytest

from vgpubench.kinds.training.judging import transport_check
from vgpubench.kinds.training.nccl_logs import transports


@pytest.mark.parametrize(
    ("vias", "gpudirect", "outcome"),
    [
        (["NET/IB/3/GDRDMA", "P2P/CUMEM"], True, "pass"),
        (["NET/IBext_v8/0(1)/GDRDMA/Shared"], True, "pass"),
        (["NET/IB/0/GDRDMA", "NET/IB/1"], True, "fail"),
        (["NET/Socket/0"], True, "fail"),
        (["SHM/direct/direct"], True, "fail"),
        ([], True, "fail"),
        (["NET/IB/0"], False, "pass"),
        (["NET/IB/0/GDRDMA"], False, "fail"),
        ([], None, "unverified"),
    ],
)
def test_a_run_that_asked_for_gpudirect_and_fell_back_does_not_count(vias, gpudirect, outcome):
    log = "h:1:2 [0] NCCL INFO Channel 00/02 : 0 1\n"
    log += "".join(f"h:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via {via}\n" for via in vias)

    assert transport_check(transports(log), gpudirect).outcome == outcome
