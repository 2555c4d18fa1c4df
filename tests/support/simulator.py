"""Starts the vCenter simulator, and looks into it with pyvmomi, independently of the product."""

import base64
import json
import os
import ssl
import subprocess
import urllib.request
from pathlib import Path

from pyVim.connect import SmartConnect
from pyVim.task import WaitForTask
from pyVmomi import vim

from tests.support.product import ROOT

LABSIM = ROOT / ".tools/bin/labsim"
PASSWORD = "labpass"
HOST = "DC0_C0_H0"
TEMPLATE = "DC0_C0_RP0_VM0"


class Simulator:
    """A running `labsim`. The flags, which tests/labsim/main.go lists, say what its hosts have and how they behave."""

    def __init__(self, *flags):
        self._process = subprocess.Popen([LABSIM, *map(str, flags)], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.url = "https://" + self._process.stdout.readline().decode().split()[1]
        self._unchecked = ssl._create_unverified_context()
        self.port = int(self.url.rpartition(":")[2])
        self.log_in()

    def log_in(self):
        service = SmartConnect(host="127.0.0.1", port=self.port, user="admin", pwd=PASSWORD, sslContext=self._unchecked)
        self.content = service.RetrieveContent()

    def close(self):
        self._process.stdin.close()
        self._process.wait(60)
        self._process.stdout.close()

    def lab(self, **vsphere):
        """A lab file's keys for this vCenter. `vsphere` adds keys to that section, and None removes one."""
        keys = {
            "url": self.url,
            "user": "lab",
            "insecure": True,
            "host": HOST,
            "template": TEMPLATE,
        } | vsphere
        return {"vsphere": {key: value for key, value in keys.items() if value is not None}}

    def write_lab(self, others=None, **vsphere):
        os.environ["VGPUBENCH_VSPHERE_PASSWORD"] = PASSWORD
        Path("lab.yaml").write_text(json.dumps(self.lab(**vsphere) | (others or {}), default=str))

    def control(self, request):
        """Ask the simulator itself, outside vSphere's API."""
        direct = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self._unchecked)
        )
        with direct.open(f"{self.url}/labsim/{request}", timeout=120) as reply:
            return json.loads(reply.read() or "null")

    def calls(self):
        """The API methods that were called since this was last asked."""
        return self.control("calls") or []

    def changes(self):
        """Those of `calls` that change a VM or a cluster."""
        return [name for name in self.calls() if name.endswith(("_Task", "ShutdownGuest"))]

    def all(self, object_type):
        """The managed objects of one type, by name."""
        view = self.content.viewManager.CreateContainerView(self.content.rootFolder, [object_type], True)
        return {one.name: one for one in view.view}

    def vm(self, name):
        return self.all(vim.VirtualMachine)[name]

    def ours(self):
        return [vm for name, vm in sorted(self.all(vim.VirtualMachine).items()) if name.startswith("vgpubench-")]

    def running(self):
        return [vm for vm in self.ours() if vm.runtime.powerState == "poweredOn"]

    def gpu_users(self, host=HOST):
        graphics = self.all(vim.HostSystem)[host].config.graphicsInfo
        return {gpu.pciId: sorted(vm.name for vm in gpu.vm) for gpu in graphics if gpu.vm}

    def drs_overrides(self):
        return self.all(vim.ClusterComputeResource)["DC0_C0"].configurationEx.drsVmConfig

    def override_drs(self, vm, **keys):
        change = vim.cluster.DrsVmConfigSpec(operation="add", info=vim.cluster.DrsVmConfigInfo(key=vm, **keys))
        WaitForTask(vm.runtime.host.parent.ReconfigureEx(vim.cluster.ConfigSpecEx(drsVmConfigSpec=[change]), True))

    def host(self):
        return self.all(vim.HostSystem)[HOST]

    def clone(self, source, name, **config):
        """A VM that someone else makes."""
        pool = self.all(vim.HostSystem)[HOST].parent.resourcePool
        spec = vim.vm.CloneSpec(location=vim.vm.RelocateSpec(pool=pool), config=vim.vm.ConfigSpec(**config))
        WaitForTask(source.Clone(source.parent, name, spec))
        WaitForTask(self.vm(name).Relocate(vim.vm.RelocateSpec(host=self.all(vim.HostSystem)[HOST])))
        return self.vm(name)

    def start_stranger(self, profile):
        """Start someone else's VM, named `stranger`, with this vGPU type."""
        vm = self.clone(self.vm(TEMPLATE), "stranger")
        device = vim.VirtualPCIPassthrough(key=-1, backing=vim.VirtualPCIPassthrough.VmiopBackingInfo(vgpu=profile))
        change = vim.vm.device.VirtualDeviceSpec(operation="add", device=device)
        reconfigure(vm, firmware="efi", memoryReservationLockedToMax=True, deviceChange=[change])
        WaitForTask(vm.PowerOn())


def reconfigure(vm, **config):
    WaitForTask(vm.Reconfigure(vim.vm.ConfigSpec(**config)))


def settings(vm):
    return {option.key: option.value for option in vm.config.extraConfig}


def cards(vm):
    return [one for one in vm.config.hardware.device if isinstance(one, vim.VirtualEthernetCard)]


def disk_gb(vm):
    (disk,) = [one for one in vm.config.hardware.device if isinstance(one, vim.VirtualDisk)]
    return disk.capacityInKB >> 20


def cloud_init(vm, document):
    """`document` is `metadata` or `userdata`."""
    text = base64.b64decode(settings(vm)[f"guestinfo.{document}"]).decode()
    return json.loads(text.removeprefix("#cloud-config"))


def backings(vm):
    return [one.backing for one in vm.config.hardware.device if isinstance(one, vim.VirtualPCIPassthrough)]
