"""Real sshd and Docker daemons on loopback, each with a folder of its own."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.product import ROOT, wait_for
from tests.support.sshd import Sshd

HERE = Path(__file__).parent
BASE_IMAGE = ROOT / ".tools/rehearsal-base.tar"
_STAND_INS = ("docker", "date", "dpkg-query", "apt-get", "systemctl", "install", "lscpu")
_STAND_INS += ("nvidia-smi", "nvidia-gridd", "nvidia-ctk", "nvidia-container-runtime-hook")


def build_nvml(folder, *flags):
    """Compile the stand-in for NVML into `folder`, and return the library's path."""
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-w", *flags, "-o", library, HERE / "nvml.c"], check=True)
    return library


def build_cuda(folder):
    """Make `folder`, for `LD_LIBRARY_PATH`, with the stand-in for CUDA's driver library in it."""
    folder.mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", HERE / "cuda.c"], check=True)
    return folder


def stand_in_commands(folder):
    """Make `folder`, for a guest's `PATH`, with stand-ins for NVIDIA's tools and for those that change a machine."""
    folder.mkdir()
    for name in _STAND_INS:
        (folder / name).symlink_to(HERE / "guest-command.sh")
    return folder


class Guest(Sshd):
    """A lab machine. The files in its folder `gpu` steer the stand-ins for NVIDIA's tools."""

    def __init__(self, home, address, port, key, environment=None):
        self.gpu = home / "gpu"
        self.gpu.mkdir(parents=True)
        super().__init__(home, address, port, key, {"GUEST_GPU": self.gpu, **(environment or {})})

    def confine_to(self, core):
        """Make this core the only one that the guest lists, and the one on which its commands run."""
        (self.gpu / "lscpu").write_text(f"{core},0,0\n")
        self._server.cpu_affinity([core])

    def shift_clock(self, seconds):
        """Make the guest and its containers read a time that is this far off."""
        compiler = ["cc", "-shared", "-fPIC", f"-DOFFSET={seconds}", "-o", self.gpu / "clock.so", HERE / "clock.c"]
        subprocess.run(compiler, check=True)
        (self.gpu / "clock").write_text(str(seconds))


class DockerDaemon:
    """A private `dockerd`. Calling it runs `docker` against it."""

    @staticmethod
    def obstacle():
        """Why none can run here, or None if one can."""
        if os.geteuid() != 0:
            return "a private Docker daemon needs root"
        if not shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin"):
            return "dockerd is not installed"
        if not BASE_IMAGE.exists():
            return "the base image is not built; `make test` builds it"
        return None

    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self.address = f"unix://{folder}/docker.sock"
        settings = {"deprecated-key-path": f"{folder}/key.json", "runtimes": {"nvidia": {"path": "runc"}}}
        (folder / "daemon.json").write_text(json.dumps(settings))
        command = ["dockerd", "--config-file", folder / "daemon.json", "--data-root", folder / "data"]
        command += ["--exec-root", folder / "exec", "--pidfile", folder / "pid", "-H", self.address]
        command += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        with (folder / "log").open("w") as log:
            path = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
            self._daemon = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | path)
        wait_for(lambda: self._daemon.poll() is not None or self("version", check=False).returncode == 0, 60)
        if self._daemon.poll() is not None:
            raise OSError(f"dockerd cannot start here: {(folder / 'log').read_text()[-300:]}")

    def __call__(self, *arguments, check=True, **options):
        done = subprocess.run(["docker", "-H", self.address, *arguments], capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def containers(self, *options):
        return self("ps", "--format", "{{.Names}}", *options).stdout.split()

    def close(self):
        if self._daemon.poll() is None:
            names = self.containers("--all")
            if names:
                self("rm", "--force", *names, check=False)
            self._daemon.terminate()
            self._daemon.wait(60)
        subprocess.run(
            ["umount", "--lazy", self._folder / "exec/netns/default", self._folder / "data"], capture_output=True
        )
