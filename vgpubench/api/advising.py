"""From a demand to advice."""

import math
import re
from collections.abc import Sequence

from vgpubench.analysis.advice import Advice, Service, advise
from vgpubench.api.reporting import analyse_campaign
from vgpubench.errors import InputError
from vgpubench.spec.overrides import board_named
from vgpubench.store.campaign import Campaign

_SERVICE = re.compile(r"([^:,=]+)[:,=]\s*([0-9._e+]+)(?:/s)?\s*(?:[:,@]\s*([0-9.]+)\s*(?:ms)?)?", re.IGNORECASE)


def parse_service(text: str) -> Service:
    try:
        model, rate, bound_ms = _SERVICE.fullmatch(text.strip()).groups()  # type: ignore[union-attr]
        service = Service(model.strip(), float(rate), float(bound_ms) if bound_ms else None)
        if 0 < service.rate < math.inf and service.bound_ms != 0:
            return service
    except (AttributeError, ValueError):
        pass
    raise InputError(f"--service: {text!r} must be MODEL:RATE:BOUND_MS with positive numbers, as in bert:2000:130.")


def advise_on(
    campaign: Campaign, services: Sequence[str], headroom: float, gpu: str | None, platform: str | None
) -> Advice:
    if not 0 <= headroom < 100:
        raise InputError(f"--headroom is a percentage from 0 to below 100, not {headroom:g}.")
    wanted, board = list(map(parse_service, services)), board_named(gpu) if gpu else None
    rows = [line.row for line in analyse_campaign(campaign).lines]
    if not (rows := [row for row in rows if board in (None, row.board) and platform in (None, row.platform)]):
        raise InputError(f"{campaign.folder} has no result{' of that board and platform' * bool(gpu or platform)}.")
    return advise(rows, wanted, headroom / 100)
