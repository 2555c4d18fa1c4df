"""Sharing this computer's cores, the user's cache, and the embedded Triton that local tenants run."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from vgpubench.agent.devices import this_cpu
from vgpubench.cache import cache_root, cached
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.installer import uv
from vgpubench.hosts.this_computer import LocalGpu, usable_cores
from vgpubench.kinds.inference.models.built_in import built_in_model
from vgpubench.platforms.cores import share_cores
from vgpubench.platforms.local.platform import LocalPlatform
from vgpubench.schema.jobs import Device
from vgpubench.spec.files import load_scenario
from vgpubench.spec.lab import Lab


@pytest.mark.parametrize(
    ("physical", "tenants", "shares"),
    [
        ([[0], [1], [2]], 2, [(0,), (1,)]),
        ([[0, 2], [1, 3]], 2, [(0, 2), (1, 3)]),
        ([[0, 2], [1, 3]], 4, [(0,), (2,), (1,), (3,)]),
        ([[0], [1]], 1, [(0, 1)]),
    ],
)
def test_cores_are_shared_equally_and_siblings_stay_together(physical, tenants, shares):
    assert share_cores(physical, tenants) == shares


def test_two_first_uses_at_once_build_once():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / "file").touch()

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda _: (cached("test", "race", build) / "file").exists(), range(2)))

    assert (len(builds), found) == (1, [True, True])


def test_an_interrupted_build_is_started_afresh():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("test", "cut", interrupted)
    folder = cached("test", "cut", lambda folder: (folder / "whole").touch())

    assert [file.name for file in folder.glob("[!.]*")] == ["whole"]


def test_an_entry_whose_interpreter_was_removed_is_kept_until_it_has_been_built_again(tmp_path):
    def entry(interpreter):
        def build(folder):
            (folder / "python").symlink_to((tmp_path / interpreter).resolve(strict=True))

        return cached("test", "environment", build, needs="python") / "python"

    for name in ("old", "new"):
        (tmp_path / name).touch()
    link = entry("old")
    (tmp_path / "old").unlink()

    with pytest.raises(VgpubenchError):
        entry("missing")

    assert link.readlink().name == "old"
    assert entry("new").readlink().name == "new"


def test_uv_tells_where_an_interpreter_is():
    cache_root().mkdir(exist_ok=True)

    assert Path(uv("python", "find", sys.executable).strip()).samefile(sys.executable)


def test_the_python_that_triton_finds_on_the_path_is_its_own(triton):
    found = subprocess.check_output(
        ["python3", "-I", "-c", "import numpy; print(numpy.__file__)"], env=triton.environment
    )

    assert found.decode().startswith(triton.environment["VGPUBENCH_TRITON_PACKAGES"])


def test_the_backend_refuses_to_serve_a_gpu_tenant_on_the_cpu(triton, tiny_resnet, quiet, tmp_path):
    backends = Path(triton.arguments[0].partition("=")[2])
    (tmp_path / "1").symlink_to(built_in_model("resnet50", tiny_resnet, quiet).folder)
    config = {"parameters": {"intra_op_thread_count": {"string_value": "1"}}, "output": []}
    arguments = {
        "model_config": json.dumps(config),
        "model_instance_kind": "GPU",
        "model_instance_device_id": "0",
        "model_repository": str(tmp_path),
        "model_version": "1",
    }

    done = subprocess.run(
        [
            backends.parent / "env/bin/python",
            "-c",
            f"import model; model.TritonPythonModel().initialize({arguments})",
        ],
        env=triton.environment | {"PYTHONPATH": f"{backends / 'onnxruntime'}:{backends / 'python'}"},
        capture_output=True,
        text=True,
    )

    assert "could not load CUDAExecutionProvider" in done.stderr


def test_a_local_tenant_names_its_device_before_it_is_measured(monkeypatch, quiet):
    """Series and tunings are told apart by it."""
    card = Device(kind="gpu", name="L4", uuid="GPU-1", pci_id=0x27B8)
    gpu = LocalGpu(card.uuid, card.name, card.pci_id, False, "0000:17:00.0", "580.1", (8, 9), card)
    monkeypatch.setattr("vgpubench.platforms.local.platform.visible_gpus", lambda: [gpu])
    software = SimpleNamespace(install_locally=lambda: None)

    devices = []
    for name in ("local-gpu", "local-cpu-whole"):
        with LocalPlatform(Lab(), quiet).deploy(load_scenario(name), software) as deployment:
            devices.append(deployment.tenants[0].info.device)

    assert devices == [card, this_cpu()]


def test_tenants_that_take_turns_each_have_all_the_cores(quiet):
    software = SimpleNamespace(install_locally=lambda: None)
    threads = sum(map(len, usable_cores()))

    with LocalPlatform(Lab(), quiet).deploy(load_scenario("local-cpu-time-slice"), software) as deployment:
        assert [(tenant.info.cores, tenant.info.share) for tenant in deployment.tenants] == [(threads, 0.5)] * 2
