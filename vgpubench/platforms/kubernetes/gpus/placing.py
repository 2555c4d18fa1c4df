"""Puts a scenario's tenants on one GPU of a node, although the device plugin gives no choice of GPU.

Small pods, the *holders*, take every free unit, and each is asked which GPU it has. The holders on the chosen GPU are
then deleted, so that theirs are the only units that the tenants' pods can get.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from pydantic import ValidationError

from vgpubench.errors import VgpubenchError
from vgpubench.hosts.host import on_each
from vgpubench.hosts.tenants import tenant_name
from vgpubench.platforms.kubernetes.api.refusals import Refused
from vgpubench.platforms.kubernetes.gpus import verifying
from vgpubench.platforms.kubernetes.gpus.assignments import Assignment, CannotHost, request_for
from vgpubench.platforms.kubernetes.gpus.choosing import Held, choose, gpu_of, offers_to_hold
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus, Offer
from vgpubench.platforms.kubernetes.placement import PodStarter, RunningPod, TenantPod, Unschedulable
from vgpubench.schema.base import Cause, Check, first_problem
from vgpubench.schema.control import SharedGpuSetup
from vgpubench.schema.gpu_state import GivenGpus

_READER_MODULE = "vgpubench.agent.given_gpus"
_ATTEMPTS = 3
"""A tenant can still land elsewhere, if another pod frees a unit just as the tenant's pod starts.
And a process of the last turn may still be giving its memory back."""


class GpuPlacement:
    """The `Placement` of tenants on GPUs. `read_node` gives the node's GPUs as they are when it is called."""

    def __init__(
        self,
        assignments: Sequence[Assignment],
        node: NodeGpus,
        hosts: int,
        starter: PodStarter,
        read_node: Callable[[], NodeGpus],
    ) -> None:
        self._assignments = assignments
        self._node = node
        self._hosts = hosts
        self._starter = starter
        self._read_node = read_node
        self._pods: list[RunningPod] = []
        """All that it has started and not deleted."""
        self._spare: list[Held[RunningPod]] = []
        self._is_all_ours = True
        self._given: list[GivenGpus] = []
        self.tenants: list[TenantPod] = []

    def place_all(self) -> None:
        """Start the tenants' pods, and verify their devices. All pods stay until the starter is closed."""
        for _ in range(_ATTEMPTS):
            self._delete(list(self._pods))
            reason = self._try_to_place_all()
            if reason is None:
                return
        raise CannotHost(f"the tenants on {self._node.name} are refused: {reason}")

    def replace(self, positions: Sequence[int]) -> None:
        """Give these tenants new pods with the devices that they had, so that their records stay true."""
        for position in positions:
            self._delete([self.tenants[position].pod])
        held = self._hold_free({self._assignments[position].offer for position in positions}, without_pod=positions)
        try:
            for position in positions:
                self._replace_one(position, held)
        finally:
            self._delete([unit.pod for unit in held])

    def checks(self) -> list[Check]:
        checks = [self._placement_check(), *verifying.checks_of_devices(self._assignments, self._given)]
        if offers_to_hold(self._assignments, self._node):
            checks.append(self._stranger_check())
        return checks

    def _try_to_place_all(self) -> str | None:
        """Returns how the tenants are misplaced, or None."""
        units = [offer for offer in offers_to_hold(self._assignments, self._node) for _ in range(offer.units)]
        held = []
        chosen_gpu = None
        if len(units) > len(self._assignments):  # or else there is nothing to choose, and nothing to spare
            held = self._hold(units)
            choice = choose(self._assignments, held, self._node)
            self._spare = list(choice.spare)
            self._is_all_ours = choice.is_all_ours
            chosen_gpu = gpu_of(choice.for_tenants[0].given, self._node)
            self._delete([unit.pod for unit in choice.for_tenants])

        started = on_each(range(len(self._assignments)), self._start_tenant)
        self._delete([unit.pod for unit in held if unit not in self._spare])
        self._given = [given for _, given in started]
        self.tenants = [self._tenant_pod(position, pod, given) for position, (pod, given) in enumerate(started)]
        if chosen_gpu not in (None, gpu_of(self._given[0].devices[0], self._node)):
            return "they are not on the GPU that was kept free for them"
        return verifying.wrong_placement(self._assignments, self._given, self._node)

    def _replace_one(self, position: int, held: list[Held[RunningPod]]) -> None:
        """Takes the units that it uses out of `held`."""
        uuids = {device.uuid for device in self.tenants[position].devices}
        lost = f"{tenant_name(position)} cannot have its device on {self._node.name} back: another pod has taken it."
        for uuid in uuids:
            unit = _take(held, uuid)
            if unit is None:
                raise VgpubenchError(lost)
            self._delete([unit.pod])
        pod, given = self._start_tenant(position)
        if {each.device.uuid for each in given.devices} != uuids:
            self._delete([pod])
            raise VgpubenchError(lost)
        self.tenants[position] = self._tenant_pod(position, pod, given)

    def _hold_free(self, offers: Collection[Offer], without_pod: Collection[int]) -> list[Held[RunningPod]]:
        """Hold all of these offers that our running pods do not have. `without_pod` are the tenants without a pod."""
        ours = Counter(unit.offer for unit in self._spare if unit.pod in self._pods and unit.pod.ending() is None)
        for position, assignment in enumerate(self._assignments):
            if position not in without_pod:
                ours[assignment.offer] += assignment.profile.gpus
        return self._hold([offer for offer in offers for _ in range(offer.units - ours[offer])])

    def _hold(self, units: Sequence[Offer]) -> list[Held[RunningPod]]:
        """Start a holder for each of these units that is free."""
        return [unit for unit in on_each(units, self._hold_one) if unit is not None]

    def _hold_one(self, offer: Offer) -> Held[RunningPod] | None:
        try:
            pod = self._starter.start_holder(request_for(offer, 1))
        except Unschedulable as refusal:
            if offer.resource in refusal.lacking:
                return None
            raise self._too_many_holders(str(refusal)) from refusal
        except Refused as refusal:
            if "quota" not in refusal.cause:
                raise
            raise self._too_many_holders(f"{refusal.cause}.") from refusal
        self._pods.append(pod)
        devices = self._read(pod).devices
        if len(devices) != 1:
            raise VgpubenchError(f"A pod on {self._node.name} is refused: {verifying.wrong_count(offer, 1, devices)}.")
        return Held(pod, offer, devices[0])

    def _too_many_holders(self, cause: str) -> VgpubenchError:
        units = sum(offer.units for offer in offers_to_hold(self._assignments, self._node))
        return VgpubenchError(
            f"To put the tenants on one GPU, vgpubench briefly starts a small pod for each of the {units} slices or "
            f"replicas of {self._node.name}. The node and the namespace's quota must have room for them. {cause}"
        )

    def _start_tenant(self, position: int) -> tuple[RunningPod, GivenGpus]:
        assignment = self._assignments[position]
        pod = self._starter.start_tenant(position, assignment.request)
        self._pods.append(pod)
        given = self._read(pod)
        reason = verifying.wrong_devices(assignment, given, self._node)
        if reason is not None:
            raise VgpubenchError(f"A pod on {self._node.name} is refused as {tenant_name(position)}: {reason}.")
        return pod, given

    def _read(self, pod: RunningPod) -> GivenGpus:
        try:
            return GivenGpus.model_validate_json(pod.run_module(_READER_MODULE))
        except ValidationError as error:
            raise VgpubenchError(f"Cannot read the GPU of {pod.name}: {first_problem(error)}.") from error

    def _tenant_pod(self, position: int, pod: RunningPod, given: GivenGpus) -> TenantPod:
        profile = self._assignments[position].profile
        first = given.devices[0]
        board = verifying.board_of(first)
        share = None
        if profile.sharing is not None or profile.type == "mig":
            of_the_gpu = verifying.part_of_the_gpu(profile, board)
            share = of_the_gpu * (profile.sharing.compute_share if profile.sharing else 1) / self._hosts
        return TenantPod(
            pod,
            devices=tuple(each.device for each in given.devices),
            gpu_address=first.address,
            share=share,
            shared_gpu=SharedGpuSetup() if profile.sharing else None,
            profile=profile,
        )

    def _delete(self, pods: Sequence[RunningPod]) -> None:
        remaining = [pod for pod in pods if pod in self._pods]
        on_each(remaining, lambda pod: pod.delete())
        for pod in remaining:
            self._pods.remove(pod)

    def _placement_check(self) -> Check:
        """A running pod keeps its devices. But the node can be given another layout, or replicas, around it."""
        try:
            now = self._read_node()
        except VgpubenchError as error:
            return Check(name="placement", outcome="unverified", detail=str(error))
        if now.problem is not None:
            return Check(name="placement", outcome="unverified", detail=f"on {now.name}, {now.problem}")
        is_unchanged = all(now.still_has(assignment.offer) for assignment in self._assignments)
        return Check.that("placement", is_unchanged, f"{now.name} now offers {now.offered}", "as planned")

    def _stranger_check(self) -> Check:
        """Another pod may have had the unit of a holder that has ended. It fails until the unit is held again."""
        try:
            endings = {unit: unit.pod.ending() for unit in self._spare}
        except VgpubenchError as error:
            return Check(name="no-stranger", outcome="unverified", detail=str(error))
        lost = [unit for unit, ending in endings.items() if ending is not None]
        if lost:
            with contextlib.suppress(VgpubenchError):  # the next check tries again
                self._hold_again(lost)
            detail = f"a pod that kept others off the GPU {endings[lost[0]]}"
            return Check(name="no-stranger", outcome="fail", detail=detail, cause=Cause.DISTURBANCE)
        if not self._is_all_ours:
            detail = f"other pods have slices of {self._node.name}, and some may be on the tenants' GPU"
            return Check(name="no-stranger", outcome="unverified", detail=detail)
        return Check(name="no-stranger", outcome="pass", detail="no other pod was given a part of the GPU")

    def _hold_again(self, lost: Sequence[Held[RunningPod]]) -> None:
        """Replace the holders of those of these spare units that are free."""
        self._delete([unit.pod for unit in lost])
        held = self._hold_free({unit.offer for unit in lost}, without_pod=())
        for old in lost:
            new = _take(held, old.given.device.uuid)
            if new is not None:
                self._spare[self._spare.index(old)] = new
        self._delete([unit.pod for unit in held])


def _take(held: list[Held[RunningPod]], uuid: str | None) -> Held[RunningPod] | None:
    """Take a unit of this device out of the list."""
    unit = next((unit for unit in held if unit.given.device.uuid == uuid), None)
    if unit is not None:
        held.remove(unit)
    return unit
