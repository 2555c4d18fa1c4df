"""The playbooks for the driver and what it needs, each in a container with made-up PCI devices under /s."""

import pytest

from tests.rehearsal.servers import build_cuda
from vgpubench.shipped import shipped

MACHINE = r"""
mkdir -p /stand-ins /etc/modprobe.d /s/module; touch /calls
export PATH=/stand-ins:$PATH SYS=/s LD_LIBRARY_PATH=/cuda CUDA_STAND_IN=/cuinit
command_is() { printf '#!/bin/sh\necho "%s $*" >>/calls\n%s\n' "$1" "${2:-}" >/stand-ins/$1; chmod +x /stand-ins/$1; }
for name in apt-get systemctl modprobe sleep; do command_is $name; done
pci() {
    d=/s/bus/pci/devices/$1-$3; mkdir -p $d
    echo $1 >$d/vendor; echo $2 >$d/class; echo $3 >$d/device; echo "${4:-}" >$d/vpd
}
gpu() { pci 0x10de 0x030200 $1; }
loaded() { mkdir /s/module/nvidia; echo $1 >/s/module/nvidia/version; echo $2 >/s/module/nvidia/srcversion; }
play() { sh /playbooks/guest/$1.sh $2 && echo "$2 gives 0" || echo "$2 gives $?"; }
"""
UBUNTU = "echo ID=ubuntu >/etc/os-release\n"
NEW_INSTALLER = "echo 'echo --kernel-module-type; echo installer $* >>/calls' >/d.run; export INSTALLER=/d.run\n"
OLD_INSTALLER = "echo 'echo installer $* >>/calls' >/d.run; export INSTALLER=/d.run\n"
ON_DISK = "command_is modinfo 'if [ $2 = version ]; then echo 570.1; else echo NEW; fi'; command_is rmmod false\n"
FABRIC = """
command_is nvidia-smi 'echo 570.172.08'
command_is systemctl '[ $1 != is-active ] || grep -q "restart nvidia-fabricmanager" /calls'
command_is apt-cache '[ $2 != $OFFERED ] || printf "$2 | %s | here\\n" 570.195.03-1 570.172.08-0ubuntu1'
export OFFERED=nvidia-fabricmanager-570
"""


@pytest.fixture(scope="module")
def run(rehearsal, tmp_path_factory):
    cuda = build_cuda(tmp_path_factory.mktemp("playbooks") / "cuda")
    options = ["--rm", "--network", "none", "-v", f"{shipped('playbooks')}:/playbooks:ro", "-v", f"{cuda}:/cuda:ro"]

    def run(text):
        script = f"exec 2>&1\n{MACHINE}{text}\ncat /calls"
        return rehearsal.builder("run", *options, "stand-in/tritonserver:embedded", "sh", "-c", script).stdout

    return run


@pytest.mark.parametrize(
    ("machine", "installed"),
    [
        (f"{UBUNTU}gpu 0x2901", "nvidia-headless-570-server-open "),
        (f"{UBUNTU}gpu 0x3182", "nvidia-headless-580-server-open "),
        (f"{UBUNTU}gpu 0x1db4; pci 0x10de 0x068000 0x22a3; pci 0x15ad 0x030000 0x2000", "nvidia-headless-570-server "),
        ("gpu 0x1eb8", " nvidia-open-kernel-dkms nvidia-driver "),
        ("gpu 0x2901", "Debian's driver is too old for a Blackwell GPU"),
        (f"{NEW_INSTALLER}gpu 0x20b5", "installer --silent --dkms --kernel-module-type=open\n"),
        (f"{OLD_INSTALLER}gpu 0x20b5", "installer --silent --dkms -m=kernel-open\n"),
        (f"{NEW_INSTALLER}gpu 0x20b5; export KIND=grid", "installer --silent --dkms\n"),
        (f"{NEW_INSTALLER}gpu 0x2bb5; export KIND=grid", "installer --silent --dkms --kernel-module-type=open\n"),
    ],
    ids=["B200", "B300", "V100", "Debian", "Debian, B200", "run file", "old run file", "vGPU", "Blackwell vGPU"],
)
def test_the_kernel_modules_suit_the_gpu(run, machine, installed):
    assert installed in run(f"{machine}\nplay driver apply")


@pytest.mark.parametrize(
    ("loaded", "status"), [("550.1 OLD", 3), ("570.1 CLOSED", 3), ("570.1 NEW", 1)], ids=["older", "closed", "same"]
)
def test_a_reboot_is_asked_for_only_while_another_module_is_loaded(run, loaded, status):
    assert f"apply gives {status}\n" in run(f"{ON_DISK}loaded {loaded}; play driver apply")


def test_a_module_that_does_not_load_is_explained_within_the_lines_that_the_user_sees(run):
    output = run(
        "command_is modprobe 'echo Key was rejected by service >&2; false'\n"
        "command_is dmesg 'seq 9 | sed \"s/^/NVRM: line /\"'\n"
        "mkdir -p /s/firmware/efi/efivars; printf '\\6\\0\\0\\0\\1' >/s/firmware/efi/efivars/SecureBoot-8be4\n"
        f"{OLD_INSTALLER}export KIND=grid; play driver apply"
    )

    said, ended, _ = output.partition("apply gives 1\n")
    shown = "\n".join(said.splitlines()[-8:])
    assert ended
    for cause in ("Key was rejected by service", "NVRM: line 9", "Secure Boot is on", "the host driver's release"):
        assert cause in shown


def test_persistence_mode_is_turned_on_now_and_at_each_boot(run):
    output = run(
        "command_is nvidia-smi 'echo Enabled; grep -q mode=1 /calls || echo Disabled'\n"
        "play persistence check; play persistence apply; play persistence check; cat /etc/systemd/system/vgpubench-*"
    )

    assert output.index("check gives 1\n") < output.index("check gives 0")
    assert "ExecStart=/stand-ins/nvidia-smi --persistence-mode=1" in output
    assert "systemctl enable vgpubench-persistence.service" in output


def test_fabric_manager_of_the_drivers_version_comes_only_with_nvswitches(run):
    output = run(
        f"{FABRIC}gpu 0x2330; pci 0x15b3 0x020700 0x1021; play fabric-manager check\n"
        "pci 0x10de 0x068000 0x22a3; for step in check apply check; do play fabric-manager $step; done"
    )

    assert output.startswith("check gives 0\ncheck gives 1\napply gives 0\ncheck gives 0\n")
    assert " nvidia-fabricmanager-570=570.172.08-0ubuntu1\n" in output
    assert "nvlsm" not in output


def test_switches_behind_an_adapter_also_get_the_subnet_manager(run):
    output = run(f"{FABRIC}OFFERED=nvidia-fabricmanager; pci 0x15b3 0x020700 0x1021 SW_MNG; play fabric-manager apply")

    assert "apply gives 0" in output
    for call in (" nvidia-fabricmanager=570.172.08-0ubuntu1\n", " nvlsm infiniband-diags\n", "modprobe ib_umad"):
        assert call in output


def test_fabric_manager_of_another_version_is_never_installed(run):
    output = run(f"{FABRIC}command_is nvidia-smi 'echo 570.172'; pci 0x10de 0x068000 0x22a3; play fabric-manager apply")

    assert "apt offers no Fabric Manager 570.172 " in output
    assert "apply gives 1\n" in output


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ("echo 802 >/cuinit; export WAIT_S=0", ["check gives 1\n", "the NVSwitches are not ready", "apply gives 1\n"]),
        ("echo 802 >/cuinit; command_is sleep 'rm /cuinit'", ["check gives 1\n", "apply gives 0"]),
        ("echo 100 >/cuinit", ["check gives 1\n", "cuInit gives 100"]),
        ("echo 100 >/cuinit; export MIG=Enabled", ["check gives 0"]),
        ("unset LD_LIBRARY_PATH", ["check gives 1\n", "libcuda.so.1: cannot open"]),
    ],
    ids=["no fabric", "slow fabric", "no device", "MIG with no slice", "no library"],
)
def test_the_last_check_starts_cuda(run, machine, expected):
    smi = "command_is nvidia-smi 'echo GPU 0: H100; echo ${MIG:-Disabled}'"

    output = run(f"{smi}\n{machine}\nplay gpu-check check; play gpu-check apply")

    assert [text for text in expected if text not in output] == []


def test_an_installed_toolkit_gets_its_runtime_with_no_download_or_restart(run):
    output = run(
        "command_is nvidia-ctk; command_is nvidia-container-runtime-hook\n"
        'command_is docker \'grep -q "reload docker" /calls && echo \\"nvidia\\":\'\n'
        "for step in check apply check; do play container-toolkit $step; done"
    )

    assert output.startswith("check gives 1\napply gives 0\ncheck gives 0\n")
    assert "apt-get" not in output
    assert "restart" not in output


def test_docker_is_not_restarted_under_running_containers(run):
    output = run(
        "command_is nvidia-ctk; command_is nvidia-container-runtime-hook\n"
        "command_is docker '[ $1 != ps ] || echo 4f2a'; play container-toolkit apply"
    )

    assert "apply gives 1\n" in output
    assert "\nsystemctl restart" not in output
