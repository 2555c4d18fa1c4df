"""What `doctor` checks of a cluster. It runs a smoke test, and leaves nothing but a pulled image."""

from collections.abc import Iterator, Sequence

from vgpubench.hosts.sites import one_tenant_scenario
from vgpubench.platforms.host_checks import governor_check
from vgpubench.platforms.interface import SmokeTest
from vgpubench.platforms.kubernetes.api.objects import EVENTS, JOBS, NODES, PODS, VOLUME_CLAIMS, Json, name_of
from vgpubench.platforms.kubernetes.api.refusals import ROLE_MEND
from vgpubench.platforms.kubernetes.deploying import deployed
from vgpubench.platforms.kubernetes.hosting import hosting_of
from vgpubench.platforms.kubernetes.keys import NAME
from vgpubench.platforms.kubernetes.nodes import allocatable_cpus, allocatable_gb, lab_nodes, why_closed
from vgpubench.platforms.kubernetes.owner_job import OwnerJob
from vgpubench.platforms.kubernetes.ownership import ROLE
from vgpubench.platforms.kubernetes.session import Session
from vgpubench.platforms.machine_checks import until_first_error
from vgpubench.schema.base import Check
from vgpubench.spec.scenario import Scenario

_RIGHTS = (
    (PODS, "", ("create", "get", "list", "delete")),
    (PODS, "exec", ("get", "create")),
    (JOBS, "", ("create", "get", "list", "patch", "delete")),
    (EVENTS, "", ("list",)),
)
"""Each resource, with its subresource and its verbs. The nodes and the volume claims depend on the lab."""
_REMOVED_WITHIN_S = 30


def cluster_checks(session: Session, scenarios: Sequence[Scenario], smoke_test: SmokeTest) -> Iterator[Check]:
    cluster = session.cluster
    where = f"{cluster.server}, version {cluster.version()}, namespace {cluster.namespace}"
    lacking = lacking_rights(session)
    yield Check(name="Kubernetes, login", outcome="pass", detail=where)
    yield Check.that("Kubernetes, rights", not lacking, f"you may not {', '.join(lacking)}. {ROLE_MEND}", "suffice")
    if lacking:
        return

    nodes = lab_nodes(cluster)
    open_nodes = [node for node in nodes if why_closed(node, cluster.settings) is None]
    for node in nodes:
        yield _node_check(session, node, is_needed=bool(cluster.settings.nodes) or not open_nodes)
    yield _clean_up_check(session, smoke_test)
    yield from session.gpus.doctor(open_nodes, scenarios)
    for scenario in scenarios:
        if scenario.on_cpu:
            obstacle = hosting_of(scenario, nodes, session).obstacle
            yield Check(name=scenario.name, outcome="warn" if obstacle else "pass", detail=obstacle or "can run")
    for node in nodes_to_try(session, open_nodes):
        yield from until_first_error(name_of(node), _smoke_test_checks(session, node, smoke_test))


def lacking_rights(session: Session) -> list[str]:
    """Each as a verb and a resource, such as `create pods/exec`."""
    cluster = session.cluster
    rights = list(_RIGHTS)
    if not cluster.settings.nodes:  # a role for named nodes may list their names, which this question cannot
        rights.append((NODES, "", ("get", "list")))
    if cluster.settings.storage_class:
        rights.append((VOLUME_CLAIMS, "", ("create", "get")))
    lacking = []
    for resource, subresource, verbs in rights:
        name = f"{resource.name}/{subresource}" if subresource else resource.name
        lacking += [f"{verb} {name}" for verb in verbs if not cluster.may(verb, resource, subresource)]
    return lacking


def nodes_to_try(session: Session, open_nodes: Sequence[Json]) -> Sequence[Json]:
    """Those that the lab file names, or else one, since each must pull a large image. One with a GPU comes first."""
    if session.cluster.settings.nodes:
        return open_nodes
    with_gpus = [node for node in open_nodes if session.gpus.sample_tenant(node)]
    return (with_gpus or open_nodes)[:1]


def _node_check(session: Session, node: Json, is_needed: bool) -> Check:
    name = f"{name_of(node)}, node"
    reason = why_closed(node, session.cluster.settings)
    if reason is not None:
        return Check(name=name, outcome="fail" if is_needed else "warn", detail=f"{reason}.")
    return Check(
        name=name, outcome="pass", detail=f"offers {allocatable_cpus(node)} CPUs and {allocatable_gb(node)} GB"
    )


def _clean_up_check(session: Session, smoke_test: SmokeTest) -> Check:
    """Let an owner Job lapse. A queue that suspends Jobs would keep it, and so a killed run's pods."""
    cluster = session.cluster
    image = smoke_test.software(_scenario({"profile": "cpu"}, smoke_test)).images()[0].base
    name = f"vgpubench-{session.run.id}-trial"
    owner_job = OwnerJob.make(cluster, name, session.run.labels | {ROLE: "owner"}, image, lease_s=1)
    if not cluster.wait_until_gone(JOBS, name, _REMOVED_WITHIN_S):
        cluster.delete(JOBS, owner_job.job)
        detail = "the cluster keeps a Job past its deadline. After a crash, run `vgpubench teardown`."
        return Check(name="Kubernetes, clean-up", outcome="warn", detail=detail)
    return Check(name="Kubernetes, clean-up", outcome="pass", detail="the cluster removes what a killed run leaves")


def _scenario(tenant: dict[str, str], smoke_test: SmokeTest) -> Scenario:
    return one_tenant_scenario("doctor", NAME, tenant, smoke_test.workload)


def _smoke_test_checks(session: Session, node: Json, smoke_test: SmokeTest) -> Iterator[Check]:
    scenario = _scenario(session.gpus.sample_tenant(node) or {"profile": "cpu"}, smoke_test)
    obstacle = hosting_of(scenario, [node], session).obstacle
    if obstacle is not None:
        yield Check(name=name_of(node), outcome="fail", detail=f"{obstacle}.")
        return
    with deployed(session, scenario, smoke_test.software(scenario), [node]) as deployment:
        (tenant,) = deployment.tenants
        yield from smoke_test.run(name_of(node), scenario, tenant)
    assert tenant.info.host_facts is not None, "every pod has them"
    yield governor_check(name_of(node), tenant.info.host_facts)
