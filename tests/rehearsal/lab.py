"""A whole lab on this computer: a simulated vCenter, seven guests, a bare-metal machine, and Docker."""

import json
import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.rehearsal.servers import (
    BASE_IMAGE,
    DockerDaemon,
    Guest,
    build_cuda,
    build_nvml,
    stand_in_commands,
)
from tests.support import tiny
from tests.support.simulator import PASSWORD, Simulator
from tests.support.sshd import free_port, make_key
from vgpubench.spec.files import load_scenario


class Rehearsal(ExitStack):
    """Entering it starts the lab's servers, and leaving it stops them. Commands need its `environment`."""

    def __enter__(self):
        super().__enter__()
        try:
            self._start(Path(self.enter_context(tempfile.TemporaryDirectory(prefix="rehearsal-"))))
        except BaseException:
            self.close()
            raise
        return self

    def _start(self, folder):
        # The image is built on one daemon and must reach the other, which the guests share, over SSH.
        self.builder = self.enter_context(closing(DockerDaemon(folder / "builder")))
        self.docker = self.enter_context(closing(DockerDaemon(folder / "docker")))
        self.builder("import", "--change", "ENV CUDA_VERSION=12.9", str(BASE_IMAGE), "stand-in/tritonserver:embedded")
        self.key, self.port = make_key(folder / "key"), free_port()
        variables = {
            "PATH": f"{stand_in_commands(folder / 'bin')}:/usr/local/bin:/usr/bin:/bin",
            "DOCKER_HOST": self.docker.address,
            "GUEST_NVML": build_nvml(folder),
            "LD_LIBRARY_PATH": build_cuda(folder / "cuda"),
        }
        self._machines = 0
        self._folder = folder
        self._variables = variables
        self.guests = [self.spare_machine() for _ in range(7)]
        self.bare_metal = self.spare_machine()
        addresses = ",".join(guest.address for guest in self.guests)
        self.vcenter = self.enter_context(closing(Simulator("-addresses", addresses, "-guests", folder / "guests")))
        self.weights = tiny.distilbert(folder / "weights", width=192, layers=2)
        self.environment = os.environ | {
            "DOCKER_HOST": self.builder.address,
            "DOCKER_BUILDKIT": "0",
            "VGPUBENCH_VSPHERE_PASSWORD": PASSWORD,
            "VGPUBENCH_CACHE": str(folder / "cache"),
            "VGPUBENCH_DISTURBANCE_LIMIT": "off",  # the guests and the servers all share this computer's cores
            "XDG_STATE_HOME": str(folder / "state"),
        }

    def spare_machine(self):
        """Start one more machine, which no lab file names yet."""
        self._machines += 1
        home = self._folder / f"guests/{self._machines}"
        machine = Guest(home, f"127.0.0.{10 + self._machines}", self.port, self.key, self._variables)
        self.callback(machine.stop)
        return machine

    def write_lab(self, timeout_s=120, **changes):
        """Write `./lab.yaml`. `changes` replace its top-level keys."""
        lab = self.vcenter.lab() | {
            "ssh": {"user": "root", "key_file": str(self.key), "port": self.port, "timeout_s": timeout_s},
            "bare_metal": [{"address": self.bare_metal.address}],
            "container": {"triton_image": "stand-in/tritonserver", "triton_tag": "embedded"},
            "llm": {"cpu_image": "stand-in/tritonserver:embedded"},
            "vm": {"vcpus": 1, "memory_gb": 4},
            "rehearsal": True,
        }
        Path("lab.yaml").write_text(json.dumps(lab | changes, indent=1))

    def write_scenarios(self, names, modes, repeats, **keys):
        """The shipped scenarios, with a small model and the quick ruleset."""
        workloads = [{"model": "distilbert", "weights": str(self.weights), "modes": modes, **keys}]
        self._write_scenarios(names, workloads, repeats)

    def write_llm_scenario(self, name, repeats):
        """A shipped scenario of language models, likewise."""
        model = tiny.llama(Path("tiny-llama").absolute())
        workloads = [{"model": str(model), "input_tokens": 16, "output_tokens": 8, "modes": "offline"}]
        self._write_scenarios([name], workloads, repeats)

    def _write_scenarios(self, names, workloads, repeats):
        Path("scenarios").mkdir(exist_ok=True)
        for name in names:
            scenario = load_scenario(name).resolved() | {"workloads": workloads, "repeats": repeats, "ruleset": "quick"}
            Path(f"scenarios/{name}.yaml").write_text(json.dumps(scenario, indent=1))
