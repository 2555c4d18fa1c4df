"""One pod for each tenant, on the nodes that the lab's `kubernetes` section names."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cached_property, partial

from vgpubench.errors import InputError, VgpubenchError
from vgpubench.hosts.places import Place
from vgpubench.hosts.sites import Lacking
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import Deployment, Unreachable
from vgpubench.platforms.interface import FoundHardware, OpenSite, Platform, SmokeTest, Teardown
from vgpubench.platforms.kubernetes import provisioning
from vgpubench.platforms.kubernetes.api.objects import NODES, Json, name_of
from vgpubench.platforms.kubernetes.bundles import HOLDERS_REQUIREMENTS, USUAL_INTERPRETER, Packages
from vgpubench.platforms.kubernetes.deploying import deployed
from vgpubench.platforms.kubernetes.doctor import cluster_checks, nodes_to_try
from vgpubench.platforms.kubernetes.gpus.instructions import instructions
from vgpubench.platforms.kubernetes.hosting import hosting_of, places_of_all
from vgpubench.platforms.kubernetes.keys import Kubernetes
from vgpubench.platforms.kubernetes.nodes import is_ready, lab_nodes, why_closed
from vgpubench.platforms.kubernetes.owned_objects import OwnedObjects
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.platforms.kubernetes.site import NodeSite
from vgpubench.platforms.kubernetes.sizing import usable_cpus
from vgpubench.platforms.machine_checks import until_first_error
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.schema.instructions import Instruction
from vgpubench.spec.lab import Lab
from vgpubench.spec.scenario import Scenario

_NO_SECTION = "the lab file has no `kubernetes` section"
_USUAL_CUDA = "12.9"
"""That of the default Triton image."""


class KubernetesPlatform(Platform):
    """Runs tenants as pods. With no `kubernetes` section in the lab file it reads no kubeconfig."""

    title = "Kubernetes"

    def __init__(self, lab: Lab, progress: Progress) -> None:
        super().__init__(lab, progress)
        self._settings = lab.section(Kubernetes)
        self._logged_in: Session | None = None
        self._logging_in = threading.Lock()
        self._first_processors: dict[Hashable, tuple[str, str]] = {}

    @property
    def _session(self) -> Session:
        with self._logging_in:
            if self._settings is None:
                raise InputError(f"Cannot use Kubernetes: {_NO_SECTION}.")
            if self._logged_in is None:
                self._logged_in = Session(self._settings, self.lab, self.progress)
            return self._logged_in

    @cached_property
    def _nodes(self) -> list[Json]:
        """As they were when the command began."""
        return lab_nodes(self._session.cluster)

    def _open_nodes(self) -> list[Json]:
        return [node for node in self._nodes if why_closed(node, self._session.cluster.settings) is None]

    def close(self) -> None:
        if self._logged_in is not None:
            self._logged_in.close()

    # Running a scenario

    def obstacle(self, scenario: Scenario, software: Software) -> str | None:
        if self._settings is None:
            return _NO_SECTION
        return self._software_obstacle(scenario, software) or hosting_of(scenario, self._nodes, self._session).obstacle

    def _software_obstacle(self, scenario: Scenario, software: Software) -> str | None:
        if not software.images():
            return "its kind of work has no container image"
        if scenario.board is None or self.lab.rehearsal:
            return None
        return software.image_obstacle(scenario.board)

    def places(self, scenarios: Sequence[Scenario], parallel: int | None) -> Mapping[str, Sequence[Place]]:
        return places_of_all(scenarios, self._nodes, self._session)

    def deploy(self, scenario: Scenario, software: Software) -> AbstractContextManager[Deployment]:
        nodes = self._suitable(scenario, lab_nodes(self._session.cluster))
        return deployed(self._session, scenario, software, nodes)

    def deploy_at(self, scenario: Scenario, software: Software, place: Place) -> AbstractContextManager[Deployment]:
        assert place.host is not None, "each of our named places is a node"
        node = self._session.cluster.get(NODES, place.host)
        if node is None or not is_ready(node):
            raise Unreachable(f"The node {place.host} is not ready.")
        nodes = self._suitable(scenario, [node])
        self._refuse_other_processor(place, software.images()[0])
        return deployed(self._session, scenario, software, nodes)

    def _suitable(self, scenario: Scenario, nodes: Sequence[Json]) -> Sequence[Json]:
        """Raises `VgpubenchError` if too few of the nodes can host the scenario."""
        hosting = hosting_of(scenario, nodes, self._session)
        if hosting.obstacle is not None:
            raise VgpubenchError(f"The cluster cannot host {scenario.name}: {hosting.obstacle}.")
        return hosting.suitable

    def _refuse_other_processor(self, place: Place, image: ImageRecipe) -> None:
        """A series may rotate over nodes that look alike. Only a pod can tell whether their processors are."""
        node = str(place.host)
        processor = self._session.store(node, image).node_facts.processor
        first_node, first_processor = self._first_processors.setdefault(place.likeness, (node, processor))
        if processor != first_processor:
            raise VgpubenchError(f"Its processor is {processor}, and that of {first_node} is {first_processor}.")

    # Preparing for a scenario

    def plan(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        if vms_only:
            return super().plan(scenario, software, vms_only)
        nodes = self._nodes_to_provision(scenario, software)
        return provisioning.describe(self._session, scenario, software.images()[0], nodes)

    def provision(self, scenario: Scenario, software: Software, vms_only: bool) -> list[str]:
        if vms_only:
            return super().provision(scenario, software, vms_only)
        nodes = self._nodes_to_provision(scenario, software)
        return provisioning.prepare(self._session, scenario, software.images()[0], nodes)

    def _nodes_to_provision(self, scenario: Scenario, software: Software) -> Sequence[Json]:
        """All that the lab file names or selects. Of a whole cluster, only as many as the scenario needs."""
        reason = self.obstacle(scenario, software)
        if reason is not None:
            error_type = InputError if self._settings is None else VgpubenchError
            raise error_type(f"Cannot provision {scenario.name}: {reason}.")
        settings = self._session.cluster.settings
        suitable = self._suitable(scenario, self._nodes)
        return suitable if settings.nodes or settings.selector else suitable[: scenario.hosts]

    def might_host(self, scenario: Scenario, software: Software) -> bool:
        return self._settings is not None

    def fetch(self, software: Software) -> None:
        """The packages for the default images' Python. The nodes pull the images themselves."""
        packages = Packages(self.lab.download_proxy, self.progress)
        for image in software.images()[:1]:
            packages.pinned(image.requirements, USUAL_INTERPRETER)
            packages.pinned(HOLDERS_REQUIREMENTS, USUAL_INTERPRETER)
            packages.extra(image, present=["numpy"], cuda=_USUAL_CUDA, python=USUAL_INTERPRETER)

    # Exploring and advising

    def find_hardware(self) -> Sequence[FoundHardware]:
        if self._settings is None:
            return []
        nodes = self._open_nodes()
        found = self._session.gpus.hardware(nodes)
        for node in nodes[:1]:
            found.append(FoundHardware(f"the {usable_cpus(node)} CPUs of {name_of(node)}", cores=usable_cpus(node)))
        return found

    @classmethod
    def instructions(cls, scenario: Scenario) -> Sequence[Instruction]:
        return instructions(scenario)

    # Looking after the lab

    def status(self) -> Iterator[str]:
        if self._settings is None:
            return
        try:
            yield from OwnedObjects(self._session).status()
            yield from self._session.gpus.status(self._nodes)
        except VgpubenchError as error:
            yield f"Kubernetes: {error}"

    def teardown(self, image: ImageRecipe) -> AbstractContextManager[Teardown]:
        if self._settings is None:
            return nullcontext(Teardown())
        try:
            owned = OwnedObjects(self._session)
            layouts = self._session.gpus.teardown(self._nodes)
        except Unreachable as error:
            return nullcontext(Teardown(out_of_reach=[str(error)]))

        def remove() -> None:
            owned.remove()
            layouts.remove()

        listing = [*owned.listing(), *layouts.listing]
        out_of_reach = [*owned.out_of_reach(), *layouts.out_of_reach]
        return nullcontext(Teardown(listing, remove, layouts.afterwards, out_of_reach))

    def doctor(self, find_scenarios: Callable[[], Sequence[Scenario]], smoke_test: SmokeTest) -> Iterator[Check]:
        def checks() -> Iterator[Check]:
            yield from cluster_checks(self._session, find_scenarios(), smoke_test)

        if self._settings is not None:
            yield from until_first_error("Kubernetes", checks())

    def self_test_sites(self) -> Mapping[str, OpenSite]:
        if self._settings is None:
            return {}
        nodes = nodes_to_try(self._session, self._open_nodes())
        if not nodes:
            raise Lacking("none of the lab's nodes takes our pods. `vgpubench doctor` says why")
        return {name_of(node): partial(self._site, node) for node in nodes}

    def _site(self, node: Json) -> AbstractContextManager[NodeSite]:
        return closing(NodeSite(self._session, node))


PLATFORM = KubernetesPlatform
