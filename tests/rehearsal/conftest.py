import functools

import pytest

from tests.rehearsal.lab import Rehearsal
from tests.rehearsal.servers import DockerDaemon
from tests.support.product import vgpubench


@pytest.fixture(scope="package")
def rehearsal():
    if reason := DockerDaemon.obstacle():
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
    rehearsal.write_lab()
    return rehearsal
