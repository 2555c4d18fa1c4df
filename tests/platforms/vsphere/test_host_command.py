"""`vgpubench host`, against VMware's simulator and a real sshd. `esxcli` and `nvidia-smi` are stand-ins."""

import getpass
import json
import os
import subprocess
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.support.product import vgpubench, wait_for
from tests.support.sshd import Sshd, free_port, make_key, prepare_ssh_client
from vgpubench.platforms.vsphere import esxi

AI_ENTERPRISE = "NVD-AIE_ESXi_8.0.0_Driver"
GRAPHICS = "NVD-VMware_ESXi_8.0.0_Driver"
DAEMON = "nvdgpumgmtdaemon"
PASSWORD = "esxi's s3cret"

ESXCLI = """
case "$*" in
"system maintenanceMode get") echo Enabled ;;
"software vib list") cat ~/vibs ;;
"software sources vib list --depot "*) test ! -e ~/unreadable ;;
"software vib remove --vibname "*) sed -i "/^$5 /d" ~/vibs ;;
"software vib install --depot "*)
    vib=$(grep -aoP '(?<=<name>|<version>)[^<]+' "$5" | xargs)
    sed -i "/^${vib% *} /d" ~/vibs
    echo "$vib NVD" >>~/vibs ;;
*) exit 1 ;;
esac
"""
NVIDIA_SMI = """
case "$*" in
-L) echo "GPU 0: a board" ;;
*=name*) cat ~/name ;;
*current*) cat ~/current ;;
*pending*) cat ~/pending ;;
*"-mig 1") for mode in $(cat ~/takes); do echo Enabled >~/"$mode"; done ;;
esac
"""


class Esxi(Sshd):
    """An sshd that, like ESXi's, takes no Ed25519 key."""

    def __init__(self, folder):
        tools = folder / "bin"
        tools.mkdir()
        for name, text in {"esxcli": ESXCLI, "nvidia-smi": NVIDIA_SMI}.items():
            (tools / name).write_text(f"#!/bin/sh{text}")
            (tools / name).chmod(0o755)
        subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", folder / "ecdsa"], check=True)
        make_key(folder / "ed25519")
        with (folder / "ecdsa.pub").open("a") as authorized:
            authorized.write((folder / "ed25519.pub").read_text())
        super().__init__(
            folder / "esxi", "127.0.0.2", free_port(), folder / "ecdsa", {"PATH": f"{tools}:/usr/bin:/bin"}
        )
        self.write(vibs="esx-base 8.0.3 VMware\n", name="NVIDIA A100", current="Disabled", pending="Disabled", takes="")

    def start(self):
        with (self.home / "sshd_config").open("a") as config:
            config.write("PubkeyAcceptedAlgorithms ecdsa-sha2-nistp256,rsa-sha2-512\nPasswordAuthentication no\n")
        super().start()

    def take_passwords(self):
        """By keyboard-interactive only, as ESXi does. The account's password exists only in this sshd's view."""
        self.stop()
        hashed = subprocess.check_output(["openssl", "passwd", "-6", "-stdin"], input=PASSWORD, text=True).strip()
        self.write(shadow=f"root:{hashed}:19000::::::\n")
        (self.home / "pam.d").mkdir()
        rules = "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n"
        (self.home / "pam.d/sshd").write_text(rules)
        start = (
            'mount --bind "$1/shadow" /etc/shadow && mount --bind "$1/pam.d" /etc/pam.d && '
            'exec /usr/sbin/sshd -D -e -f "$1/sshd_config" -o UsePAM=yes -o PermitRootLogin=yes'
        )
        with (self.home / "sshd.log").open("w") as log:
            self._server = psutil.Popen(["unshare", "--mount", "sh", "-c", start, "sh", self.home], stderr=log)
        wait_for(lambda: self._server.poll() is not None or "listening" in (self.home / "sshd.log").read_text(), 20)
        if self._server.poll() is not None:
            pytest.skip("sshd cannot have a mount namespace of its own here")

    def write(self, **files):
        for name, text in files.items():
            (self.home / name).write_text(text)

    def nvidia_vibs(self):
        lines = (self.home / "vibs").read_text().splitlines()
        return {line.split()[0]: line.split()[1] for line in lines if line.endswith("NVD")}

    def write_lab(self, drivers=None, ssh=None, **keys):
        vsphere = {
            "url": "vc",
            "user": "u",
            "host": self.address,
            "ssh_user": getpass.getuser(),
            "ssh_key_file": "ecdsa",
        }
        lab = {
            "vsphere": {key: value for key, value in (vsphere | keys).items() if value is not None},
            "ssh": {"key_file": "ed25519", "port": self.port} | (ssh or {}),
            "drivers": drivers or {},
        }
        Path("lab.yaml").write_text(json.dumps(lab))


@pytest.fixture
def host(tmp_path, monkeypatch):
    prepare_ssh_client(tmp_path, monkeypatch)
    for variable in esxi._COPIES:
        monkeypatch.setitem(esxi._COPIES, variable, str(tmp_path / f"{variable}.copy"))
    with Esxi(tmp_path) as server:
        server.write_lab()
        yield server


def bundle(name, version):
    """An offline bundle with one VIB, which is an `ar` archive that begins with its descriptor."""
    Path("descriptor.xml").write_text(
        f"<vib><type>bootbank</type><name>{name}</name><version>{version}</version></vib>"
    )
    subprocess.run(["ar", "rcS", f"{name}.vib", "descriptor.xml"], check=True)
    with zipfile.ZipFile(f"{name}.zip", "w") as archive:
        archive.write(f"{name}.vib", f"vib20/{name}/NVD_bootbank_{name}_{version}.vib")
    return f"{name}.zip"


@pytest.mark.parametrize("before", [f"{GRAPHICS} 580.1-1OEM", f"{AI_ENTERPRISE} 550.1-1OEM"])
def test_the_driver_and_its_daemon_replace_another_driver_or_version(host, before):
    host.write(vibs=f"{before} NVD\n")
    host.write_lab({"esxi_bundle": bundle(AI_ENTERPRISE, "580.1-1OEM"), "esxi_daemon": bundle(DAEMON, "580.0-1OEM")})

    assert before.replace(" ", "=") in vgpubench("host", "driver", "--check", status=1).stderr
    done = vgpubench("host", "driver")

    assert "when you reboot it" in done.stdout
    assert "Lifecycle Manager" in done.stderr
    assert host.nvidia_vibs() == {AI_ENTERPRISE: "580.1-1OEM", DAEMON: "580.0-1OEM"}
    assert not list(Path().glob("*.copy"))
    assert "already holds" in vgpubench("host", "driver").stdout


def test_without_a_bundle_only_ai_enterprises_driver_will_do(host):
    host.write(vibs=f"{GRAPHICS} 580.1-1OEM NVD\n")
    assert "Set `drivers.esxi_bundle`" in vgpubench("host", "driver", status=2).stderr

    host.write(vibs=f"{AI_ENTERPRISE} 580.1-1OEM NVD\n")
    assert "already holds" in vgpubench("host", "driver").stdout


def test_a_file_that_is_not_the_drivers_bundle_is_refused(host):
    with zipfile.ZipFile("download.zip", "w") as download:
        download.write(bundle(AI_ENTERPRISE, "1"), "Host_Drivers/driver.zip")
    Path("cut.zip").write_bytes(Path("download.zip").read_bytes()[:100])
    refusals = {
        "download.zip": "Host_Drivers folder",
        "cut.zip": "is damaged",
        "absent.zip": "cannot read",
        bundle(DAEMON, "1"): "is no host driver",
    }

    for file, message in refusals.items():
        host.write_lab({"esxi_bundle": file})
        assert message in vgpubench("host", "driver", status=2).stderr


@pytest.mark.parametrize(
    ("name", "takes", "status", "message"),
    [
        ("NVIDIA A100 80GB PCIe", "pending", 0, "takes effect when you reboot it"),
        ("NVIDIA A100 80GB PCIe", "", 1, "did not change"),
        ("NVIDIA H100 PCIe", "pending current", 0, "A reboot turns MIG off"),
        ("NVIDIA H100 PCIe", "pending", 1, "A reboot does not set it"),
    ],
)
def test_the_advice_on_mig_mode_follows_the_generation(host, name, takes, status, message):
    host.write(name=name, takes=takes)

    done = vgpubench("host", "mig-on", status=status)

    assert message in done.stdout + done.stderr


def test_a_board_without_mig_has_it_off_and_cannot_turn_it_on(host):
    host.write(name="NVIDIA L40S", current="[N/A]", pending="[N/A]")

    assert "already holds" in vgpubench("host", "mig-off").stdout
    assert "The NVIDIA L40S has no MIG" in vgpubench("host", "mig-on", status=1).stderr


def test_a_refused_key_is_explained(host, tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", "unknown"], check=True)

    for key in (None, "unknown"):
        host.write_lab(ssh_key_file=key)
        said = vgpubench("host", "mig-off", status=1).stderr
        assert "the login was refused. ESXi takes RSA and ECDSA keys, not Ed25519" in said


def test_a_jump_host_takes_the_labs_key_while_esxi_takes_its_own(host, tmp_path):
    jump = Sshd(tmp_path / "jump", "127.0.0.3", host.port, tmp_path / "ed25519")
    host.write_lab(ssh={"jump_host": f"{jump.address}:{jump.port}"})
    try:
        assert "already holds" in vgpubench("host", "mig-off").stdout
    finally:
        jump.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="sshd checks passwords only as root")
def test_esxis_password_comes_from_a_variable_and_is_never_shown(host):
    host.take_passwords()
    host.write_lab(ssh_key_file=None, ssh_password_env="ESXI_PASSWORD")

    unset = vgpubench("host", "mig-off", status=2)
    wrong = vgpubench("host", "mig-off", status=1, variables={"ESXI_PASSWORD": "wr0ng-secret"})
    right = vgpubench("host", "mig-off", variables={"ESXI_PASSWORD": PASSWORD})

    assert "Set the variable ESXI_PASSWORD" in unset.stderr
    assert "the password in ESXI_PASSWORD" in wrong.stderr
    assert "wr0ng-secret" not in wrong.stdout + wrong.stderr
    assert "already holds" in right.stdout


def test_graphics_sets_the_host_and_each_device_with_no_ssh(simulator):
    lab = simulator("-gpus", "shared,passthrough,shared")

    def types():
        config = lab.host().config.graphicsConfig
        return config.hostDefaultGraphicsType, [device.graphicsType for device in config.deviceType]

    assert "does not hold" in vgpubench("host", "graphics", "--check", status=1).stderr
    assert types() == ("shared", ["shared", "shared"])
    vgpubench("host", "graphics", "--gpu-address", "71:00.0")
    assert types() == ("sharedDirect", ["shared", "sharedDirect"])
    assert "when you reboot it" in vgpubench("host", "graphics").stdout
    assert types() == ("sharedDirect", ["sharedDirect", "sharedDirect"])
    assert "It is set, and takes effect" in vgpubench("host", "graphics", "--check", status=1).stderr


def test_a_bundle_that_esxi_cannot_read_leaves_the_old_driver_in_place(host):
    host.write(vibs="NVD-VMware_ESXi_8.0.0_Driver 535.1 NVD\n", unreadable="")
    host.write_lab(drivers={"esxi_bundle": bundle("NVD-AIE_ESXi_8.0.0_Driver", "570.1")})

    vgpubench("host", "driver", status=1)

    assert host.nvidia_vibs() == {"NVD-VMware_ESXi_8.0.0_Driver": "535.1"}
