"""From a demand to advice."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from vgpubench.analysis.advice import USUAL_PERCENTILE, Prediction, Service, ServicePlan, predict
from vgpubench.analysis.campaign import Analysis
from vgpubench.analysis.result import Result
from vgpubench.api.arguments import AnyPath, RememberedFolder, checked, checking_arguments, expanded_path
from vgpubench.api.confirming import layout_scenario, write_scenarios
from vgpubench.errors import InputError
from vgpubench.gpus.placement import describe
from vgpubench.platforms.registry import platform_type
from vgpubench.progress import Progress
from vgpubench.report.advice import advice_json, advice_notes, advice_text
from vgpubench.schema.instructions import Instruction
from vgpubench.spec.durations import milliseconds
from vgpubench.spec.fields import choose
from vgpubench.spec.scenario import catalogue_name

_TIME = r"[0-9.]+ (\s* [^\W\d_]+)?"
_SERVICE = re.compile(
    rf"""
    (?P<model>[^:,=]+) [:,=] \s*
    (?P<rate>[0-9._e+]+) \s* ((samples|tokens|tok)?/s)? \s*
    (
        [:,@] \s* (?P<bound_ms>{_TIME}) (\s* [:,@] \s* p (?P<percentile>[0-9.]+))?
        | ([:,] \s* (ttft \s*=\s* (?P<ttft_ms>{_TIME}) | tpot \s*=\s* (?P<tpot_ms>{_TIME})) \s*){{2}}
    )?
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Advice:
    """The fewest GPUs that serve a demand, and their layouts. It is a prediction. `print` shows all of it."""

    def __init__(self, prediction: Prediction, price: float | None, campaign_folder: Path) -> None:
        self.prediction = prediction
        self.price = price
        """Of one GPU for one hour."""
        self._campaign_folder = RememberedFolder(campaign_folder)

    @property
    def gpus(self) -> int:
        return self.prediction.gpus

    @property
    def layouts(self) -> dict[str, int]:
        """How many GPUs get each layout, as in `{"4g.40gb + 3 × 1g.10gb": 2}`."""
        counts: Counter[str] = Counter()
        for gpu_plan, count in self.prediction.gpu_plans.items():
            counts[describe(use.profile for use in gpu_plan)] += count
        return dict(counts)

    @property
    def services(self) -> tuple[ServicePlan, ...]:
        """What each service gets, in the order in which they were given."""
        return self.prediction.service_plans

    @property
    def notes(self) -> tuple[str, ...]:
        """The caveats and the labels of the results that it rests on."""
        return tuple(advice_notes(self.prediction))

    @checking_arguments
    def write_scenarios(self, path: AnyPath | None = None, *, progress: bool = False) -> list[Path]:
        """Write the scenario files that would confirm it: to `path`, or else into the campaign's `advice/`.

        There is one for each way in which a GPU is used. With `progress`, one that no scenario can express is named
        on standard error.
        """
        output = None if path is None else expanded_path(path)
        return write_scenarios(self.prediction, self._campaign_folder.path, output, Progress(quiet=not progress))

    @checking_arguments
    def as_text(self, scenario_files: Iterable[AnyPath] = ()) -> str:
        """What the command `advise` prints."""
        return advice_text(self.prediction, self.price, [str(file) for file in scenario_files], self._instructions())

    @checking_arguments
    def as_json(self, scenario_files: Iterable[AnyPath] = ()) -> str:
        """What `advise --json` prints."""
        return advice_json(self.prediction, self.price, [str(file) for file in scenario_files], self._instructions())

    def _instructions(self) -> dict[str, Sequence[Instruction]]:
        """By layout, how its platform applies it."""
        by_layout = {}
        for gpu_plan in self.prediction.gpu_plans:
            scenario = layout_scenario(gpu_plan, self.prediction)
            if scenario is not None:
                layout = describe(use.profile for use in gpu_plan)
                by_layout[layout] = platform_type(scenario.platform).instructions(scenario)
        return by_layout

    def __str__(self) -> str:
        return self.as_text()

    def __repr__(self) -> str:
        return f"<Advice, predicted: gpus={self.gpus}, layouts={self.layouts}>"


def advise(
    analysis: Analysis,
    campaign_folder: Path,
    services: str | Service | Iterable[str | Service],
    *,
    headroom: float,
    price: float | None,
    gpu: str | None,
    platform: str | None,
) -> Advice:
    """Check a request for advice, and answer it. `CampaignResults.advise` describes the arguments."""
    if not 0 <= headroom < 100:
        raise InputError(f"--headroom is a percentage from 0 to below 100, not {headroom:g}.")
    if price is not None and not 0 <= price < math.inf:
        raise InputError(f"--price is that of one GPU for one hour, so it cannot be {price:g}.")
    if isinstance(services, str | Service):
        services = [services]
    demand = [_checked_service(service) for service in services]
    if not demand:
        raise InputError("Advice needs at least one service, such as bert:2000:130.")

    results = [*analysis.results, *analysis.screened]
    if gpu:
        results = _of_board(results, gpu)
    if platform is not None:
        results = [result for result in results if result.allocation.platform.name.lower() == platform.lower()]
    if not results:
        narrowed = " of that board and platform" if gpu or platform else ""
        raise InputError(f"{campaign_folder} has no result{narrowed}.")
    return Advice(predict(results, demand, headroom / 100), price, campaign_folder)


def _checked_service(given: str | Service) -> Service:
    service = _parse_service(given) if isinstance(given, str) else _with_checked_types(given)
    if service is None or not _has_positive_numbers(service) or not _has_one_set_of_bounds(service):
        raise InputError(
            f"--service: {given!r} must be MODEL:RATE:BOUND_MS with positive numbers, as in bert:2000:130. "
            "A percentile may follow, as in bert:2000:130:p95. "
            "A language model takes MODEL:RATE:ttft=MS:tpot=MS, with both bounds."
        )
    if service.percentile != USUAL_PERCENTILE and (service.bound_ms is None or not 50 <= service.percentile <= 99.9):
        raise InputError(f"--service: in {given!r}, a percentile is from 50 to 99.9, and follows a latency bound.")
    return service


def _with_checked_types(service: Service) -> Service:
    return Service(
        model=checked("A service's model", service.model, str),
        rate=checked("A service's rate", service.rate, float),
        bound_ms=checked("A service's bound_ms", service.bound_ms, float | None),
        ttft_ms=checked("A service's ttft_ms", service.ttft_ms, float | None),
        tpot_ms=checked("A service's tpot_ms", service.tpot_ms, float | None),
        percentile=checked("A service's percentile", service.percentile, float),
    )


def _parse_service(text: str) -> Service | None:
    parts = _SERVICE.fullmatch(text.strip())
    if parts is None:
        return None
    try:
        bounds = {key: milliseconds(parts[key]) for key in ("bound_ms", "ttft_ms", "tpot_ms") if parts[key]}
        percentile = float(parts["percentile"] or USUAL_PERCENTILE)
        return Service(parts["model"].strip(), float(parts["rate"]), percentile=percentile, **bounds)
    except ValueError:
        return None


def _has_positive_numbers(service: Service) -> bool:
    return 0 < service.rate < math.inf and all(limit_ms > 0 for limit_ms in service.bounds_ms.values())


def _has_one_set_of_bounds(service: Service) -> bool:
    """Whether it has no bound, that on the latency, or both of those on tokens."""
    if service.ttft_ms is None and service.tpot_ms is None:
        return True
    return service.ttft_ms is not None and service.tpot_ms is not None and service.bound_ms is None


def _of_board(results: Sequence[Result], gpu: str) -> list[Result]:
    """The results that `--gpu` selects: by a board, by another card's name, or, with `auto`, all that named none."""
    other_cards = []
    for result in results:
        allocation = result.allocation
        if allocation.board_name and allocation.board is None:
            other_cards.append(allocation.board_name)
    board_name = _board_or_card(gpu, list(dict.fromkeys(other_cards)))
    if board_name is None:
        return [result for result in results if result.allocation.gpus and result.evidence.latest.scenario.gpu is None]
    return [result for result in results if result.allocation.board_name == board_name]


def _board_or_card(gpu: str, other_cards: Sequence[str]) -> str | None:
    """One of the measured cards that the catalogue lacks, or else the catalogue's name. None for `auto`."""
    with suppress(ValueError):
        return choose(gpu, other_cards)
    try:
        return catalogue_name(gpu)
    except ValueError as error:
        also = f" The campaign also has: {', '.join(other_cards)}." if other_cards else ""
        raise InputError(f"--gpu: {error}{also}") from error
