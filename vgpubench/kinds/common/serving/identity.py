"""What bears on a served model's series and on a tuning, and so decides their ids. Pure.

A value of the ruleset changes an id only if it is named here.
"""

from collections.abc import Sequence
from functools import partial

from vgpubench._version import __version__
from vgpubench.kinds.common.serving.details import details_of
from vgpubench.kinds.common.serving.tenant_workload import AnyTenantWorkload, Prepared
from vgpubench.kinds.history import ScenarioState
from vgpubench.kinds.reader import reader_of
from vgpubench.kinds.series_ids import (
    Member,
    RulePath,
    SeriesKey,
    facts_agree,
    find_branch_id,
    lasting_facts,
    rule_values,
)
from vgpubench.schema.base import fingerprint
from vgpubench.schema.loadgen import Mode
from vgpubench.schema.records import ISOLATION, JobRecord, Measurement, Purpose, Tenant, WorkloadInfo
from vgpubench.spec.scenario import Scenario

SHARED_RULES = ("min_duration_s", "warmup_s", "tuning_trials")
"""These bear on every mode, as all build on Offline."""
MODE_RULES: dict[Mode, tuple[str, ...]] = {
    "server": ("percentile", "server_queries", "probe_queries", "probe_min_s", "probe_max_s", "resolution"),
    "single-stream": ("single_stream_queries", "single_stream_headline"),
}
"""These bear on one mode, and leave the others whole.

The Server figure and the search's course are not among them: a campaign keeps the figure and the rate that it has.
"""
_TUNING_RULES: dict[Mode, tuple[str, ...]] = {
    "offline": ("tuning_trials", "warmup_s", "calibration_s"),
    "server": (
        "tuning_trials",
        "warmup_s",
        "calibration_s",
        "percentile",
        "probe_queries",
        "probe_min_s",
        "probe_max_s",
    ),
}


def base_series_id(state: ScenarioState, prepared: Sequence[Prepared]) -> str:
    """The id of the calibrations and Offline measurements of these workloads, one for each tenant."""
    members = []
    rules: list[RulePath] = [(name,) for name in SHARED_RULES]
    for tenant, workload in zip(state.deployment.tenants, prepared, strict=True):
        members.append(Member(tenant.info, workload.info, workload.provider))
        rules += _model_rules(state.scenario, workload.info, "library", "offline_samples")
    return state.series_id(SeriesKey(members, rules, is_typical=partial(_ran_every_workload, state.scenario.kind)))


def mode_series_id(state: ScenarioState, base_id: str, prepared: Sequence[Prepared], mode: Mode) -> str:
    """The id of one mode's measurements, which for Offline is `base_id`."""
    if mode not in MODE_RULES:
        return base_id
    rules: list[RulePath] = [(name,) for name in MODE_RULES[mode]]
    if mode == "server":
        for workload in prepared:
            rules += _bound_rules(state.scenario, workload)
    of_this_mode = [measurement for measurement in state.history.measurements if _served_mode(measurement) == mode]
    return find_branch_id(base_id, rules, state.scenario.rules, of_this_mode)


def precision_series_id(state: ScenarioState, member: Member, purpose: Purpose) -> str:
    """The id of the measurements that score one precision, or of those that time it."""

    def is_typical(measurement: Measurement) -> bool:
        if measurement.purpose != purpose or not _is_computed_as_today(state.scenario.kind, measurement):
            return False
        return details_of(measurement.jobs[0]).tuning is None  # or it is a trial of serving settings

    rules = _model_rules(state.scenario, member.workload, "library")
    return state.series_id(SeriesKey([member], rules, purpose, is_typical))


def tuning_key(state: ScenarioState, series: str, workloads: Sequence[AnyTenantWorkload], mode: Mode) -> str:
    """A name that is equal wherever the search would come out the same, in any scenario and campaign.

    A search that the campaign has begun keeps its key, so that repeats stay alike. The series' own comes first.
    """
    tenant = workloads[0].tenant
    prepared = workloads[0].prepared
    rules: list[RulePath] = [(name,) for name in _TUNING_RULES[mode]]
    rules += _model_rules(state.scenario, prepared.info, "library")
    if mode == "server":
        rules += _bound_rules(state.scenario, prepared)

    begun = _begun_searches(state, workloads, mode, rules)
    if begun:
        newest = list(begun.values())[-1]
        return begun.get(series, newest)
    return fingerprint(
        __version__,  # another release may search, or serve, in another way
        state.scenario.platform,
        _tuned_facts(tenant.info),
        tenant.engines,
        len(workloads),
        workloads[0].tuned_for,
        mode,
        rule_values(workloads[0].ruleset, rules),  # with the workload's own percentile
        workloads[0].bound_ms if mode == "server" else None,
    )


def _begun_searches(
    state: ScenarioState, workloads: Sequence[AnyTenantWorkload], mode: Mode, rules: Sequence[RulePath]
) -> dict[str, str]:
    """By series, the key under which the campaign's records have made this search."""
    values = rule_values(state.scenario.rules, rules)
    has_own_slice = state.scenario.profiles[0].is_own_slice
    keys = {}
    for measurement in state.history.measurements:
        is_alike = (
            any(job.workload == workloads[0].prepared.info for job in measurement.jobs)
            and measurement.purpose != "ceiling"
            and _served_mode(measurement) == mode
            and _is_computed_as_today(state.scenario.kind, measurement)
            and measurement.scenario.platform == state.scenario.platform
            and rule_values(measurement.rules, rules) == values
        )
        if not is_alike:
            continue
        job_keys = [_tuning_key_of(job) for job in measurement.jobs]
        for tenant, job, key in zip(measurement.tenants, measurement.jobs, job_keys, strict=True):
            if key is None or not _is_tuned_alike(workloads[0], tenant, job):
                continue
            if has_own_slice or job_keys.count(key) == len(workloads):  # others contend, so their number matters
                keys[measurement.series] = key
    return keys


def _tuning_key_of(job: JobRecord) -> str | None:
    tuning = details_of(job).tuning
    return tuning.key if tuning else None


def _is_tuned_alike(ours: AnyTenantWorkload, tenant: Tenant, job: JobRecord) -> bool:
    if tenant.device is None or (job.workload, job.provider) != (ours.prepared.info, ours.prepared.provider):
        return False
    if tenant.sharing != ours.tenant.info.sharing:
        return False
    return facts_agree(_tuned_facts(ours.tenant.info), lasting_facts(tenant))


def _tuned_facts(tenant: Tenant) -> dict[str, object]:
    """What bears on a tenant's best settings. Equal cards are tuned alike, but one host's CPUs are not another's."""
    has_gpu = tenant.device is not None and tenant.device.kind == "gpu"
    ignored = ("name", "share", "host") if has_gpu else ("name", "share")
    return {name: value for name, value in lasting_facts(tenant).items() if name not in ignored}


def _model_rules(scenario: Scenario, workload: WorkloadInfo, *names: str) -> list[RulePath]:
    """Where the ruleset has these values for the workload's model."""
    entry = ("models", workload.model) if workload.model in scenario.rules.models else ("own_model",)
    return [(*entry, name) for name in names]


def _bound_rules(scenario: Scenario, prepared: Prepared) -> list[RulePath]:
    """The ruleset's latency bound, unless the workload has its own. That one is part of its variant."""
    if prepared.has_own_bound:
        return []
    return _model_rules(scenario, prepared.info, "bound_ms")


def _served_mode(measurement: Measurement) -> str:
    """The mode whose settings and rules a measurement had. A calibration is Offline, whichever mode needed it."""
    return "offline" if measurement.purpose == "calibration" else measurement.mode


def _ran_every_workload(kind: str, measurement: Measurement) -> bool:
    """A trial or an isolation test may leave tenants out, and a ceiling run has a model that does nothing."""
    if measurement.mode == ISOLATION:
        return False
    return measurement.purpose in ("calibration", "probe", "result") and _is_computed_as_today(kind, measurement)


def _is_computed_as_today(kind: str, measurement: Measurement) -> bool:
    if measurement.kind != kind or measurement.origin is not None:
        return False
    return not reader_of(kind).is_outdated(measurement)
