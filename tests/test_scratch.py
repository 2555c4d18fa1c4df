"""A dead run's temporary files are removed by the next run, and nobody else's are."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from vgpubench import scratch
from vgpubench.scratch import scratch_folder

HOLD_A_FOLDER = """
import sys, tempfile
from vgpubench.scratch import ScratchFolder
tempfile.tempdir = sys.argv[1]
held = ScratchFolder()
print(held.path, flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def own_places(tmp_path, monkeypatch):
    for name in ("tmp", "shm"):
        Path(name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(scratch, "_SHARED_MEMORY", tmp_path / "shm")


@contextmanager
def other_run():
    """A process with a folder and some shared memory, which is killed when the block ends."""
    command = [sys.executable, "-c", HOLD_A_FOLDER, tempfile.gettempdir()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        folder = Path(process.stdout.readline().strip())
        region = Path("shm", f"{folder.name}-backend")
        region.touch()
        yield folder, region
        process.kill()


def test_another_runs_files_stay_while_it_lives_and_go_once_it_was_killed():
    with other_run() as files, scratch_folder():
        assert all(file.exists() for file in files)
    assert all(file.exists() for file in files)

    with scratch_folder():
        assert not any(file.exists() for file in files)
    assert list(Path("tmp").iterdir()) == []


def test_a_second_folder_leaves_this_processs_first_alone():
    with scratch_folder() as first, scratch_folder():
        assert first.exists()


def test_what_cannot_be_shown_to_be_a_dead_runs_is_left():
    of_an_old_release = Path("tmp/vgpubench-0123456789ab")
    a_users_copy = Path("tmp/vgpubench-kept")
    link = Path("tmp/vgpubench-ba9876543210")
    of_an_old_release.mkdir()
    a_users_copy.mkdir()
    (a_users_copy / ".locked-while-in-use").touch()
    link.symlink_to(a_users_copy.absolute())

    with scratch_folder():
        pass

    assert set(Path("tmp").iterdir()) == {of_an_old_release, a_users_copy, link}
    assert len(list(a_users_copy.iterdir())) == 1
