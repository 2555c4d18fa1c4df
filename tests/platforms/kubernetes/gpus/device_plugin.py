"""Stands in for NVIDIA's device plugin on a real kubelet. The containers that it serves get the stand-in for NVML.

It states no preference, so the kubelet picks among the free units at random. The messages are those of
k8s.io/kubelet, pkg/apis/deviceplugin/v1beta1/api.proto, in which every field that is used here has a length.
"""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.rehearsal.servers import build_nvml
from tests.support.product import wait_for

_PROFILES = {"1g.10gb": (19, 1), "2g.20gb": (14, 2), "3g.40gb": (9, 4), "4g.40gb": (5, 4), "7g.80gb": (0, 8)}
"""The id and size of each, as in nvml.c."""
_LIBRARY = "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1"


class DevicePlugin:
    """Serves one or two GPUs on a node of a `Cluster`, until it is closed."""

    def __init__(self, cluster, node, gpus):
        self.gpus = gpus
        self.allocations = []
        """The UUIDs that it has given to each container."""
        self._cluster = cluster
        self._node = node
        self._sockets = node.folder / "lib/kubelet/device-plugins"
        self._state = node.folder / "nvml"
        self._servers = []
        self._stopped = threading.Event()
        (self._state / "second").mkdir(parents=True)
        self._library = build_nvml(self._state)
        cluster.kubectl("label", "node", node.name, *(f"{key}={value}" for key, value in gpus.labels().items()))
        self.restart()
        wait_for(lambda: gpus.resources().items() <= cluster.get("node", node.name)["status"]["allocatable"].items())

    def restart(self):
        """Offer `gpus` as they are now."""
        self.close()
        self._stopped = threading.Event()
        for card, folder in zip(range(len(self.gpus.cards)), [self._state, self._state / "second"], strict=False):
            (folder / "mig").unlink(missing_ok=True)
            if self.gpus.cards[card]:
                lines = [
                    f"{_PROFILES[name][0]} {start} {_PROFILES[name][1]} 0\n" for name, start in self.gpus.placed(card)
                ]
                (folder / "mig").write_text("".join(lines))
        self._servers = [self._serve(resource, units) for resource, units in self.gpus.units().items()]

    def close(self):
        self._stopped.set()
        for server in self._servers:
            server.stop(grace=1).wait()

    def _serve(self, resource, units):
        stopped = self._stopped

        def list_and_watch(request, context):
            yield b"".join(_field(1, _field(1, unit.id) + _field(2, "Healthy")) for unit in units)
            stopped.wait()

        handlers = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
        }
        endpoint = f"{secrets.token_hex(4)}.sock"
        server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", handlers)]
        )
        server.add_insecure_port(f"unix://{self._sockets / endpoint}")
        server.start()
        with grpc.insecure_channel(
            f"unix://{self._sockets}/kubelet.sock", [("grpc.default_authority", "localhost")]
        ) as kubelet:
            registration = _field(1, "v1beta1") + _field(2, endpoint) + _field(3, resource)
            kubelet.unary_unary("/v1beta1.Registration/Register")(registration, timeout=120, wait_for_ready=True)
        return server

    def _allocate(self, request, context):
        answer = b""
        for container in _values(request):
            uuids = ",".join(unit_id.decode().partition("::")[0] for unit_id in _values(container))
            self.allocations.append(uuids)
            environment = {"NVIDIA_VISIBLE_DEVICES": uuids, "NVML_STAND_IN": "/nvml"}
            mounts = {_LIBRARY: self._library, "/nvml": self._state}
            answer += _field(1, _pairs(1, environment) + _pairs(2, mounts))
        return answer


def _values(message):
    return [field.data for field in UnknownFieldSet(Empty.FromString(message))]


def _pairs(number, pairs):
    return b"".join(_field(number, _field(1, key) + _field(2, str(value))) for key, value in pairs.items())


def _field(number, value):
    """One field of under 16 kB, in the wire format of Protocol Buffers."""
    data = value.encode() if isinstance(value, str) else value
    length = [len(data)] if len(data) < 128 else [len(data) % 128 + 128, len(data) // 128]
    return bytes([number << 3 | 2, *length]) + data
