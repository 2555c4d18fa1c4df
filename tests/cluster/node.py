"""A real node: containerd, runc and a kubelet."""

import json
import shutil
import subprocess

from tests.cluster.control_plane import SERVICE_ADDRESS
from tests.cluster.enclosure import HERE, Enclosure
from tests.cluster.images import PAUSE_IMAGE, Image
from tests.cluster.kubectl import Object
from tests.cluster.programs import CNI_PLUGINS, PATH

_CONTAINERD = """
version = 2
root = "{folder}/containerd"
grpc.address = "{folder}/containerd.sock"

[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause_image}"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "{cni_plugins}"
cni.conf_dir = "{folder}/cni"
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # Only the cluster's own network reaches a kubelet.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "clusterDNS": [SERVICE_ADDRESS],  # nothing listens there, so a look-up fails at once
    "resolvConf": "",
    "evictionHard": {"memory.available": "100Mi"},  # the default also minds a disk that others have filled
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "makeIPTablesUtilChains": False,
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
    "volumePluginDir": "/run/flex-volumes",
}


class Node:
    """It starts at once, and registers when the API server answers. `kubelet` changes the kubelet's settings."""

    def __init__(self, enclosure: Enclosure, number: int, kubelet: Object) -> None:
        self.name = f"node{number}"
        self.folder = enclosure.folder / self.name
        self._enclosure = enclosure
        self._socket = self.folder / "containerd.sock"

        (self.folder / "cni").mkdir(parents=True)
        addresses = {"type": "host-local", "subnet": f"10.98.{number}.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        network = {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}
        (self.folder / "cni/pods.conflist").write_text(json.dumps(network))
        containerd = _CONTAINERD.format(folder=self.folder, pause_image=PAUSE_IMAGE, cni_plugins=CNI_PLUGINS)
        (self.folder / "containerd.toml").write_text(containerd)
        runtime = {"containerRuntimeEndpoint": f"unix://{self._socket}"}
        (self.folder / "kubelet.json").write_text(json.dumps(_KUBELET | runtime | kubelet))

        enclosure.start(self.name, "sh", HERE / "node.sh", number, *enclosure.cgroups, folder=self.folder)

    def load(self, image: Image) -> None:
        self._enclosure.wait_for(self._socket.exists)
        command = ["ctr", f"--address={self._socket}", "--namespace=k8s.io", "images", "import", "-"]
        subprocess.run(command, input=image.archive(), stdout=subprocess.DEVNULL, env={"PATH": PATH}, check=True)
        snapshots = self.folder / "containerd/io.containerd.snapshotter.v1.overlayfs/snapshots"
        for layer in image.layers:
            for marker in list(snapshots.glob(f"*/fs/{layer.name}")):
                shutil.rmtree(marker.parent)
                marker.parent.symlink_to(layer)
