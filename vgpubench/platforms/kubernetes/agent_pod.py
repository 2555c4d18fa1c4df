"""A pod in which modules of the agent can run: a tenant's, or one that holds devices."""

import threading
from functools import cached_property

from vgpubench.hosts.image import AGENT_FOLDER
from vgpubench.platforms.kubernetes import bundles
from vgpubench.platforms.kubernetes.api.cluster import Cluster
from vgpubench.platforms.kubernetes.api.objects import Json
from vgpubench.platforms.kubernetes.bundles import Bundle, Interpreter, Packages
from vgpubench.platforms.kubernetes.manifests import PodPlan
from vgpubench.platforms.kubernetes.pod import Pod
from vgpubench.platforms.kubernetes.pod_facts import PodFacts, read_facts
from vgpubench.platforms.kubernetes.store import Store
from vgpubench.platforms.kubernetes.tools import STORE, tool


class AgentPod(Pod):
    """Its software arrives on first use, and lies where our own image would have it."""

    def __init__(self, cluster: Cluster, found: Json, plan: PodPlan, store: Store, packages: Packages) -> None:
        super().__init__(cluster, found)
        self.plan = plan
        self._store = store
        self._packages = packages
        self._lock = threading.RLock()
        self._brought: set[str] = set()
        self._has_software = False

    @cached_property
    def facts(self) -> PodFacts:
        return read_facts(self, self.plan.image)

    def bring(self, bundle: Bundle) -> str:
        """Make a bundle readable here, and return its folder."""
        with self._lock:
            if bundle.name not in self._brought:
                self._store.bring(bundle, self)
                self._brought.add(bundle.name)
        return f"{STORE}/{bundle.name}"

    def install_software(self) -> None:
        """Bring our code and the packages of the pod's recipe, unless that is done."""
        with self._lock:
            if self._has_software:
                return
            image = self.plan.image
            interpreter = Interpreter.of(self.facts, image.base)
            self._link(AGENT_FOLDER, self._packages.pinned(image.requirements, interpreter), bundles.code())
            extra = self._packages.extra(image, self.facts.modules, self.facts.cuda, interpreter)
            if extra is not None and image.extra_packages is not None:
                self._link(image.extra_packages.folder, extra)
            self._has_software = True

    def run_module(self, module: str, *arguments: str) -> str:
        """Run a module of `vgpubench.agent`, and return its standard output."""
        self.install_software()
        return self.run(["python3", "-P", "-m", module, *arguments]).check(f"run {module}").text

    def _link(self, destination: str, *sources: Bundle) -> None:
        folders = [self.bring(bundle) for bundle in sources]
        self.run(tool("files", "link", destination, *folders)).check("install our software")
