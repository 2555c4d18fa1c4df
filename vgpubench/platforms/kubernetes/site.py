"""A node as a site of the self-test."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from vgpubench.hosts.sites import SELF_TEST, Lacking, Site, one_tenant_scenario, refuse_rehearsal
from vgpubench.hosts.software import ImageRecipe, Software
from vgpubench.hosts.tenants import ReadyTenant
from vgpubench.platforms.kubernetes.api.objects import Json, name_of
from vgpubench.platforms.kubernetes.deploying import deployed
from vgpubench.platforms.kubernetes.hosting import hosting_of
from vgpubench.platforms.kubernetes.keys import NAME
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.spec.scenario import Scenario
from vgpubench.spec.workload import Workload, workload_types


class _OnlyTheAgent(Software):
    def __init__(self, image: ImageRecipe) -> None:
        self._image = image

    def images(self) -> list[ImageRecipe]:
        return [self._image]


class NodeSite(Site):
    """A node with the layout that it has. Each part's image is pulled if the node lacks it. `close` it afterwards."""

    mend = "`vgpubench doctor` checks the cluster, and the GPU Operator's labels."

    def __init__(self, session: Session, node: Json) -> None:
        self.name = name_of(node)
        self._session = session
        self._node = node
        self._gpu_tenant = session.gpus.sample_tenant(node)
        self._reader = ExitStack()
        self.computes_on_gpu = self._gpu_tenant is not None and not session.lab.rehearsal

    def private_words(self) -> list[str]:
        cluster = self._session.cluster
        addresses = [each["address"] for each in self._node["status"].get("addresses", [])]
        words = [urlsplit(cluster.server).hostname, *addresses]
        if cluster.namespace != "default":  # which is also a common word in logs
            words.append(cluster.namespace)
        return [word for word in words if word]

    def gpu_reader(self, images: Sequence[ImageRecipe]) -> ReadyTenant:
        any_workload = {"model": workload_types()[0].MODELS[0]}
        keys = {"name": SELF_TEST, "platform": NAME, "tenants": self._require_gpu(), "workloads": any_workload}
        return self._reader.enter_context(self.tenant(Scenario.model_validate(keys), _OnlyTheAgent(images[0])))

    def scenario(self, workload: Workload, on_gpu: bool) -> Scenario:
        if not on_gpu:
            return one_tenant_scenario(SELF_TEST, NAME, {"profile": "cpu"}, workload)
        tenant = self._require_gpu()
        refuse_rehearsal(self._session.lab)
        return one_tenant_scenario(SELF_TEST, NAME, tenant, workload)

    @contextmanager
    def tenant(self, scenario: Scenario, software: Software) -> Iterator[ReadyTenant]:
        self.close()
        if not software.images():
            raise Lacking("its kind of work has no container image")
        obstacle = hosting_of(scenario, [self._node], self._session).obstacle
        if obstacle is not None:
            raise Lacking(obstacle)
        image = software.images()[0]
        if scenario.on_cpu and not self._has_or_may_pull(image):
            raise Lacking(f"the node lacks the image. `vgpubench provision` pulls it for {image.used_by}")
        with deployed(self._session, scenario, software, [self._node]) as deployment:
            yield deployment.tenants[0]

    def close(self) -> None:
        """Delete the pod that has read the GPU."""
        self._reader.close()

    def _has_or_may_pull(self, image: ImageRecipe) -> bool:
        """A part that faces no GPU is not worth a download of many GB."""
        names = [name for each in self._node["status"].get("images", []) for name in each.get("names") or []]
        return not names or any(name == image.base or name.endswith(f"/{image.base}") for name in names)

    def _require_gpu(self) -> dict[str, str]:
        if self._gpu_tenant is None:
            raise Lacking("the node offers no whole GPU and no slice")
        return self._gpu_tenant
