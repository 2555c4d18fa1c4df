"""What a run is doing now. Unlike the records, this file is replaced, and may be deleted."""

import contextlib
from datetime import datetime

from pydantic import AliasChoices, Field, ValidationError

from vgpubench.schema.base import Frozen
from vgpubench.store.campaign import Campaign, write_atomically

_FILE = "activity.json"


class LaneActivity(Frozen):
    """One of the turns that are being taken."""

    place: str | None
    """None if its platform chose it."""
    doing: str


class Activity(Frozen):
    """How far a run has come, for `status` to show from another process."""

    pid: int
    doing: str
    turn: int = Field(validation_alias=AliasChoices("turn", "scenario"))
    """The number of the latest turn to begin, out of `turns`. Before there were rounds, a scenario had one."""
    turns: int = Field(validation_alias=AliasChoices("turns", "scenarios"))
    finish: datetime
    """When the run ends: an estimate, until it has `ended`."""
    ended: bool = False
    lanes: tuple[LaneActivity, ...] = ()
    is_exploration: bool = False
    """It chooses its turns as it goes, so `turns` are only those so far, and `finish` is the end of its budget."""


def write_activity(campaign: Campaign, activity: Activity) -> None:
    """Replace the campaign's activity file, if that can be done."""
    with contextlib.suppress(OSError):  # never worth ending a run for
        write_atomically(campaign.folder / _FILE, activity.model_dump_json().encode())


def read_activity(campaign: Campaign) -> Activity | None:
    """What the campaign's latest run last said, or None if the file is missing or damaged."""
    try:
        return Activity.model_validate_json((campaign.folder / _FILE).read_bytes())
    except (OSError, ValidationError):
        return None
