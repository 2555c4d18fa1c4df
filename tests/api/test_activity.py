"""What `status` says of a run."""

import time
from pathlib import Path

from tests.support.product import vgpubench
from vgpubench.api.activity import run_status
from vgpubench.campaign.tracker import Tracker
from vgpubench.store.campaign import Campaign


def test_an_exploration_has_a_budget_and_no_number_of_turns_and_is_resumed_by_its_own_command():
    campaign = Campaign.for_writing(Path("my model"))
    Tracker(campaign, [1, 1], ends_by=time.monotonic() + 600).begin_turn("screening")

    with campaign.locked():
        (running,) = run_status(campaign.folder)
    (stopped,) = run_status(campaign.folder)

    assert "at turn 1 of an exploration (screening, provisioning). Its budget ends at" in running
    assert stopped.endswith("`vgpubench explore --resume --results 'my model'` goes on.")


def test_status_says_that_there_is_no_campaign():
    assert "no campaign under results/" in vgpubench("status").stderr
