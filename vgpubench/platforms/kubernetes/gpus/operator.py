"""All that the platform asks about the GPUs of its nodes."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from vgpubench.errors import VgpubenchError
from vgpubench.gpus.placement import describe
from vgpubench.platforms.interface import FoundHardware, Teardown
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import Json, labels_of, name_of
from vgpubench.platforms.kubernetes.gpus import doctor, names
from vgpubench.platforms.kubernetes.gpus.assignments import CannotHost, NotOffered, assign
from vgpubench.platforms.kubernetes.gpus.changes import Change, change_of, gpus_before, gpus_now
from vgpubench.platforms.kubernetes.gpus.finding import found_hardware
from vgpubench.platforms.kubernetes.gpus.layouts import Layout, ManagerConfig, layout_for
from vgpubench.platforms.kubernetes.gpus.mig_manager import MigManager
from vgpubench.platforms.kubernetes.gpus.offers import NodeGpus
from vgpubench.platforms.kubernetes.gpus.placing import GpuPlacement
from vgpubench.platforms.kubernetes.gpus.reconfiguring import Reconfigurer, why_unchangeable
from vgpubench.platforms.kubernetes.placement import Placement, PodStarter
from vgpubench.progress import Progress
from vgpubench.schema.base import Check
from vgpubench.spec.scenario import Scenario

_RECONFIGURE_MEND = "With `reconfigure: true` in the lab file's `kubernetes` section, vgpubench changes the layout"


class GpuOperator:
    """The GPUs of a cluster, for one run. `has_ended` tells whether another run of our namespace is over."""

    def __init__(self, cluster: Cluster, progress: Progress, run_id: str, has_ended: Callable[[str], bool]) -> None:
        self._cluster = cluster
        self._progress = progress
        self._run_id = run_id
        self._has_ended = has_ended
        self._configs: dict[str, ManagerConfig] = {}

    # Running a scenario

    def obstacle(self, scenario: Scenario, node: Json) -> str | None:
        """Why the node cannot host one host's part of the scenario, or None if it can."""
        try:
            self._needed_layout(scenario, node)
        except CannotHost as refusal:
            return str(refusal)
        return None

    def likeness(self, node: Json) -> Hashable:
        """Equal for nodes whose GPUs may take each other's place in a series."""
        gpus = self._usual_gpus(node)
        return gpus.product, gpus.driver

    def plan(self, scenario: Scenario, node: Json) -> list[str]:
        """What a run would do with the node's GPUs. Raises `CannotHost`."""
        name = name_of(node)
        layout = self._needed_layout(scenario, node)
        if layout is None:
            assignments = assign(scenario, self._usual_gpus(node))
            units = [each.offer.resource for each in assignments for _ in range(each.profile.gpus)]
            return [f"On {name}, the tenants ask for {describe(units)}."]
        source = f"which it adds to {self._config(node).location}" if layout.is_ours else "which the cluster has"
        return [
            f"`run` cordons {name}, gives all its GPUs the layout {layout}, and undoes both after each turn.",
            f"It asks the MIG manager for the entry {layout.entry}, {source}.",
        ]

    @contextmanager
    def placed(self, scenario: Scenario, node: Json, starter: PodStarter) -> Iterator[Placement]:
        """Start one host's tenants on the node, with verified devices, and hold them until the block ends."""
        manager = MigManager(self._cluster, name_of(node))
        reconfigurer = Reconfigurer(self._cluster, name_of(node), self._progress)
        with ExitStack() as held:
            try:
                node = manager.node()
                left_over = self._own_change(node)
                if left_over is not None:
                    reconfigurer.restore(left_over)
                    node = manager.node()
                gpus = gpus_now(node)
                layout = self._needed_layout(scenario, node)
                if layout is not None:
                    location = self._config(node).location
                    gpus = held.enter_context(reconfigurer.laid_out(layout, location, self._run_id))
                assignments = assign(scenario, gpus)
                placement = GpuPlacement(assignments, gpus, scenario.hosts, starter, lambda: gpus_now(manager.node()))
                held.callback(starter.close)  # a layout can be restored only when no pod has a part of it
                placement.place_all()
            except CannotHost as refusal:
                raise VgpubenchError(f"Cannot run {scenario.name}: {refusal}.") from refusal
            yield placement

    def _needed_layout(self, scenario: Scenario, node: Json) -> Layout | None:
        """The layout that the node must be given first, or None. Raises `CannotHost`."""
        change = change_of(node)
        if change is not None and not self._is_ours_to_undo(change):
            raise CannotHost(f"a run in the namespace {change.namespace} has changed the layout of {name_of(node)}")
        gpus = self._usual_gpus(node)
        try:
            assignments = assign(scenario, gpus)
        except NotOffered as refusal:
            return self._layout_against(refusal, scenario, node)

        may_be_on_several_gpus = gpus.strategy == names.MIXED and gpus.slices_of_each_gpu is None
        is_split = scenario.sharing is None and assignments[0].offer.is_slice and len(assignments) > 1
        if is_split and may_be_on_several_gpus and self._cluster.settings.reconfigure:
            try:
                return layout_for(scenario, gpus, self._config(node))
            except CannotHost:
                return None  # one of its GPUs may still have them all
        return None

    def _layout_against(self, refusal: NotOffered, scenario: Scenario, node: Json) -> Layout:
        """The layout that would mend a refusal. Raises `CannotHost` with the refusal, and why none does."""
        gpus = self._usual_gpus(node)
        if scenario.sharing is not None:
            raise CannotHost(f"{refusal}. vgpubench leaves the device plugin's sharing as it is")
        if gpus.board is None or not gpus.board.slices:
            raise refusal
        if not self._cluster.settings.reconfigure:
            involves_slices = scenario.profiles[0].type == "mig" or any(offer.is_slice for offer in gpus.offers)
            raise CannotHost(f"{refusal}. {_RECONFIGURE_MEND}") if involves_slices else refusal
        try:
            return layout_for(scenario, gpus, self._config(node))
        except CannotHost as reason:
            raise CannotHost(f"{refusal}. Its layout cannot be changed to suit: {reason}") from reason

    def _usual_gpus(self, node: Json) -> NodeGpus:
        """The node's GPUs, as they are once we have undone any change of ours."""
        change = self._own_change(node)
        return gpus_now(node) if change is None else gpus_before(name_of(node), change)

    def _own_change(self, node: Json) -> Change | None:
        """The change that a run would undo before it uses the node."""
        change = change_of(node)
        is_undone_first = change is not None and self._cluster.settings.reconfigure and self._is_ours_to_undo(change)
        return change if is_undone_first else None

    def _is_ours_to_undo(self, change: Change) -> bool:
        if change.namespace != self._cluster.namespace:
            return False
        return change.run == self._run_id or self._has_ended(change.run)

    def _config(self, node: Json) -> ManagerConfig:
        """That of the node's MIG manager. Raises `CannotHost` if the node's layout cannot be changed and restored."""
        change = self._own_change(node)
        reason = why_unchangeable(labels_of(node) if change is None else change.earlier_labels)
        if reason is not None:
            raise CannotHost(reason)
        name = name_of(node)
        if name not in self._configs:
            self._configs[name] = MigManager(self._cluster, name).config()
        return self._configs[name]

    # Exploring

    def hardware(self, nodes: Sequence[Json]) -> list[FoundHardware]:
        """One for each model of GPU."""
        found = []
        for node in nodes:
            gpus = self._usual_gpus(node)
            try:
                config = self._config(node) if self._cluster.settings.reconfigure and gpus.has_gpus else None
            except CannotHost:
                config = None
            found.append((gpus, config))
        return found_hardware(found)

    def sample_tenant(self, node: Json) -> dict[str, str] | None:
        """The keys of a tenant that the node can host as it is. None if it offers only replicas, or nothing."""
        for offer in self._usual_gpus(node).offers:
            if offer.profile is not None and offer.sharing is None:
                return {"profile": offer.profile.name}
        return None

    # Looking after the lab

    def status(self, nodes: Sequence[Json]) -> Iterator[str]:
        for node in nodes:
            change = change_of(node)
            if change is None or change.namespace != self._cluster.namespace:
                continue
            state = "`vgpubench teardown` restores it" if self._is_ours_to_undo(change) else "its run is still going"
            yield f"{name_of(node)}: we have cordoned it, and changed its MIG layout {change.earlier_entry}; {state}."

    def teardown(self, nodes: Sequence[Json]) -> Teardown:
        """The layouts to restore. Our pods must be gone before `remove` is called."""
        changes = {}
        out_of_reach = []
        for node in nodes:
            change = change_of(node)
            if change is not None and self._is_ours_to_undo(change):
                changes[name_of(node)] = change
            elif change is not None and change.namespace == self._cluster.namespace:
                out_of_reach.append(f"{name_of(node)}: a run that is still going has changed its MIG layout.")

        def remove() -> None:
            refusals = []
            for name, change in changes.items():
                try:
                    Reconfigurer(self._cluster, name, self._progress).restore(change)
                except VgpubenchError as error:
                    refusals.append(f"Cannot restore {name}: {str(error).removesuffix('.')}.")
            if refusals:
                raise VgpubenchError("\n".join(refusals))

        listing = [
            f"{name}: our cordon; its MIG layout goes back to {change.earlier_entry}"
            for name, change in changes.items()
        ]
        return Teardown(listing, remove, out_of_reach=out_of_reach)

    def restore_left_over(self, nodes: Sequence[Json]) -> None:
        """Undo what runs that have crashed left changed, also on nodes that this run will not use."""
        try:
            self.teardown(nodes).remove()
        except VgpubenchError as error:
            self._progress.warn(f"{error} `vgpubench teardown` tries again.")

    def doctor(self, nodes: Sequence[Json], scenarios: Sequence[Scenario]) -> Iterator[Check]:
        """It starts no pod, and changes nothing."""
        with_gpus = [node for node in nodes if gpus_now(node).has_gpus]
        may_reconfigure = self._cluster.settings.reconfigure
        if with_gpus and may_reconfigure:
            rights = doctor.rights_check(self._cluster, [name_of(node) for node in with_gpus])
            may_reconfigure = rights.outcome == "pass"
            yield rights
        for node in with_gpus:
            yield from doctor.node_checks(gpus_now(node), change_of(node))
            if may_reconfigure:
                yield self._manager_check(node)
        if may_reconfigure == self._cluster.settings.reconfigure:
            for scenario in scenarios:
                if not scenario.on_cpu:
                    obstacles = {name_of(node): self.obstacle(scenario, node) for node in with_gpus}
                    yield doctor.scenario_check(scenario, obstacles)

    def _manager_check(self, node: Json) -> Check:
        name = f"{name_of(node)}, MIG manager"
        try:
            return doctor.config_check(name, self._config(node))
        except CannotHost as reason:
            return Check(name=name, outcome="warn", detail=f"The node's layout cannot be changed: {reason}.")
        except VgpubenchError as error:
            return Check(name=name, outcome="fail", detail=str(error))
