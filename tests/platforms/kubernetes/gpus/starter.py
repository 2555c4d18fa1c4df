"""Pods that exist only in memory, on a node whose plugin spreads its units over the GPUs wherever it can."""

import threading
from collections import Counter

from tests.platforms.kubernetes.gpus.nvidia import scenario_of
from vgpubench.platforms.kubernetes.gpus.assignments import assign
from vgpubench.platforms.kubernetes.gpus.placing import GpuPlacement
from vgpubench.platforms.kubernetes.placement import GpuRequest, Unschedulable
from vgpubench.schema.gpu_state import GivenDevice, GivenGpus
from vgpubench.schema.jobs import Device

GPU = "nvidia.com/gpu"


class Pod:
    name = "a pod"

    def __init__(self, node, units):
        self.node = node
        self.units = units
        self.end = None

    def run_module(self, module):
        devices = [self._given(unit) for unit in self.units]
        given = GivenGpus(devices=devices)
        if self.node.gpus.sharing == "mps":
            given = GivenGpus(
                devices=devices, has_mps_pipe=True, mps_thread_percent=100 // self.node.gpus.replicas[GPU]
            )
        return self.node.alter(given).model_dump_json()

    def ending(self):
        return self.end

    def delete(self):
        with self.node.lock:
            if self in self.node.pods:
                self.node.pods.remove(self)

    def _given(self, unit):
        compute, _, memory_gb = (unit.slice or "0g.80gb").removesuffix("gb").partition("g.")
        device = Device(
            kind="gpu",
            name="NVIDIA A100 80GB PCIe",
            uuid=unit.uuid,
            pci_id=0x20B5,
            memory_mib=int(memory_gb) * 1000,
            mig_slices=int(compute) or None,
        )
        address = f"0000:3{unit.card}:00.0"
        return GivenDevice(
            device=device, board_uuid=f"GPU-{unit.card}", address=address, is_exclusive=self.node.gpus.sharing == "mps"
        )


class Node:
    """A `PodStarter`."""

    def __init__(self, gpus):
        self.gpus = gpus
        self.pods = []
        self.strangers = []
        self.lock = threading.Lock()
        self.alter = lambda given: given
        self.before_a_tenant = lambda: None

    def start_tenant(self, position, request):
        self.before_a_tenant()
        return self.start_holder(request)

    def start_holder(self, request):
        ((resource, count),) = request.resources.items()
        with self.lock:
            taken = [unit for pod in self.pods for unit in pod.units]
            free = [unit for unit in self.gpus.units()[resource] if unit not in taken]
            if len(free) < count:
                raise Unschedulable("no room", [resource])
            taken_on_card = Counter(unit.card for unit in taken)
            free.sort(key=lambda unit: taken_on_card[unit.card])
            self.pods.append(Pod(self, free[:count]))
            return self.pods[-1]

    def close(self):
        self.pods = [pod for pod in self.pods if pod in self.strangers]

    def stranger(self, resource):
        self.strangers.append(self.start_holder(GpuRequest({resource: 1})))
        return self.strangers[-1]

    def place(self, profiles, **keys):
        node = self.gpus.read()
        placement = GpuPlacement(assign(scenario_of(profiles, **keys), node), node, 1, self, lambda: self.gpus.read())
        placement.place_all()
        return placement

    def cards_in_use(self):
        return Counter(unit.card for pod in self.pods for unit in pod.units)
