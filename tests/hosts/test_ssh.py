"""Against a real sshd."""

import getpass
import json
import os
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import paramiko
import pytest

from tests.support.product import vgpubench, wait_for
from tests.support.sshd import Sshd, free_port, make_key, prepare_ssh_client
from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import retry_while_unreachable, script
from vgpubench.hosts.known_hosts import HostKeyChanged, load_known_hosts
from vgpubench.hosts.playbooks import Playbook, ensure
from vgpubench.hosts.ssh import SshHost
from vgpubench.hosts.tenants import Unreachable
from vgpubench.hosts.workspace import Workspace
from vgpubench.spec.lab import Ssh

HOSTILE = ["a b", "$(touch pwned)", "'\"", "../x\ny", "-rf", "é*"]


@pytest.fixture
def guest(tmp_path, monkeypatch):
    prepare_ssh_client(tmp_path, monkeypatch)
    (tmp_path / "bin").mkdir()
    key = make_key(tmp_path / "key")
    environment = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
    with Sshd(tmp_path / "guest's home", "127.0.0.2", free_port(), key, environment) as server:
        server.ssh = Ssh(user=getpass.getuser(), key_file=key, port=server.port, timeout_s=20)
        yield server


@pytest.fixture
def host(guest):
    with closing(SshHost(guest.address, guest.ssh)) as connected:
        yield connected


def tool(name, text):
    Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
    Path("bin", name).chmod(0o755)


def test_every_argument_arrives_as_it_is(host):
    assert host.run(["printf", r"%s\0", *HOSTILE]).out.decode().split("\0")[:-1] == HOSTILE


def test_a_deadline_ends_the_remote_command(host):
    done = host.run(script("echo $$; exec sleep 60"), limit_s=1.5)

    assert done.status == 124
    assert not Path("/proc", done.text).exists()


@pytest.mark.parametrize("alias", [None, "vm-1"])
def test_a_changed_host_key_is_refused(guest, alias):
    with closing(SshHost(guest.address, guest.ssh, alias=alias)) as host:
        assert host.run(["true"]).ok
        guest.stop()
        make_key(guest.home / "host_key")
        guest.start()

        with pytest.raises(HostKeyChanged, match="ssh-keygen -f"):
            retry_while_unreachable(lambda: host.run(["true"]), timeout_s=5)
    with closing(SshHost(guest.address, guest.ssh, alias="a-new-vm-at-that-address")) as host:
        assert host.run(["true"]).ok


def test_the_users_own_known_hosts_is_honoured(guest, host):
    Path(".ssh").mkdir()
    Path(".ssh/known_hosts").write_text(f"[{guest.address}]:{guest.port} {Path('key.pub').read_text()}")

    with pytest.raises(HostKeyChanged, match=r"\.ssh/known_hosts"):
        host.run(["true"])


def test_ssh_config_and_a_jump_host(guest, tmp_path):
    jump = Sshd(tmp_path / "jump", "127.0.0.3", guest.port, tmp_path / "key")
    Path(".ssh").mkdir()
    Path(".ssh/config").write_text(
        f"Host lab\n HostName {guest.address}\n ProxyJump {jump.address}\n"
        f"Host *\n Port {guest.port}\n IdentityFile ~/key\n"
    )
    with jump:
        for host in (SshHost("lab", Ssh()), SshHost(guest.address, Ssh(jump_host=jump.address))):
            with closing(host):
                assert host.run(["printenv", "HOME"]).text == str(guest.home)
                assert jump.sessions()
    assert len(Path("state/vgpubench/known_hosts").read_text().splitlines()) == 2


def test_a_key_can_come_from_the_agent_and_a_wrong_one_is_explained(guest, monkeypatch, tmp_path):
    with closing(SshHost(guest.address, Ssh(port=guest.port, key_file=make_key(tmp_path / "wrong")))) as host:
        with pytest.raises(Unreachable, match=r"Check `ssh\.user` and `ssh\.key_file`"):
            host.run(["true"])
        monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
        with subprocess.Popen(["ssh-agent", "-D", "-a", "agent"], stdout=subprocess.DEVNULL) as agent:
            try:
                wait_for(Path("agent").exists)
                subprocess.run(["ssh-add", "-q", "key"], check=True)
                assert host.run(["true"]).ok
            finally:
                agent.terminate()


def test_sudos_password_goes_to_sudo_alone(guest, monkeypatch):
    tool("id", "echo 1000")
    tool("sudo", '[ "$1" = -n ] && exit 1\nread -r password; [ "$password" = s3cret ] || exit 1\nshift 4; exec "$@"')
    monkeypatch.setenv("SUDO_PASSWORD", "s3cret")

    with closing(SshHost(guest.address, guest.ssh)) as host, pytest.raises(VgpubenchError, match="sudo_password_env"):
        host.run(["true"], sudo=True)
    with closing(SshHost(guest.address, guest.ssh.model_copy(update={"sudo_password_env": "SUDO_PASSWORD"}))) as host:
        assert host.run(["cat"], stdin=b"data", sudo=True).out == b"data"


def test_files_are_copied_once_by_content(guest, host, quiet):
    for folder in ("one", "two"):
        Path(folder).mkdir()
        Path(folder, "$(x) é.npy").write_bytes(bytes(range(256)) * 9000)
    workspace = Workspace(host, quiet)
    copy = Path(workspace.path, workspace.copy(Path("one")), "$(x) é.npy")
    inode = copy.stat().st_ino

    assert Workspace(host, quiet).copy(Path("two")) == workspace.copy(Path("one"))
    assert (copy.stat().st_ino, copy.read_bytes()) == (inode, bytes(range(256)) * 9000)


def test_a_detached_job_outlives_its_connection(guest, host, quiet):
    workspace = Workspace(host, quiet)
    path = workspace.write("job.sh", b'touch "$0.began"; sleep 1; echo "done $1"; exit 7')

    def cut():
        wait_for(Path(f"{path}.began").exists)
        guest.stop()
        time.sleep(0.3)
        guest.start()

    cutter = threading.Thread(target=cut)
    cutter.start()
    done = workspace.run_detached(path, "a b", sudo=False, limit_s=30)
    cutter.join()

    assert (done.status, done.text) == (7, "done a b")


@pytest.mark.skipif(os.geteuid() != 0, reason="playbooks run as root")
def test_a_playbook_is_applied_once_with_its_files(host, quiet, monkeypatch, tmp_path):
    Path("mine.sh").write_text('[ "$1" = check ] && exec test -e ~/made\necho "$WORD" | cat "$FILE" - >>~/made')
    Path("token").write_text("secret ")
    monkeypatch.setattr("vgpubench.hosts.playbooks.shipped", lambda _: tmp_path)
    workspace = Workspace(host, quiet)

    for _ in range(2):
        ensure(Playbook("mine", {"WORD": "$(it's)"}, {"FILE": Path("token")}), workspace, quiet)

    assert Path("guest's home/made").read_text() == "secret $(it's)\n"
    assert not list(Path(workspace.path).rglob("token"))


def test_the_host_command_changes_esxi_and_never_reboots_it(guest):
    answers = "*=name*) echo NVIDIA A100 ;; *pending*) echo Enabled ;; *) echo Disabled ;;"
    tool("nvidia-smi", f'echo "$*" >>~/calls; case "$*" in {answers} esac')
    vsphere = {"url": "vc", "user": "u", "host": guest.address, "ssh_user": getpass.getuser(), "gpu_address": "31:00.0"}
    Path("lab.yaml").write_text(json.dumps({"vsphere": vsphere, "ssh": {"key_file": "key", "port": guest.port}}))

    assert "already holds" in vgpubench("host", "mig-off").stdout
    assert "does not hold" in vgpubench("host", "mig-on", "--check", status=1).stderr
    assert "-mig" not in (guest.home / "calls").read_text()
    assert "when you reboot it" in vgpubench("host", "mig-on").stdout
    assert "-i 0000:31:00.0 -mig 1" in (guest.home / "calls").read_text()


def test_a_line_that_paramiko_cannot_read_hides_no_other_known_host(tmp_path):
    key = " ".join(Path(f"{make_key(tmp_path / 'host')}.pub").read_text().split()[:2])
    Path("known").write_text(f"@cert-authority *.example.com {key}\nbroken ssh-ed25519 AAA\n\ngpu01,gpu02 {key}\n")
    known = paramiko.HostKeys()

    load_known_hosts(Path("known"), known)

    assert sorted(known) == ["gpu01", "gpu02"]
