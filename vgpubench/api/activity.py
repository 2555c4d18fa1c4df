"""What `status` says of a run."""

from pathlib import Path

from vgpubench.errors import InputError
from vgpubench.store.activity import read_activity
from vgpubench.store.campaign import Campaign


def run_status(results: Path | None) -> list[str]:
    """A line on the named campaign's run, or on the newest one's. Empty if there is no campaign at all."""
    try:
        campaign = Campaign.existing(results)
    except InputError:
        if results is not None:
            raise
        return []
    activity = read_activity(campaign)
    if activity is None:
        return [f"{campaign.folder}: no run has begun measuring."]
    turn = f"turn {activity.turn} of {activity.turns} ({activity.doing})"
    finish = f"{activity.finish.astimezone():%Y-%m-%d %H:%M}"
    if activity.ended:
        return [f"{campaign.folder}: {activity.doing} at {finish}."]
    if campaign.in_use:
        return [f"{campaign.folder}: running as process {activity.pid}, at {turn}. It should finish around {finish}."]
    return [f"{campaign.folder}: stopped at {turn}. `vgpubench run --resume` goes on."]
