from pathlib import Path

import pytest

from vgpubench.hosts.workspace import title_of


@pytest.mark.parametrize(
    ("source", "title"),
    [
        ("models/resnet50-f2db1f53020d9d15-2", "resnet50"),
        ("samples/cd9f043b5de806d0", "the samples"),
        ("drivers/NVIDIA-Linux-x86_64-550.90.07-grid.run", "NVIDIA-Linux-x86_64-550.90.07-grid.run"),
    ],
)
def test_progress_names_what_is_copied_without_its_cache_key(source, title):
    assert title_of(Path(source)) == title
