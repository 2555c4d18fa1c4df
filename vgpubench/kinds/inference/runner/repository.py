"""Writes the model repository that Triton starts from."""

import shutil
import tarfile
from pathlib import Path

from vgpubench.kinds.inference.runner.job import REPOSITORY_ARCHIVE, InferenceJob

CONFIG_FILE = "config.pbtxt"

_PYTORCH_BACKEND = Path(__file__).parent / "pytorch/model.py"


def write_repository(repository: Path, job: InferenceJob) -> None:
    """Replace the repository with one that links to the job's model."""
    shutil.rmtree(repository, ignore_errors=True)
    if job.provider == "repository":
        _write_users_repository(repository, job)
        return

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


def _write_users_repository(repository: Path, job: InferenceJob) -> None:
    """Unpack the models. Their files are copies, because a backend may write beside them."""
    with tarfile.open(Path(job.model_folder, REPOSITORY_ARCHIVE)) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has it from 3.11.4 on
        archive.extractall(repository)
    for name, config in {job.model_name: job.triton_config, **job.called_configs}.items():
        model = repository / name
        has_version = any(path.name.isdigit() for path in model.glob("*"))
        if not has_version:  # an ensemble has no files, and Triton still wants the folder
            (model / "1").mkdir(parents=True)
        (model / CONFIG_FILE).write_text(config, encoding="utf-8")
