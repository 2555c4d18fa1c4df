"""Which series a measurement belongs to. Pure.

A record holds all that decides its series. So a series that the campaign has begun is recognised by what its records
say, and keeps the id that they have, however the release that wrote them made it. Only a new series gets a new id.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vgpubench.schema.base import fingerprint
from vgpubench.schema.records import BEST_EFFORT, Hardware, Measurement, Tenant, WorkloadInfo
from vgpubench.spec.rulesets import Ruleset
from vgpubench.spec.scenario import Scenario, set_up_keys

RulePath = tuple[str, ...]
"""The keys that lead to one value of a ruleset, such as `("models", "bert", "library")`."""

_TENANT_FACTS = {"name", "profile", "host", "cores", "memory_gb", "gpus", "share", "sharing"}
_DEVICE_FACTS = {"kind", "name", "driver", "power_limit_w", "ecc", "pci_id", "virtual", "mig_slices"}
"""The UUID is not among them, because equal cards may take each other's place."""
_SCHEDULER = "vGPU scheduler"


@dataclass(frozen=True)
class Member:
    """A tenant that takes part in a series, with what it runs."""

    tenant: Tenant
    workload: WorkloadInfo
    provider: str | None = None


def _is_result(measurement: Measurement) -> bool:
    return measurement.purpose == "result"


@dataclass(frozen=True)
class SeriesKey:
    """What bears on a series, beside its scenario's set-up and its hardware."""

    members: Sequence[Member]
    rules: Sequence[RulePath] = ()
    """The values of the ruleset that bear on it. No other can change its id."""
    name: str = ""
    """Tells it from another series with the same members."""
    is_typical: Callable[[Measurement], bool] = _is_result
    """Picks the records that it is recognised by: those of this sort of series, with all members at their work."""


def find_series_id(key: SeriesKey, scenario: Scenario, hardware: Hardware, earlier: Iterable[Measurement]) -> str:
    """The id of the newest of the `earlier` records that belongs to this series, or else a new id."""
    set_up = set_up_keys(scenario.resolved())
    rules = rule_values(scenario.rules, key.rules)

    def is_alike(measurement: Measurement) -> bool:
        return (
            measurement.hardware == hardware
            and set_up_keys(measurement.scenario.resolved) == set_up
            and rule_values(measurement.rules, key.rules) == rules
            and _has_members(measurement, key.members)
        )

    alike_ids = []
    unlike_ids = set()
    for measurement in earlier:
        if measurement.scenario.name != scenario.name or measurement.jobs[0].workload != key.members[0].workload:
            continue
        if not key.is_typical(measurement) or _lacks_a_device(measurement, key.members):
            continue
        if is_alike(measurement):
            alike_ids.append(measurement.base_series)
        else:
            unlike_ids.add(measurement.base_series)
    for series_id in reversed(alike_ids):
        if series_id not in unlike_ids:  # an early release gave one id to the different GPUs of one computer
            return series_id

    members = []
    for member in key.members:
        workload = member.workload.model_dump(exclude_defaults=True)
        facts = lasting_facts(member.tenant)
        if facts.get(_SCHEDULER) == BEST_EFFORT:
            del facts[_SCHEDULER]  # as with a key at its default, ids stay those that earlier releases gave
        members.append((facts, workload, member.provider))
    return fingerprint(key.name, set_up, hardware, members, rules)


def find_branch_id(base_id: str, rules: Sequence[RulePath], ruleset: Ruleset, earlier: Iterable[Measurement]) -> str:
    """The id of a branch of a series: a mode that builds on its other measurements, under further `rules`.

    A change to those rules begins a new branch, and leaves the rest whole. `earlier` are the records of that mode.
    """
    values = rule_values(ruleset, rules)
    branch_id = f"{base_id}/{fingerprint(values)}"
    for measurement in earlier:
        if measurement.base_series == base_id and rule_values(measurement.rules, rules) == values:
            branch_id = measurement.series
    return branch_id


def rule_values(ruleset: Ruleset | Mapping[str, Any], paths: Iterable[RulePath]) -> dict[str, object]:
    """These values of a ruleset, or of a record's copy of one. A value that is not set is left out."""
    rules = ruleset.model_dump(mode="json") if isinstance(ruleset, Ruleset) else ruleset
    values = {}
    for path in paths:
        value: Any = rules
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else None
        if value is not None:
            is_number = isinstance(value, int | float)
            values[".".join(path)] = float(value) if is_number else value  # 2 and 2.0 must have one fingerprint
    return values


def lasting_facts(tenant: Tenant) -> dict[str, object]:
    """What is known of a tenant, and stays the same when its scenario is provisioned again."""
    facts = tenant.model_dump(include=_TENANT_FACTS, exclude_none=True)
    if tenant.peer_hosts:
        facts["host"] = tenant.peer_hosts
    if tenant.device is not None:
        for name, value in tenant.device.model_dump(include=_DEVICE_FACTS, exclude_none=True).items():
            facts[f"device {name}"] = value
    if tenant.host_facts is not None and tenant.host_facts.scheduling is not None:
        facts[_SCHEDULER] = tenant.host_facts.scheduling
    return facts


def facts_agree(ours: Mapping[str, object], theirs: Mapping[str, object]) -> bool:
    """Whether all that is known on both sides is equal. An agent cannot always read what its platform can."""
    if "host" in ours and "host" in theirs and _hosts(ours).isdisjoint(_hosts(theirs)):
        return False
    return all(theirs.get(name, value) == value for name, value in ours.items() if name != "host")


def _hosts(facts: Mapping[str, object]) -> set[object]:
    """A tenant's host, or all the alike hosts over which it rotates. One of them may have been lost since."""
    host = facts["host"]
    return set(host) if isinstance(host, tuple) else {host}


def _lacks_a_device(measurement: Measurement, members: Sequence[Member]) -> bool:
    """Whether a job failed before it had named its device, so that the record could be any device's."""
    with_device = {member.tenant.name for member in members if member.tenant.device is not None}
    return any(tenant.device is None and tenant.name in with_device for tenant in measurement.tenants)


def _has_members(measurement: Measurement, members: Sequence[Member]) -> bool:
    """Whether these tenants, and no others, ran these workloads in the measurement."""
    if len(measurement.tenants) != len(members):
        return False
    work = {}
    for job in measurement.jobs:
        for name in job.tenants:
            work[name] = (job.workload, job.provider)
    for member, tenant in zip(members, measurement.tenants, strict=True):
        is_same_tenant = facts_agree(lasting_facts(member.tenant), lasting_facts(tenant))
        if not is_same_tenant or work.get(tenant.name) != (member.workload, member.provider):
            return False
    return True
