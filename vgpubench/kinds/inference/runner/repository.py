"""Writes the model repository that Triton starts from."""

import shutil
from pathlib import Path

from vgpubench.kinds.inference.runner.job import InferenceJob

CONFIG_FILE = "config.pbtxt"

_PYTORCH_BACKEND = Path(__file__).parent / "pytorch/model.py"


def write_repository(repository: Path, job: InferenceJob) -> None:
    """Replace the repository with one that links to the job's model."""
    shutil.rmtree(repository, ignore_errors=True)
    model = repository / job.model_name
    model.mkdir(parents=True)
    (model / CONFIG_FILE).write_text(job.triton_config, encoding="utf-8")

    version_folder = model / "1"
    if job.provider == "pytorch":
        version_folder.mkdir()
        shutil.copy(_PYTORCH_BACKEND, version_folder)
        for file in Path(job.model_folder).iterdir():
            (version_folder / file.name).symlink_to(file)
    elif job.provider == "tensorrt-plan":
        assert job.engine is not None, "a plan's job says how to build it"
        version_folder.symlink_to(job.engine.folder)
    else:
        version_folder.symlink_to(job.model_folder)
