"""The size of a node's tenants, and their cores."""

from fractions import Fraction

import pytest

from tests.support.product import write_scenario
from vgpubench.platforms.bare_metal.limits import Capacity, limits_of
from vgpubench.platforms.kubernetes import sizing
from vgpubench.platforms.kubernetes.nodes import quantity
from vgpubench.platforms.size import Size
from vgpubench.spec.files import load_scenario
from vgpubench.spec.lab import Lab

CORES = [[core, core + 64] for core in range(64)]


def node(cpu="127500m", memory="1000Gi"):
    return {"metadata": {"name": "gpu1"}, "status": {"allocatable": {"cpu": cpu, "memory": memory}}}


def scenario(profile, count, **keys):
    tenants = {"profile": profile, "count": count}
    return load_scenario(
        write_scenario("s", platform="kubernetes", tenants=tenants, workloads={"model": "resnet50"}, **keys)
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [("3920m", Fraction(392, 100)), ("64", 64), ("2Ki", 2048), ("1.5Gi", 3 << 29), ("5G", 5 * 10**9), ("1e3", 1000)],
)
def test_quantities_are_read(text, value):
    assert quantity(text) == value


@pytest.mark.parametrize("keys", [{}, {"vm": {"vcpus": 16, "memory_gb": 32}}])
def test_gpu_tenants_get_the_size_and_the_cores_that_they_would_on_bare_metal(keys):
    split = scenario("1g.10gb", 7, gpu="a100-80gb", **keys)
    on_bare_metal = limits_of(split, Lab(), Capacity(CORES, 1007))

    size = sizing.tenant_size(split, Lab(), node(), len(CORES), 1007)
    threads = sizing.planned_threads(CORES, range(128), (), 7, size.vcpus, whole_cores=False)

    assert (size, threads) == (on_bare_metal.size, on_bare_metal.cores)


def test_a_default_size_leaves_room_for_the_nodes_own_pods():
    sizes = [sizing.tenant_size(scenario("cpu", count), Lab(), node("16", "64Gi"), 8, 64) for count in (1, 2)]

    assert sizes == [Size(14, 60), Size(7, 30)]


def test_tenants_that_exceed_the_node_are_told_a_size_that_fits():
    split = scenario("1g.10gb", 7, gpu="a100-80gb", vm={"vcpus": 32, "memory_gb": 64})

    obstacle = sizing.size_obstacle(split, Lab(), node())

    assert obstacle == (
        "it needs 7 × 32 CPUs and 7 × 64 GB, and gpu1 offers 127 CPUs and 1000 GB. "
        "Set `vm: {vcpus: 17, memory_gb: 64}` in the lab file"
    )
    assert sizing.size_obstacle(split, Lab(vm={"vcpus": 17}), node()) is None


def test_cores_of_other_runs_and_those_outside_the_shared_pool_are_avoided():
    threads = sizing.planned_threads(CORES, range(2, 128), {2, 3}, tenants=2, each=2, whole_cores=False)

    assert threads == [(4, 5), (6, 7)]


def test_a_static_cpu_managers_choice_replaces_ours():
    assert sizing.pinned_threads((0, 1), allowed=(8, 72), vcpus=2) == (8, 72)
    assert sizing.pinned_threads((4, 5), allowed=tuple(range(128)), vcpus=2) == (4, 5)


def test_both_threads_of_half_as_many_cores_are_stated():
    warning = sizing.shared_cores_check(CORES, planned=(0, 1, 2, 3), pinned=(8, 9, 72, 73))

    assert warning.detail == "a tenant's 4 CPUs are threads of 2 physical cores, where bare metal would give it 4"
    assert sizing.shared_cores_check(CORES, planned=(0, 1), pinned=(8, 9)) is None
