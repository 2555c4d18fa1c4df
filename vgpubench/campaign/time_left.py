"""Says how long a run still takes, and how sure that is. Pure."""

import math

from vgpubench.progress import duration

_SMALLEST_STEP_S = 10
"""An estimate is not good to the second."""


def by_estimate(left_s: float) -> str:
    """For a run whose turns are all planned."""
    return f"About {_roughly(left_s)} left, by estimate."


def when_late(later_turns_s: float) -> str:
    """For a run whose turn has outlasted its estimate, so that only the later turns still have one."""
    if later_turns_s <= 0:
        return "This turn is taking longer than estimated."
    return f"This turn is late, and about {_roughly(later_turns_s)} more will follow it."


def by_budget(left_s: float) -> str:
    """For an exploration, which ends as soon as it is decided."""
    return f"At most {duration(max(left_s, 0))} left, by the budget."


def with_added_rounds(planned_s: float, budget_left_s: float) -> str:
    """For a run that adds rounds until it is decided. Without a budget, `budget_left_s` is infinite."""
    planned = f"About {_roughly(planned_s)} left"
    if math.isinf(budget_left_s):
        return f"{planned}, plus any rounds that --until adds."
    if budget_left_s <= planned_s:
        return by_estimate(planned_s)
    return f"{planned}, or up to {duration(budget_left_s)} if rounds are added."


def _roughly(seconds: float) -> str:
    return duration(math.ceil(seconds / _SMALLEST_STEP_S) * _SMALLEST_STEP_S)
