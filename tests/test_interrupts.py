import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from vgpubench.interrupts import cut_off_at


@pytest.fixture(autouse=True)
def usual_handler():
    """A shell's background job, such as a CI run, starts with Ctrl-C ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def test_a_deadline_ends_a_wait_in_the_operating_system_and_the_program_goes_on():
    with cut_off_at(time.monotonic() + 0.05) as was_cut_off:
        subprocess.run(["sleep", "600"], check=True)

    assert was_cut_off.is_set()


def test_ctrl_c_before_the_deadline_is_still_an_interrupt():
    with pytest.raises(KeyboardInterrupt), cut_off_at(time.monotonic() + 600):
        signal.raise_signal(signal.SIGINT)


def test_a_deadline_on_another_thread_leaves_the_main_one_alone():
    def overrun():
        with cut_off_at(time.monotonic()) as was_cut_off:
            time.sleep(0.05)
        return was_cut_off.is_set()

    with ThreadPoolExecutor() as threads:
        assert not threads.submit(overrun).result()
