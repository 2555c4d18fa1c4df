"""Playbooks run in a container, so that they cannot change this machine. Its package tools are stand-ins."""

import re

import pytest

from vgpubench.shipped import shipped

TOOLS = r"""
mkdir -p /tools /etc/modprobe.d /usr/share/keyrings; PATH=/tools:$PATH
tool() { printf '#!/bin/sh\necho "%s $*" >>/calls\n%s\n' "$1" "${2:-}" >"/tools/$1"; chmod +x "/tools/$1"; }
touch /calls; tool apt-get; tool systemctl; tool modprobe; tool reboot; tool shutdown
converges() { ! sh "/playbooks/$1.sh" check && sh "/playbooks/$1.sh" apply && sh "/playbooks/$1.sh" check; }
"""


def restarts_the_machine(output):
    _, calls = re.split(r"status \d+\n", output)
    return "reboot" in calls or "shutdown" in calls


@pytest.fixture
def shell(rehearsal):
    """Call it with a script. It returns what the script printed, its exit status, and the calls to the stand-ins."""

    def run(text):
        options = ["--rm", "--network", "none", "-v", f"{shipped('playbooks')}:/playbooks:ro"]
        script = f"exec 2>&1\n{TOOLS}{text}\necho status $?; cat /calls"
        return rehearsal.builder("run", *options, "stand-in/tritonserver:embedded", "sh", "-c", script).stdout

    return run


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        (
            "tool dpkg-query 'grep -q \"install build-essential cmake curl\" /calls && echo install ok installed'\n"
            "converges guest/packages",
            "",
        ),
        (
            "tool docker; tool dockerd; export https_proxy=http://u:p%40@proxy:3128\n"
            "converges guest/docker && cat /etc/systemd/system/docker.service.d/*",
            '"HTTPS_PROXY=http://u:p%%40@proxy:3128" "NO_PROXY="\n',
        ),
        (
            "echo 'cp /tools/modprobe /tools/nvidia-smi; cp /tools/modprobe /tools/nvidia-gridd' >'/a b.run'\n"
            "export KIND=grid INSTALLER='/a b.run'; converges guest/driver",
            "",
        ),
        (
            "tool curl 'touch $6'; tool docker 'grep -q \"runtime configure\" /calls && echo \\\"nvidia\\\":'\n"
            "tool apt-get 'for t in ctk container-runtime-hook; do cp /tools/modprobe /tools/nvidia-$t; done'\n"
            "converges guest/container-toolkit",
            "",
        ),
        (
            "tool nvidia-smi 'grep -q gridd /calls && echo \"License Status  : Licensed (Expiry: 2030)\"'\n"
            "echo secret >/t; export TOKEN=/t; converges guest/license && sh /playbooks/guest/license.sh apply &&\n"
            "stat -c %a /etc/nvidia/ClientConfigToken/* && cat /etc/nvidia/gridd.conf",
            "744\nFeatureType=1\n",
        ),
        (
            "tool dpkg-query 'echo install ok installed'; export SYS=/s ADDRESS=192.0.2.1/24\n"
            "tool modprobe 'mkdir -p /s/module/nvidia_peermem'; tool ip 'grep -o \" 192.0.2.1/24 \" /calls || true'\n"
            "a=/s/class/infiniband/mlx5_0; mkdir -p $a/device/net/ens9 $a/ports/1\n"
            "echo 4: ACTIVE >$a/ports/1/state\n"
            "converges guest/rdma",
            "",
        ),
    ],
    ids=["packages", "docker", "driver", "container-toolkit", "license", "rdma"],
)
def test_a_playbook_converges_without_a_reboot(shell, text, printed):
    output = shell(text)

    assert f"{printed}status 0\n" in output
    assert not restarts_the_machine(output)


@pytest.mark.parametrize(
    ("text", "reason", "status"),
    [
        ("export KIND=grid; converges guest/driver", "Set drivers.grid_installer", 1),
        (
            "tool nvidia-smi 'echo \"License Status  : Unlicensed (Unrestricted)\"'; WAIT_S=0 converges guest/license",
            "got no licence",
            1,
        ),
        ("SYS=/none converges guest/rdma", "There is no RDMA adapter", 1),
        ("converges guest/gpu-check", "lists no GPU", 1),
        ("tool nvidia-smi 'echo GPU 0; echo GPU 1'; export MIG=on; converges esxi/mig", "Say which GPU", 2),
        ("tool esxcli 'echo Disabled'; converges esxi/driver", "maintenance mode first", 1),
    ],
    ids=["driver", "license", "rdma", "gpu-check", "esxi/mig", "esxi/driver"],
)
def test_a_playbook_that_cannot_converge_fails_with_the_reason(shell, text, reason, status):
    output = shell(text)

    assert reason in output
    assert f"status {status}\n" in output
    assert not restarts_the_machine(output)
