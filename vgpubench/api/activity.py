"""What `status` says of a run."""

import shlex
from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.store.activity import Activity, read_activity
from vgpubench.store.campaign import Campaign


def run_status(results: Path | None) -> list[str]:
    """A line on the named or the newest campaign's run, and one for each lane. Empty if there is no campaign."""
    try:
        campaign = Campaign.existing(results)
    except InputError:
        if results is not None:
            raise
        return []
    activity = read_activity(campaign)
    if activity is None:
        return [f"{campaign.folder}: no run has begun measuring."]
    finish = f"{activity.finish.astimezone():%Y-%m-%d %H:%M}"
    if activity.ended:
        return [f"{campaign.folder}: {activity.doing} at {finish}."]
    turn = f"turn {activity.turn} of {activity.turns}"
    command = "run"
    outlook = f"It should finish around {finish}."
    if activity.is_exploration:
        turn = f"turn {activity.turn} of an exploration"
        command = "explore"
        outlook = f"Its budget ends at {finish}."
    lanes = _lane_lines(activity)
    if not lanes:
        turn += f" ({activity.doing})"
    if campaign.in_use:
        state = f"running as process {activity.pid}, at {turn}. {outlook}"
    else:
        option = f" --results {shlex.quote(str(results))}" if results else ""
        state = f"stopped at {turn}. `vgpubench {command} --resume{option}` goes on."
    return [f"{campaign.folder}: {state}", *lanes]


def _lane_lines(activity: Activity) -> list[str]:
    """A line for each lane. None for a run that has only one, at no named place."""
    if len(activity.lanes) == 1 and activity.lanes[0].place is None:
        return []
    return [f"  [{lane.place}] {lane.doing}" if lane.place else f"  {lane.doing}" for lane in activity.lanes]
