import functools

import pytest

from tests.rehearsal.lab import Rehearsal
from tests.rehearsal.servers import DockerDaemon
from tests.support.product import vgpubench


@pytest.fixture(scope="package")
def rehearsal():
    """The lab of stand-ins, which all these tests share. Its `vgpubench` runs the command against it."""
    reason = DockerDaemon.obstacle()
    if reason:
        pytest.skip(reason)
    try:
        lab = Rehearsal().__enter__()
    except OSError as error:
        pytest.skip(str(error))
    lab.vgpubench = functools.partial(vgpubench, variables=lab.environment)
    yield lab
    lab.close()


@pytest.fixture
def lab(rehearsal):
    """The same, with a `lab.yaml` for it in the test's folder."""
    rehearsal.write_lab()
    return rehearsal
