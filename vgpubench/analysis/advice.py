"""Predicts, from measured slices, which layouts serve a demand with the fewest GPUs."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from vgpubench.analysis.allocation import profile_title
from vgpubench.analysis.conditions import DECISIVE, usual_scheduling
from vgpubench.analysis.packing import GpuPlan, Profiles, pack
from vgpubench.analysis.result import Result
from vgpubench.analysis.service_names import counts_tokens, results_of_model
from vgpubench.errors import InputError, VgpubenchError
from vgpubench.gpus.placement import full_layouts
from vgpubench.kinds.reader import BOUND, EACH_TOKEN, FIRST_TOKEN, LATENCY, TOKENS_PER_S
from vgpubench.schema.records import Tenant

_MODEL_CONDITIONS = ("data", "precision", "provider", "weights")
"""These must be equal among one service's results, but may differ between services."""
_SHARED_CONDITIONS = sorted(DECISIVE.difference(_MODEL_CONDITIONS, [BOUND]))
"""The bound is not among them: each service has its own, and takes the results of any that suits it."""
_MAX_SLICES = 1_000_000
_UNITS = ("samples/s", TOKENS_PER_S)
"""Those in which a demand can be given."""

BOUND_KEYS = {LATENCY: "latency_bound_ms", FIRST_TOKEN: "ttft_ms", EACH_TOKEN: "tpot_ms"}
"""By the name of a bound, the key that sets it in a scenario's workload."""
USUAL_PERCENTILE = 99


@dataclass(frozen=True)
class Service:
    """A demand: a model, at a rate, within its bounds. Without any it is batch work, sized by the Offline rate."""

    model: str
    """With its accuracy target or lengths where the campaign has several: `bert-99.9`, `Qwen3-8B/1024in/128out`."""
    rate: float
    """In samples a second, or for a language model in output tokens a second."""
    bound_ms: float | None = None
    """On the latency, at `percentile`."""
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    """A language model has these two instead: on the 99th percentile of the first token's time, and each later's."""
    percentile: float = USUAL_PERCENTILE
    """The percentile of the latency that `bound_ms` is on."""

    @property
    def bounds_ms(self) -> dict[str, float]:
        """Its limits, by the names of the bounds."""
        limits_ms = {LATENCY: self.bound_ms, FIRST_TOKEN: self.ttft_ms, EACH_TOKEN: self.tpot_ms}
        return {name: limit_ms for name, limit_ms in limits_ms.items() if limit_ms is not None}

    @property
    def bounds_in_words(self) -> str:
        """Such as `130 ms`, `20 ms at p95`, or `TTFT 2000 ms and TPOT 100 ms`."""
        if self.bound_ms is not None and self.percentile != USUAL_PERCENTILE:
            return f"{self.bound_ms:g} ms at p{self.percentile:g}"
        if self.bound_ms is not None:
            return f"{self.bound_ms:g} ms"
        return " and ".join(f"{name} {limit_ms:g} ms" for name, limit_ms in self.bounds_ms.items())

    @property
    def mode(self) -> str:
        """The mode whose results tell what a slice can do for it."""
        return "server" if self.bounds_ms else "offline"


@dataclass(frozen=True)
class ServicePlan:
    """What the advice gives one service."""

    service: Service
    results: tuple[Result, ...] = field(repr=False)
    """Those that the prediction rests on."""
    rates: dict[str, float]
    """By profile: the lowest rate at which one tenant was measured."""
    capacity: float
    """The predicted rate of all its slices."""
    gpus: float
    """Its part of the GPUs, spare slices included."""
    misfits: tuple[Result, ...] = field(default=(), repr=False)
    """The results on the same hardware that say that its model does not fit."""

    @property
    def unit(self) -> str:
        """Of its rates and its capacity: `samples/s`, or `tokens/s`. The cost is that of a million of the same."""
        unit = self.results[0].unit
        assert unit is not None
        return unit

    @property
    def provider(self) -> str | None:
        return self.results[0].conditions.get("provider")

    def cost_per_million(self, price: float | None) -> float | None:
        """From the price of a GPU-hour, at the stated demand: headroom and spare slices are paid for."""
        if price is None:
            return None
        return self.gpus * price / (self.service.rate * 3600) * 1e6


@dataclass(frozen=True)
class Backtest:
    """A measured split, predicted from the other scenarios."""

    result: Result = field(repr=False)
    predicted: float
    measured: float


@dataclass(frozen=True)
class Prediction:
    """How many GPUs serve a demand, and how each is split."""

    gpu_plans: dict[GpuPlan, int]
    """Each way in which a GPU is used, with the number of such GPUs."""
    service_plans: tuple[ServicePlan, ...]
    headroom: float
    backtests: tuple[Backtest, ...]

    @property
    def gpus(self) -> int:
        return sum(self.gpu_plans.values())

    @property
    def results(self) -> list[Result]:
        """Those that it rests on. They share their platform, board and ruleset."""
        results: list[Result] = []
        for plan in self.service_plans:
            results += plan.results
        return results

    @property
    def measured_tenants(self) -> dict[str, Tenant]:
        """A tenant of each profile that was measured, by the name that its plans give that profile."""
        tenants = {}
        for result in self.results:
            tenants.update({_profile_name(tenant): tenant for tenant in result.allocation.all_tenants})
        return tenants

    @property
    def only_measured_layouts(self) -> bool:
        """Whether slices were measured that the catalogue lacks, so that no other layout of them is known to fit."""
        return any(_has_unlisted_slices(result) for result in self.results)


def predict(results: Sequence[Result], services: Sequence[Service], headroom: float) -> Prediction:
    """Plan GPUs for these services. `headroom` is the part of each one's predicted capacity that must stay unused."""
    results = _under_one_scheduler(results)
    results_by_service = _measured_alike([_results_for(service, results) for service in services])
    used_results = []
    for own_results in results_by_service:
        used_results += own_results
    layouts = _layouts(used_results)
    sizes = _sizes(used_results)

    rates = []
    for service, own_results in zip(services, results_by_service, strict=True):
        rates.append(_usable_rates(service, own_results, layouts))
    demands = [service.rate / (1 - headroom) for service in services]
    gpu_plans = pack(demands, rates, layouts, sizes)

    profiles_by_service = [_profiles_given(gpu_plans, position) for position in range(len(services))]
    size_by_service = [_summed(sizes, profiles) for profiles in profiles_by_service]
    service_plans = []
    backtests = {}
    for position, service in enumerate(services):
        plan = ServicePlan(
            service=service,
            results=tuple(results_by_service[position]),
            rates=rates[position],
            capacity=_summed(rates[position], profiles_by_service[position]),
            gpus=len(gpu_plans) * size_by_service[position] / sum(size_by_service),
            misfits=_misfits(service, results, like=results_by_service[position][0]),
        )
        service_plans.append(plan)
        for backtest in _backtests(plan):
            backtests[backtest.result] = backtest
    return Prediction(dict(Counter(gpu_plans)), tuple(service_plans), headroom, tuple(backtests.values()))


def _under_one_scheduler(results: Sequence[Result]) -> Sequence[Result]:
    """Leave out the time-sliced vGPUs that ran under another policy than the usual one. A GPU has only one."""
    policies = {result.scheduling for result in results if result.scheduling and result.counts}
    if not policies:
        return results
    return [result for result in results if result.scheduling in (None, usual_scheduling(policies))]


def _profile_name(tenant: Tenant) -> str:
    """A name that is equal for tenants of equal rate. That of a time slice depends on how many take turns."""
    if tenant.sharing is not None and tenant.sharing.mode == "time-slice":
        return f"1/{round(1 / tenant.sharing.compute_share)} {profile_title(tenant)}"
    return profile_title(tenant)


def _summed(by_profile: Mapping[str, float], profiles: Sequence[str]) -> float:
    return sum(by_profile[profile] for profile in profiles)


def _profiles_given(gpu_plans: Sequence[GpuPlan], service: int) -> list[str]:
    profiles = []
    for plan in gpu_plans:
        profiles += [use.profile for use in plan if use.service == service]
    return profiles


def _check_bounds_suit(service: Service, results: Sequence[Result]) -> None:
    """Refuse a bound on the latency of a language model, and bounds on the tokens of any other."""
    start = f"{service.model}:{service.rate:.15g}"
    if counts_tokens(results) and service.bound_ms is not None:
        raise InputError(
            f"{service.model} is a language model, so its rate is in output tokens a second and it takes two bounds, "
            f"as in {start}:ttft=2000:tpot=100."
        )
    if service.ttft_ms is not None and any(result.counts for result in results) and not counts_tokens(results):
        raise InputError(f"{service.model} gives no tokens, so it takes one bound, as in {start}:130.")


def _results_for(service: Service, results: Sequence[Result]) -> list[Result]:
    """The results that tell what a slice can do for a service.

    A layout that does not fit tells nothing: all its tenants have a rate of 0, also those that are large enough.
    """
    own_results = results_of_model(service.model, results)
    _check_bounds_suit(service, own_results)
    counting = [result for result in own_results if result.subject.mode == service.mode and result.counts]
    rates = [result for result in counting if result.unit in _UNITS]
    if not rates:
        raise VgpubenchError(f"The campaign has no {service.mode} result of {service.model} that counts. Measure one.")
    usable = [result for result in rates if result.allocation.share]
    if not usable:
        raise VgpubenchError(
            f"No {service.mode} result of {service.model} says how many GPUs gave it. Import the submitter's whole "
            "folder, with the file under `systems`, into a new campaign."
        )
    fitting = [result for result in usable if result.fits]
    if not fitting:
        reasons = dict.fromkeys(f"{result.scenario}: {result.misfit}." for result in usable)
        raise VgpubenchError(f"{service.model} does not fit any layout that was measured. {' '.join(reasons)}")
    within_bounds = [result for result in fitting if _rates(service, [result])]
    if not within_bounds:
        keys = [f"`{BOUND_KEYS[name]}: {limit_ms:g}`" for name, limit_ms in service.bounds_ms.items()]
        if service.percentile != USUAL_PERCENTILE:
            keys.append(f"`latency_percentile: {service.percentile:g}`")
        raise VgpubenchError(
            f"No result of {service.model} is known to keep {service.bounds_in_words}. "
            f"Measure it with {' and '.join(keys)}."
        )
    return within_bounds


def _misfits(service: Service, results: Sequence[Result], like: Result) -> tuple[Result, ...]:
    """A service's results that do not fit, on the platform and the board of a result that the advice rests on."""
    hardware = (like.allocation.platform, like.allocation.board_name)
    misfits = []
    for result in results_of_model(service.model, results):
        if not result.fits and (result.allocation.platform, result.allocation.board_name) == hardware:
            misfits.append(result)
    return tuple(misfits)


def _grouped_by(conditions: Sequence[str], results: Sequence[Result]) -> dict[object, list[Result]]:
    """The results, by their platform and the values of these conditions."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for result in results:
        values = tuple(result.conditions.get(name) for name in conditions)
        groups[result.allocation.platform, values].append(result)
    return groups


def _measured_alike(results_by_service: Sequence[Sequence[Result]]) -> list[list[Result]]:
    """Narrow each service's results to those of one set-up, since only slices that were measured alike add up.

    Of the set-ups that cover every service, prefer a real GPU, and then the one with most profiles.
    """
    set_ups_by_service = [_grouped_by(_SHARED_CONDITIONS, results) for results in results_by_service]
    choices = []
    for set_up in set_ups_by_service[0]:
        if all(set_up in set_ups for set_ups in set_ups_by_service):
            choices.append([_widest_of_one_model(set_ups[set_up]) for set_ups in set_ups_by_service])
    if not choices:
        raise VgpubenchError("These services were not all measured on one kind of GPU and platform, under one ruleset.")

    board_names = {choice[0][0].allocation.board_name for choice in choices}
    boards = sorted(name for name in board_names if name)
    if len(boards) > 1:
        raise InputError(f"The campaign has several boards. Choose with --gpu: {', '.join(boards)}.")

    def preference(choice: Sequence[Sequence[Result]]) -> tuple[bool, int]:
        is_real_gpu = choice[0][0].evidence.latest.hardware == "gpu"
        return is_real_gpu, sum(_count_profiles(results) for results in choice)

    return max(choices, key=preference)


def _widest_of_one_model(results: Sequence[Result]) -> list[Result]:
    """The results of the one precision, provider, weights and data set that cover most profiles."""
    return max(_grouped_by(_MODEL_CONDITIONS, results).values(), key=_count_profiles)


def _count_profiles(results: Sequence[Result]) -> int:
    profiles: set[str] = set()
    for result in results:
        profiles.update(map(_profile_name, result.allocation.tenants))
    return len(profiles)


def _rates(service: Service, results: Sequence[Result]) -> dict[str, float]:
    """By profile, the lowest rate that one tenant was measured to serve within the service's bounds.

    If several bounds suit the service, the best of them is taken: a tighter one understates the slice.
    """
    rates_by_profile_and_bound: dict[tuple[str, object], list[float]] = defaultdict(list)
    for result in results:
        names = {profile_title(tenant): _profile_name(tenant) for tenant in result.allocation.tenants}
        for title, measured in result.summary.per_profile.items():
            limits_ms = service.bounds_ms.items()
            if not all(measured.is_known_to_keep(name, limit_ms, service.percentile) for name, limit_ms in limits_ms):
                continue
            bounds = tuple((bound.limit_ms, bound.percentile) for bound in measured.bounds)
            rates_by_profile_and_bound[names[title], bounds].append(fmean(measured.repeat_values.values))

    best_rates: dict[str, float] = {}
    for (profile, _), rates in rates_by_profile_and_bound.items():
        best_rates[profile] = max(min(rates), best_rates.get(profile, 0.0))
    return best_rates


def _usable_rates(service: Service, results: Sequence[Result], layouts: Sequence[Profiles]) -> dict[str, float]:
    """The rates of the profiles that serve anything and occur in a layout."""
    usable = {}
    for profile, rate in _rates(service, results).items():
        if rate > 0 and any(profile in layout for layout in layouts):
            usable[profile] = rate
    if not usable:
        raise VgpubenchError(f"No measured tenant can serve {service.model} within that bound.")
    if service.rate / max(usable.values()) > _MAX_SLICES:
        raise InputError(f"{service.rate:g} a second of {service.model} would take over a million slices.")
    return usable


def _sizes(results: Sequence[Result]) -> dict[str, float]:
    """Each measured profile's part of one GPU."""
    sizes = {}
    for result in results:
        for tenant in result.allocation.tenants:
            sizes[_profile_name(tenant)] = result.allocation.part_of_one_gpu(tenant)
    return sizes


def _layouts(results: Sequence[Result]) -> list[Profiles]:
    """Every MIG layout of the board, and the other ways of filling it that were measured."""
    board = results[0].allocation.board
    layouts = []
    if board is not None:
        for layout in full_layouts(board):
            layouts.append(tuple(mig_slice.name for mig_slice in layout))
    for result in results:
        allocation = result.allocation
        shares = [tenant.share or 0 for tenant in allocation.all_tenants]
        is_full = round(sum(shares), 9) == 1
        is_in_catalogue = board is not None and allocation.is_mig
        if _has_unlisted_slices(result) or (is_full and not is_in_catalogue):
            tenants = allocation.on_one_gpu(allocation.all_tenants)
            layouts.append(tuple(_profile_name(tenant) for tenant in tenants))
    return list(dict.fromkeys(layouts))


def _has_unlisted_slices(result: Result) -> bool:
    """Whether its slices were read from a GPU, and are not the catalogue's."""
    allocation = result.allocation
    if result.evidence.is_imported or not allocation.is_mig:
        return False
    if allocation.board is None:
        return True
    listed = {mig_slice.name for mig_slice in allocation.board.slices}
    return any(tenant.profile not in listed for tenant in allocation.all_tenants)


def _backtests(plan: ServicePlan) -> list[Backtest]:
    """Predict each measured split of a service from its other scenarios, where they have all its profiles."""
    backtests = []
    for result in plan.results:
        if not result.allocation.has_neighbours or not result.throughput:
            continue
        other_scenarios = [other for other in plan.results if other.scenario != result.scenario]
        rates = _rates(plan.service, other_scenarios)
        profiles = [_profile_name(tenant) for tenant in result.allocation.tenants]
        if all(profile in rates for profile in profiles):
            backtests.append(Backtest(result, _summed(rates, profiles), result.throughput))
    return backtests
